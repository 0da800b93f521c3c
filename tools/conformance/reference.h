#pragma once

// The operations in float64, and the error that the accuracy promise allows each result.

#include <span>

#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/weights.h"

#include "tools/conformance/matrix.h"

namespace kiln::conformance {

struct Expected {
  Matrix values;
  Matrix slack;  ///< How far an element may be off, beyond one ulp of its dtype.
};

// In both, `bias` is empty for an operation without one.

/// A formula `y = f(gate) * up` has the slack `2^-20 * |y| + 2^-22 * |gate * up|`, where `up` is 1
/// unless it is gated. The second term is for the negative tail, in which `1 + erf` cancels.
Expected reference(const Activation& op, const Matrix& x, std::span<const double> bias);

/// A sum has the slack `c * (sum|x * w| + |bias|)`, with `c = (192 + K / 16) * 2^-24`, and twice
/// that on tensor cores. An activation multiplies it by its slope and adds its own.
Expected reference(const Gemv& op, const Weights& weights, const Matrix& x,
                   std::span<const double> bias, Family family);

}  // namespace kiln::conformance
