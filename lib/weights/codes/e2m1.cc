// A float of 4 bits, with 2 of exponent and 1 of mantissa.

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/weights/codes/code.h"

namespace kiln {
namespace {

using ir::Scalar;
using ir::Value;

constexpr std::array<float, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
constexpr int kSign = 8;

// A vector is looked up by one instruction. A scalar is decoded as an e4m3 is.
Value e2m1_single(const Decoder& decoder, Value words, int index) {
  if (words.type.is_vector()) return look_up_single(decoder, words, index);
  const Value code = words >> (4 * index);
  const Value normal = bitcast(((code & 7) << 22) + ((127 - 1) << 23), Scalar::F32);
  const Value magnitude = min(normal, fma(normal, 2, -1));
  return bitcast(bitcast(magnitude, Scalar::U32) | (code & kSign) << 28, Scalar::F32);
}

// A code's fields go to the wider type's. Two codes of each half have their signs moved away from
// their magnitudes at once, if they lie so far `apart` that neither gets in the other's way.
TinyPair spread_fields(Value word, int index, Scalar scalar) {
  const bool f16 = scalar == Scalar::F16;
  const int gap = f16 ? 3 : 6;
  const int apart = f16 ? 8 : 4;
  const int lead = 12 - 4 * index;  // The shift that takes its sign to the top of the half.
  const int late = lead & apart;
  const int early = lead - late;
  const std::uint32_t signs = (0x8000 | 0x8000 >> apart) * ir::kBothHalves;
  const Value magnitudes = early >= gap ? word << (early - gap) : word >> (gap - early);
  const Value both = bit_select(word << early, magnitudes, signs);
  const Value bits = (both << late) & ((0x8000 | 0x7000 >> gap) * ir::kBothHalves);
  return {bitcast(bits, {scalar, 2}), f16 ? 14 : 126};
}

Value e2m1_pair(const Decoder& /*decoder*/, Value word, int index, Scalar scalar) {
  const auto [floats, exponent] = spread_fields(word, index, scalar);
  return floats * std::ldexp(1.0, exponent);
}

// Ties go to the even code.
void encode_e2m1(const WeightFormat& /*format*/, std::span<const float> values, float scale,
                 int /*zero*/, std::uint8_t* codes) {
  for (const float value : values) {
    const double size = scale == 0 ? 0 : std::abs(double{value} / scale);
    int code = 0;
    for (int next = 1; next < std::ssize(kMagnitudes); ++next) {
      const double tie = (kMagnitudes[next - 1] + kMagnitudes[next]) / 2;
      code += size > tie || (size == tie && next % 2 == 0) ? 1 : 0;
    }
    *codes++ = code + (value < 0 && code > 0 ? kSign : 0);
  }
}

}  // namespace

constexpr WeightCode kE2m1Code = {
    .encoding = Encoding::F4E2M1,
    .name = "f4e2m1",
    .short_name = "fp",
    .bits = {4, 4},
    .value = [](const WeightFormat&, int code,
                int) { return code < kSign ? kMagnitudes[code] : -kMagnitudes[code - kSign]; },
    .single = e2m1_single,
    .pair = e2m1_pair,
    .tiny_pair = [](const Decoder&, Value word, int index,
                    Scalar scalar) { return std::optional(spread_fields(word, index, scalar)); },
    .reach = [](const WeightFormat&) -> double { return kMagnitudes.back(); },
    .encode = encode_e2m1};

}  // namespace kiln
