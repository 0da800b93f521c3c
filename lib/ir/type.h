#pragma once

#include <cstdint>
#include <string>

#include "kiln/dtype.h"

namespace kiln::ir {

enum class Scalar : std::uint8_t { Void, Bool, U8, U16, U32, I32, I64, F16, BF16, F32 };

constexpr int bits_of(Scalar scalar) {
  using enum Scalar;
  switch (scalar) {
    case Void: return 0;
    case Bool: return 1;
    case U8: return 8;
    case U16:
    case F16:
    case BF16: return 16;
    case I64: return 64;
    default: return 32;
  }
}

constexpr bool is_half(Scalar scalar) { return scalar == Scalar::F16 || scalar == Scalar::BF16; }
constexpr bool is_float(Scalar scalar) { return is_half(scalar) || scalar == Scalar::F32; }
constexpr bool is_signed(Scalar scalar) { return scalar == Scalar::I32 || scalar == Scalar::I64; }
constexpr bool is_integer(Scalar scalar) { return bits_of(scalar) > 1 && !is_float(scalar); }

/// A scalar, or a vector of them. Lane 0 has the lowest address and the least significant bits.
struct Type {
  Scalar scalar = Scalar::Void;
  int lanes = 1;

  constexpr Type() = default;
  constexpr Type(Scalar element, int count = 1) : scalar(element), lanes(count) {}

  constexpr int bits() const { return bits_of(scalar) * lanes; }
  constexpr int bytes() const { return bits() / 8; }
  constexpr bool is_vector() const { return lanes > 1; }
  /// As many lanes of another scalar.
  constexpr Type with(Scalar element) const { return {element, lanes}; }

  auto operator<=>(const Type&) const = default;
};

/// The unsigned integer of 8, 16 or 32 bits.
Scalar unsigned_of(int bits);
/// The registers that hold `type` on a GPU: lanes narrower than 32 bits are packed in integers.
Type storage_of(Type type);
/// The 8-bit dtypes are held as their bits.
Scalar scalar_of(DType dtype);

/// Such as "f32" or "u32x4".
std::string to_string(Type type);

}  // namespace kiln::ir
