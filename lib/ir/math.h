#pragma once

// Elementary functions of f32 scalars and vectors, beyond those of kiln/ir.h. All are written in
// the IR, so they need no maths library.

#include "lib/ir/builder.h"

namespace kiln::ir {

/// The integer nearest to `a * b`, which is below 2^22 in magnitude, in two's complement in a u32.
Value nearest_integer(Value a, Value b);

/// `1 / (1 + exp(-x))`.
Value sigmoid(Value x);

/// The same bits as `1 + exp(-x)`, in fewer instructions.
Value one_plus_decay(Value x);
/// `1 + exp(-x)`, in a third of the instructions, by a GPU's own exponential.
Value one_plus_decay_on_gpu(Value x);

/// The standard normal distribution function, `(1 + erf(x / sqrt(2))) / 2`. For negative x,
/// rounding the exponent adds up to x^2 / 2 ulp to its error.
Value normal_cdf(Value x);

// Reductions in a fixed order. `combine` is commutative.

template <typename Combine>
Value reduce_lanes(Value vector, const Combine& combine) {
  for (int half = vector.type.lanes / 2; half > 0; half /= 2) {
    vector = combine(slice(vector, 0, half), slice(vector, half, half));
  }
  return vector;
}

/// Over each `threads` neighbours in a warp, a power of two. All of them get the result.
template <typename Combine>
Value reduce_threads(Value value, int threads, const Combine& combine) {
  for (int mask = threads / 2; mask > 0; mask /= 2) {
    value = combine(value, shuffle_xor(value, mask));
  }
  return value;
}

}  // namespace kiln::ir
