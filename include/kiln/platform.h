#pragma once

// What a serving framework asks about the kind of device that it runs on.

#include <string>
#include <string_view>

#include "kiln/export.h"
#include "kiln/target.h"

namespace kiln {

/// `Dcu` is every HIP device. `Npu` to `Gcu` are those of plugins with the device types "npu",
/// "xpu", "iluvatar" and "gcu". Later releases add kinds.
enum class PlatformKind { Other, Cpu, Cuda, Dcu, Npu, Xpu, Iluvatar, Gcu };

enum class AttentionBackend { Native, Append, Mla, Flash, Block };

/// A view of a target. Only `current` and `available` touch a driver.
class KILN_API Platform {
 public:
  explicit Platform(Target target);
  /// That of the device that "auto" opens.
  static Platform current();

  PlatformKind kind() const;
  const std::string& device_name() const { return target_.device_name; }
  /// Whether a device of this kind is present.
  bool available() const;
  /// Whether the device converts e4m3 itself. Kiln's fp8 weights and outputs do not need that.
  bool supports_fp8() const { return target_.has(feature::kFp8); }

  /// Throws `Unsupported` unless Kiln has kernels for `method` on this device. It knows
  /// "weight_only_int4" or "wint4", "weight_only_int8" or "wint8", and "weight_only_fp8".
  void verify_quantization(std::string_view method) const;

  /// The name that the host registered for `backend` on this kind of device, else the one that the
  /// device's plugin gives, else an empty one.
  std::string attention_backend(AttentionBackend backend) const;

 private:
  Target target_;
};

/// Names the host's implementation of `backend` for the devices of a `Target::device_kind`, in
/// place of any earlier one. Kiln only keeps the name. Thread-safe.
KILN_API void register_attention_backend(std::string_view device_kind, AttentionBackend backend,
                                         std::string name);

}  // namespace kiln
