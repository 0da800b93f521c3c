#pragma once

// Kernels that are ready to launch on a device.
//
// A launch allocates nothing, compiles nothing and does not synchronise. It may be captured in a
// graph and may be called from many threads at once. Copies of a kernel share its code, which
// stays loaded while one of them lives, and for good once it was launched under capture.

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kiln/device.h"
#include "kiln/export.h"
#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/weights.h"

namespace kiln {

struct LaunchOptions {
  StreamHandle stream = nullptr;
  /// Lets the kernel start, and read its weights, before the kernel ahead of it on the stream ends.
  /// Set it only if no work in flight writes the weights. It needs `CompileOptions::overlap`, and
  /// does nothing on a target without the feature "dependent_launch".
  bool overlap = false;
};

class KILN_API ActivationKernel {
 public:
  /// Compiles `op`, or takes it from the cache.
  ActivationKernel(const Device& device, const Activation& op, const CompileOptions& options = {});

  void launch(const ActivationArgs& args, const LaunchOptions& options = {}) const;

  /// One entry for each size class.
  const std::vector<KernelInfo>& info() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

class KILN_API GemvKernel {
 public:
  /// Compiles `op` for every size class up to `options.max_rows`, or takes them from the cache.
  GemvKernel(const Device& device, const Gemv& op, const CompileOptions& options = {});

  /// Bytes that the packed weights take.
  std::size_t packed_size() const;
  /// Rearranges `weights` into `packed_size()` bytes of host memory, for the caller to copy to
  /// the device. They suit any kernel with the same weight type, family, target and pairing of
  /// channels. The layout may change with any release, so do not store it.
  void pack(const Weights& weights, std::span<std::byte> packed) const;
  /// Packs `weights` into a new buffer on the kernel's device.
  Buffer upload(const Weights& weights) const;

  void launch(const GemvArgs& args, const LaunchOptions& options = {}) const;

  /// One entry for each size class, the smallest first.
  const std::vector<KernelInfo>& info() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

class KILN_API DequantizeKernel {
 public:
  /// Compiles `op`, or takes it from the cache.
  DequantizeKernel(const Device& device, const Dequantize& op, const CompileOptions& options = {});

  void launch(const DequantizeArgs& args, const LaunchOptions& options = {}) const;

  const std::vector<KernelInfo>& info() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace kiln
