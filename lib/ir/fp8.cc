#include "lib/ir/fp8.h"

namespace kiln::ir {

Value encode_e4m3(Value value) {
  const Value bits = reinterpret(value, Scalar::U32);
  const Value magnitude = bits & 0x7fffffff;
  // From 2^14 up, floats are spaced like e4m3's subnormals, so the addition does the rounding.
  const Value subnormal =
      reinterpret(reinterpret(magnitude, Scalar::F32) + 0x1p14, Scalar::U32) & 0xf;
  const Value normal = round_off(magnitude - ((127 - 7) << 23), 20);
  const Value code = select(magnitude < ((127 - 6) << 23), subnormal, normal);
  return code | (bits >> 24 & 0x80);
}

// Read as if it were normal, a subnormal e4m3 comes out as half its value plus 2^-7. No f32
// subnormal arises, which a CPU would take long over or flush.
Value decode_e4m3(Value codes) {
  const Type type = codes.type.with(Scalar::F32);
  const Value normal = bitcast(((codes & 0x7f) << 20) + ((127 - 7) << 23), type);
  const Value subnormal = fma(normal, 2, -0x1p-6);
  const Value magnitude = select(subnormal < normal, subnormal, normal);
  return bitcast(bitcast(magnitude, codes.type) | (codes & 0x80) << 24, type);
}

// A code's fields go to the wider type's, and a product corrects the bias.
Value decode_e4m3_pair(Value word, Scalar half, bool may_be_nan) {
  const bool f16 = half == Scalar::F16;
  const Value signs = (word & (0x80 * kBothHalves)) << 8;
  const int shift = f16 ? 7 : 4;
  Value bits = and_or(word << shift, (0x7f * kBothHalves) << shift, signs);
  if (may_be_nan) {
    // Only NaN's code carries, and the carry then fills the rest of the exponent.
    const Value carry = (bits + (kBothHalves << shift)) & ((0x80 * kBothHalves) << shift);
    bits = bits | carry * (f16 ? 1 : 15);
  }
  return bitcast(bits, {half, 2}) * (f16 ? 0x1p8 : 0x1p120);
}

}  // namespace kiln::ir
