#pragma once

// Host conversions between the floating-point dtypes. Narrowing rounds to nearest, ties to even.

#include <cstddef>
#include <cstdint>
#include <span>

#include "kiln/dtype.h"

namespace kiln {

float f16_to_f32(std::uint16_t bits);
float bf16_to_f32(std::uint16_t bits);
std::uint16_t f32_to_f16(float value);
std::uint16_t f32_to_bf16(float value);

constexpr bool is_float(DType dtype) {
  return dtype == DType::F32 || dtype == DType::F16 || dtype == DType::BF16;
}

/// Widens `values.size()` elements of a floating-point `dtype`; `source` need not be aligned.
void load_floats(const std::byte* source, DType dtype, std::span<float> values);
/// Rounds `values` to a floating-point `dtype`; `destination` need not be aligned.
void store_floats(std::span<const float> values, DType dtype, std::byte* destination);

}  // namespace kiln
