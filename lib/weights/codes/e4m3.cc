// A float of 8 bits, with 4 of exponent and 3 of mantissa.

#include <bit>
#include <cmath>

#include "lib/ir/fp8.h"
#include "lib/support/floats.h"
#include "lib/weights/codes/code.h"

namespace kiln {
namespace {

using ir::Scalar;
using ir::Value;

Value e4m3_single(const Decoder& /*decoder*/, Value words, int index) {
  return decode_e4m3(words >> (8 * index));
}

Value e4m3_pair(const Decoder& /*decoder*/, Value halves, int index, Scalar scalar) {
  return decode_e4m3_pair(halves >> (8 * index), scalar, /*may_be_nan=*/false);
}

// The code nearest to `value / scale`. An inexact quotient goes to f32's odd neighbour, which is
// never a tie between two codes.
std::uint8_t nearest_e4m3(float value, float scale) {
  if (scale == 0) return 0;
  const double quotient = double{value} / scale;
  const auto single = static_cast<float>(quotient);
  if (single == quotient) return f32_to_e4m3(single);
  const std::uint32_t truncated =
      std::bit_cast<std::uint32_t>(single) - (std::fabs(single) > std::fabs(quotient) ? 1 : 0);
  return f32_to_e4m3(std::bit_cast<float>(truncated | 1));
}

}  // namespace

constexpr WeightCode kE4m3Code = {
    .encoding = Encoding::F8E4M3,
    .name = "f8e4m3",
    .short_name = "fp",
    .bits = {8, 8},
    .value = [](const WeightFormat&, int code, int) { return e4m3_to_f32(code); },
    .single = e4m3_single,
    .pair = e4m3_pair,
    .reach = [](const WeightFormat&) -> double { return kLargestE4M3; },
    .encode =
        [](const WeightFormat&, std::span<const float> values, float scale, int,
           std::uint8_t* codes) {
          for (const float value : values) *codes++ = nearest_e4m3(value, scale);
        }};

}  // namespace kiln
