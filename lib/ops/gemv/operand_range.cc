#include "lib/ops/gemv/operand_range.h"

#include "lib/ops/math.h"
#include "lib/ops/reduce.h"

namespace kiln::ops {
namespace {

using namespace ir;

// The largest operand must lie between these: a few bits above f16's subnormals, and finite.
constexpr double kSmallestPeak = 0x1p-11;
constexpr double kLargestPeak = 65504;

}  // namespace

// An infinite operand makes `products` infinite or NaN. With all operands below the smallest peak,
// the Cauchy-Schwarz inequality bounds it; the factor of 2 covers rounding.
Value may_be_out_of_range(Value squares, Value products, std::int64_t count) {
  const double least = 2 * kSmallestPeak * kSmallestPeak * static_cast<double>(count);
  const Value too_small = products * products < squares * least;
  const Value finite = abs(products) < 0x1p127;
  const Value zero = squares.builder->constant(Scalar::U32, 0);
  const Value doubt = select(finite, select(too_small, 1, zero), 1);
  return reduce_threads(doubt, 32, std::bit_or{}) > 0;
}

Value range_factor(const Team& team, const Prologue& prologue, Value row, int span) {
  Builder& b = *row.builder;
  const Var largest = b.variable("largest", b.constant(Scalar::F32, 0));
  team.for_each_step(prologue, [&](Value /*step*/, const LoadX& load_x) {
    b.loop(team.lane() % 4 * span, team.step(), {.step = 4 * span}, [&](Value k) {
      largest.set(larger(largest.get(), reduce_lanes(abs(load_x(row, k, span).scaled()), larger)));
    });
  });
  const Value peak = reduce_threads(largest.get(), 4, larger);
  // Takes the peak to between 2^14 and 2^15.
  const Value factor = reinterpret(
      ((2 * 127 + 14) << 23) - (reinterpret(peak, Scalar::U32) & 0x7f800000), Scalar::F32);
  const Value overflows = round_to(peak, Scalar::F16) > kLargestPeak;
  return select(overflows | ((peak > 0) & (peak < kSmallestPeak)), factor, 1);
}

}  // namespace kiln::ops
