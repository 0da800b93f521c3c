// An unsigned integer, less its zero. Decoding takes no conversion instruction: a code that is left
// where it lies in the mantissa, under the exponent that gives its lowest bit the value 1, is the
// float `2^e + code`. Subtracting `2^e + zero` finishes the job.

#include <algorithm>
#include <cmath>

#include "lib/weights/codes/code.h"

namespace kiln {
namespace {

using ir::Scalar;
using ir::Value;

// Where a code lies once its word has been shifted by whole windows.
struct Placement {
  int word_shift;
  int code_shift;
  std::uint32_t exponent;  // The bits of the float whose mantissa bit `code_shift` is worth 1.
};

// A window is as many low bits of the mantissa as divide a word, so its codes share one shift.
Placement place(Scalar scalar, int offset) {
  const auto in = [offset](int mantissa, std::uint32_t bias, int window) -> Placement {
    const int code_shift = offset % window;
    return {offset - code_shift, code_shift, (bias + mantissa - code_shift) << mantissa};
  };
  if (scalar == Scalar::F32) return in(23, 127, 16);
  return scalar == Scalar::F16 ? in(10, 15, 8) : in(7, 127, 4);
}

Value zero_of(const Decoder& decoder, Value words) {
  if (decoder.zero) return convert(*decoder.zero, Scalar::U32);
  return words.builder->constant(words.type, fixed_zero(decoder.format));
}

// The low byte of each half, less 128. The mantissa of bf16 takes only seven of its bits, under an
// exponent of 128; the eighth chooses whether 128 or 256 is subtracted.
Value centred_bf16_bytes(Value word) {
  const ir::Type type(Scalar::BF16, 2);
  const Value low = and_or(word, 0x7f * ir::kBothHalves, 0x4300 * ir::kBothHalves);
  const Value high = (word & (0x80 * ir::kBothHalves)) ^ (0x4380 * ir::kBothHalves);
  return bitcast(low, type) - bitcast(high, type);
}

Value linear_single(const Decoder& decoder, Value words, int index) {
  const int bits = decoder.format.bits;
  // Where one vector holds every value, a permutation does it all.
  if (!decoder.zero && bits <= 4 && words.type.lanes == std::ssize(ir::Table{}))
    return look_up_single(decoder, words, index);
  const Placement at = place(Scalar::F32, index * field_bits(decoder.format));
  const ir::Type type = words.type.with(Scalar::F32);
  // With the upper half clear, a single OR sets the exponent and drowns the other codes in ones.
  const Value window = at.word_shift == 0 ? words & 0xffff : words >> at.word_shift;
  const std::uint32_t around = at.exponent | (0xffff ^ ((1U << bits) - 1) << at.code_shift);
  const Value code = window | around;
  const Value bias = (zero_of(decoder, words) << at.code_shift) + around;
  return bitcast(code, type) - bitcast(bias, type);
}

Value linear_pair(const Decoder& decoder, Value word, int index, Scalar scalar) {
  const int bits = decoder.format.bits;
  const Placement at = place(scalar, index * field_bits(decoder.format));
  const Value window = word >> at.word_shift;
  const Value zeros = zero_of(decoder, word) * ir::kBothHalves;
  if (scalar == Scalar::BF16 && bits == 8) {
    const Value centred = centred_bf16_bytes(window);
    return decoder.zero || decoder.format.zero ? centred - centred_bf16_bytes(zeros) : centred;
  }
  const std::uint32_t mask = ((1U << bits) - 1) << at.code_shift;
  const Value codes = and_or(window, mask * ir::kBothHalves, at.exponent * ir::kBothHalves);
  const Value bias = (zeros << at.code_shift) | (at.exponent * ir::kBothHalves);
  return bitcast(codes, {scalar, 2}) - bitcast(bias, {scalar, 2});
}

// A code that counts from 0 is a subnormal just as it lies, if the mantissa has room for it.
std::optional<TinyPair> linear_tiny_pair(const Decoder& decoder, Value word, int index,
                                         Scalar scalar) {
  const int bits = decoder.format.bits;
  const bool f16 = scalar == Scalar::F16;
  if (decoder.zero || decoder.format.zero != 0 || (!f16 && bits > 3)) return std::nullopt;
  const Placement at = place(Scalar::F16, index * field_bits(decoder.format));
  const std::uint32_t mask = ((1U << bits) - 1) << at.code_shift;
  return TinyPair{bitcast((word >> at.word_shift) & (mask * ir::kBothHalves), {scalar, 2}),
                  (f16 ? 24 : 133) - at.code_shift};
}

// Ties go away from zero. In f32, the quotient of a value beside a tie could round onto the tie.
void encode_linear(const WeightFormat& format, std::span<const float> values, float scale, int zero,
                   std::uint8_t* codes) {
  const int largest = (1 << format.bits) - 1;
  for (const float value : values) {
    const double steps = scale == 0 ? 0 : double{value} / scale;
    *codes++ = std::clamp(static_cast<int>(steps + std::copysign(0.5, steps)) + zero, 0, largest);
  }
}

}  // namespace

constexpr WeightCode kLinearCode = {
    .encoding = Encoding::Linear,
    .name = "linear",
    .short_name = "int",
    .bits = {1, 8},
    .is_integer = true,
    .value = [](const WeightFormat&, int code,
                int zero) { return static_cast<float>(code - zero); },
    .single = linear_single,
    .pair = linear_pair,
    .tiny_pair = linear_tiny_pair,
    .reach = [](const WeightFormat& format) -> double { return middle_code(format) - 1; },
    .encode = encode_linear};

}  // namespace kiln
