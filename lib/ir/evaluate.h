#pragma once

// The meaning of the IR's arithmetic, for constant folding and for `sim`. A scalar is held as its
// bits, zero-extended to 64.

#include <array>
#include <cstdint>
#include <span>

#include "lib/ir/ir.h"

namespace kiln::ir {

Literal literal_of(Scalar scalar, std::int64_t number);
Literal literal_of(Scalar scalar, double number);

/// The number that the bits of a float stand for.
float as_float(Scalar scalar, std::uint64_t bits);

/// The number that the bits of an integer stand for.
constexpr std::int64_t as_integer(Scalar scalar, std::uint64_t bits) {
  return scalar == Scalar::I32 ? static_cast<std::int32_t>(bits) : static_cast<std::int64_t>(bits);
}

/// Applies a lanewise `op` to arrays as long as `results`. `from` is the scalar of the last operand
/// and `to` that of the result. What the IR leaves undefined gives some value and never traps.
void evaluate(Op op, Scalar from, Scalar to, const std::array<const std::uint64_t*, 3>& operands,
              std::span<std::uint64_t> results);

}  // namespace kiln::ir
