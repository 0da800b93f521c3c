#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "kiln/by_name.h"
#include "kiln/device.h"
#include "kiln/kernel.h"
#include "kiln/schedule.h"

#include "tools/conformance/conformance.h"
#include "tools/conformance/image.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {

// The tensors that a case's kernel reads and writes, other than its weights.

struct Layouts {
  Layout common = Layout::Dense;
  std::map<std::string_view, Layout> exceptions{};

  Layout of(std::string_view name) const {
    return exceptions.contains(name) ? exceptions.at(name) : common;
  }
};

using Images = std::map<std::string_view, Image>;

/// The operand whose memory `operand` has: the output that replaces it in this case, or else
/// itself.
std::string_view home_of(const Case& test, const OperandInfo& operand);

/// Each tensor as it is before a launch, under the name of its home.
Images make_images(const Case& test, const Inputs& inputs, const Layouts& layouts);

/// A kernel broke a promise.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A tensor in a device's memory, as a launch takes it.
struct View {
  void* data = nullptr;
  std::int64_t stride = 0;
};

using Views = std::map<std::string_view, View>;

/// A case's kernel in one family, which it launches on guarded buffers.
class Harness {
 public:
  /// Throws `Violation` if the library compiles another family.
  Harness(const Device& device, const Case& test, const Inputs& inputs, Family family);

  /// From now on, launches another kernel that takes the same arguments and packed weights.
  void replace(const OpKernel& kernel) { kernel_ = kernel; }

  /// Runs the kernel and returns its outputs, each with one row for each of x's. Throws
  /// `Violation` if it changes any input or guard.
  Images launch(const Inputs& inputs, const Layouts& layouts) const;
  /// Runs the kernel on the caller's memory, and waits for it.
  void launch(std::int64_t rows, const Views& views) const;

 private:
  Device device_;
  Case test_;
  OpKernel kernel_;
  Images packed_weights_;
};

/// What the default schedule of a `Gemv` or a `Gemm` makes of random data, which every other
/// schedule must match. The rows of x repeat, so that few need a reference.
class Baseline {
 public:
  /// Throws `Violation` unless the result agrees with float64. With a formula that the reference
  /// does not define, that is asked of the same product without its activation.
  Baseline(const Device& device, const Operation& op, Family family, std::int64_t rows);

  const Weights& weights() const { return inputs_.weights.at("weights"); }

  /// Throws `Violation` unless `kernel` writes the same, and nothing else. A `Gemm` may sum in
  /// another order; a `Gemv` must give the same bits.
  void check(const OpKernel& kernel);

 private:
  Case test_;
  Inputs inputs_;
  Harness harness_;
  Images outputs_;
};

}  // namespace kiln::conformance
