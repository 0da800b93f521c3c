#include "lib/support/floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "lib/support/error.h"

namespace kiln {
namespace {

template <float (*Widen)(std::uint16_t)>
void load_halves(const std::byte* source, std::span<float> values) {
  for (float& value : values) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, source, sizeof bits);
    source += sizeof bits;
    value = Widen(bits);
  }
}

template <std::uint16_t (*Narrow)(float)>
void store_halves(std::span<const float> values, std::byte* destination) {
  for (const float value : values) {
    const std::uint16_t bits = Narrow(value);
    std::memcpy(destination, &bits, sizeof bits);
    destination += sizeof bits;
  }
}

// Drops the low `count` bits of `bits`, rounding to nearest, ties to even.
std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

}  // namespace

float f16_to_f32(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  const std::uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                        : std::bit_cast<float>((magnitude << 13) + (rebias << 23));
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) | (bits & 0x8000U) << 16);
}

float bf16_to_f32(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::uint16_t f32_to_f16(float value) {
  const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000;
  const float size = std::fabs(value);
  if (std::isnan(size)) return sign | 0x7e00;
  // From 0.5 up, floats are spaced like f16's subnormals, so the addition does the rounding.
  if (size < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(size + 0.5F) & 0x7ff);
  const std::uint32_t rebiased = std::bit_cast<std::uint32_t>(size) - ((127U - 15) << 23);
  return sign | std::min(round_off(rebiased, 13), 0x7c00U);
}

std::uint16_t f32_to_bf16(float value) {
  return std::isnan(value) ? 0x7fff : round_off(std::bit_cast<std::uint32_t>(value), 16);
}

void load_floats(const std::byte* source, DType dtype, std::span<float> values) {
  switch (dtype) {
    case DType::F16: return load_halves<f16_to_f32>(source, values);
    case DType::BF16: return load_halves<bf16_to_f32>(source, values);
    case DType::F32:
      std::copy_n(source, values.size_bytes(), std::as_writable_bytes(values).data());
      return;
    default: fail(ErrorCode::Internal, "cannot read {} as floats", to_string(dtype));
  }
}

void store_floats(std::span<const float> values, DType dtype, std::byte* destination) {
  switch (dtype) {
    case DType::F16: return store_halves<f32_to_f16>(values, destination);
    case DType::BF16: return store_halves<f32_to_bf16>(values, destination);
    case DType::F32: std::ranges::copy(std::as_bytes(values), destination); return;
    default: fail(ErrorCode::Internal, "cannot write floats as {}", to_string(dtype));
  }
}

}  // namespace kiln
