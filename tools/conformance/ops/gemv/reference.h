#pragma once

#include "tools/conformance/reference.h"

namespace kiln::conformance {

/// Whether the kernel rounds its activations to int8.
template <typename Op>
bool rounds_to_bytes(const Op& op, Path path) {
  return op.int8_activations && path.family == Family::CpuVector;
}

/// A sum has the slack `c * (|alpha| * sum|a * w| + |bias|)`. c is `(192 + K / 16) * 2^-24`,
/// - doubled on tensor cores, and tripled with offsets;
/// - plus `(16 + K / 8) * 2^-24` with the norm;
/// - plus 2^-11 for f16 or 2^-8 for bf16, where tensor cores round the product with x_scale, and
///   again where they round a table's entries, or a code's product with an integer scale.
///   A `Gemm` may round any quantised weight instead.
/// Rounding to int8 adds `|alpha| * sum|e * w|`, where e is the distance to the nearest step.
/// The tiles of a CPU's `Gemm` round as tensor cores do in bf16, or both factors in place of int8.
/// A residual adds `2^-24 * (|activation| + |residual|)`. x_sum is exact.
Expectations gemv_reference(const Gemv& op, const Inputs& inputs, Path path);

}  // namespace kiln::conformance
