#include "lib/ops/activation/quantizer.h"

#include "lib/ir/fp8.h"

namespace kiln::ops {
namespace {

using namespace ir;
using enum Scalar;

// These two pass a NaN in `value` through.
Value at_most(Value value, Value bound) { return select(value > bound, bound, value); }
Value at_least(Value value, Value bound) { return select(value < bound, bound, value); }

// It takes numbers within the type's range, and leaves the code in the low byte.
Value encode_i8(Value value, Ties ties) {
  constexpr double kRounder = 0x1.8p23;  // The sum's low bits are the nearest integer.
  if (ties == Ties::AwayFromZero) {
    // Setting the lowest bit moves a tie outward, and takes nothing else across one.
    value = reinterpret(reinterpret(value, U32) | 1, F32);
  }
  return reinterpret(value + kRounder, U32);
}

}  // namespace

Quantizer::Quantizer(const Parameters& parameters, const Quantization& quantization)
    : quantization_(quantization),
      multiplier_(parameters.scalar("multiplier")),
      min_bound_(parameters.scalar("min_bound")),
      max_bound_(parameters.scalar("max_bound")),
      max_amax_(parameters.scalar("max_amax")),
      max_scale_(parameters.scalar("max_scale")),
      min_scale_(parameters.scalar("min_scale")),
      scales_(parameters.array("scales")),
      row_stride_(parameters.scalar("scale_row_stride")),
      group_stride_(parameters.scalar("scale_group_stride")) {}

Value Quantizer::dynamic_scale(Value amax) const {
  const Value scale =
      at_least(at_most(at_most(amax, max_amax_) / max_bound_, max_scale_), min_scale_);
  if (!quantization_.power_of_two) return scale;
  return reinterpret((reinterpret(scale, U32) + 0x7fffff) & 0x7f800000, F32);
}

void Quantizer::store_scale(Value row, Value group, Value scale) const {
  scales_.store(row * row_stride_ + group * group_stride_, scale);
}

Value Quantizer::encode(Value scaled) const {
  // All three tests look at the same value, so that none waits for another.
  const Value bounded = select(scaled > max_bound_, max_bound_, at_least(scaled, min_bound_));
  const bool i8 = quantization_.dtype == DType::I8;
  const Value code = i8 ? encode_i8(bounded, quantization_.ties) : encode_e4m3(bounded);
  return convert(select(equal(scaled, scaled), code, i8 ? 0 : kE4m3Nan), U8);
}

}  // namespace kiln::ops
