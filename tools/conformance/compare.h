#pragma once

// Judging a kernel's output by the accuracy promise.

#include <string>
#include <string_view>

#include "kiln/dtype.h"

#include "tools/conformance/conformance.h"
#include "tools/conformance/image.h"
#include "tools/conformance/matrix.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {

struct Comparison {
  std::string failure{};  ///< The first fault; empty if there is none.
  double tolerance_used = 0;
  double relative_l2_error = 0;
};

/// Checks that the guards are intact, and that every element was written and is within its ulps
/// and its slack. Where there are enough random values, it also checks the relative L2 error.
Comparison compare(const Image& output, const Expected& expected, Values values,
                   std::string_view name = "y");

/// Not finite if some element is not.
double relative_l2_error(const Matrix& actual, const Matrix& expected);
/// The most that is promised for many random outputs.
double relative_l2_limit(DType dtype);

}  // namespace kiln::conformance
