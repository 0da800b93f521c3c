#pragma once

#include <optional>
#include <stdexcept>
#include <variant>

#include "kiln/device.h"
#include "kiln/kernel.h"
#include "kiln/schedule.h"

#include "tools/conformance/conformance.h"
#include "tools/conformance/image.h"
#include "tools/conformance/inputs.h"
#include "tools/conformance/matrix.h"

namespace kiln::conformance {

/// A kernel broke a promise.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Layouts {
  Layout x = Layout::Dense;
  Layout bias = Layout::Dense;
  Layout y = Layout::Dense;

  static Layouts all(Layout layout) { return {layout, layout, layout}; }
};

/// A case's kernel in one family, which it launches on guarded buffers.
class Harness {
 public:
  /// Throws `Violation` if the library compiles another family.
  Harness(const Device& device, const Case& test, const Inputs& inputs, Family family);

  /// Runs the kernel on `x`, and returns y. Throws `Violation` if it changes any input.
  Image launch(const Matrix& x, const Layouts& layouts) const;

 private:
  Device device_;
  Operation op_;
  Matrix bias_;
  std::variant<ActivationKernel, GemvKernel> kernel_;
  std::optional<Image> packed_weights_;
};

}  // namespace kiln::conformance
