#pragma once

// What the bits of a code mean. Each encoding has a file in this folder, and a line in code.cc.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "kiln/weights.h"

#include "lib/ir/builder.h"

namespace kiln {

struct Decoder;

/// Two 16-bit floats that give their codes' values when multiplied by `2^exponent`.
struct TinyPair {
  ir::Value floats;
  int exponent = 0;
};

/// A value, `code - zero` for instance, is exact and not yet scaled.
struct WeightCode {
  Encoding encoding;
  std::string_view name;         ///< In files.
  std::string_view short_name;   ///< Before the bits, as in "int4".
  std::pair<int, int> bits;      ///< The fewest and the most.
  bool is_integer = false;       ///< Only integers have zero points and offsets.
  std::optional<DType> dense{};  ///< If the codes are just the weights, as floats of this dtype.

  /// On the host. Dense codes have none.
  float (*value)(const WeightFormat& format, int code, int zero) = nullptr;
  /// In a kernel; see `Decoder`. Tables and f32 have no `pair`.
  ir::Value (*single)(const Decoder& decoder, ir::Value words, int index);
  ir::Value (*pair)(const Decoder& decoder, ir::Value word, int index, ir::Scalar scalar) = nullptr;
  /// Where there is one, it takes an instruction less. Index 0 has the largest exponent.
  std::optional<TinyPair> (*tiny_pair)(const Decoder& decoder, ir::Value word, int index,
                                       ir::Scalar scalar) = nullptr;

  // For the quantiser, if it makes these codes.

  /// The largest value of a symmetric format.
  double (*reach)(const WeightFormat& format) = nullptr;
  /// Writes the code nearest to each of `values` over `scale`.
  void (*encode)(const WeightFormat& format, std::span<const float> values, float scale, int zero,
                 std::uint8_t* codes) = nullptr;
};

// NOLINTBEGIN(readability-identifier-naming): their definitions are constexpr.
extern const WeightCode kLinearCode;
extern const WeightCode kE4m3Code;
extern const WeightCode kTableCode;
extern const WeightCode kE2m1Code;
extern const WeightCode kF16Code;
extern const WeightCode kBf16Code;
extern const WeightCode kF32Code;
// NOLINTEND(readability-identifier-naming)

// Both throw if there is no such code.
const WeightCode& code_of(const WeightFormat& format);
const WeightCode& code_named(std::string_view name);

inline int middle_code(const WeightFormat& format) { return 1 << (format.bits - 1); }
/// The zero of a format that has no zero points.
inline int fixed_zero(const WeightFormat& format) {
  return format.zero.value_or(middle_code(format));
}

/// The width of the fields from which a kernel decodes. Any bits above a code are arbitrary.
inline int field_bits(const WeightFormat& format) {
  return format.bits <= 4 ? 4 : std::max(format.bits, 8);
}

inline bool is_looked_up(const WeightFormat& format) { return format.encoding == Encoding::Table; }
/// For fields of 4 bits: the bits of the floats that are nearest to their values.
ir::Table table_of(const WeightFormat& format, ir::Scalar scalar);

/// Turns packed codes into their values, in a kernel.
struct Decoder {
  const WeightFormat& format;
  std::optional<ir::Value> zero;  ///< An integer for each word; if absent, the fixed one.

  /// Field `index` of each u32 in `words`, as f32.
  ir::Value single(ir::Value words, int index) const {
    return code_of(format).single(*this, words, index);
  }
  /// Code `index` of each half of the u32 `word`, as two f16 or bf16.
  ir::Value pair(ir::Value word, int index, ir::Scalar scalar) const {
    return code_of(format).pair(*this, word, index, scalar);
  }
};

/// The `single` of a code that is looked up.
ir::Value look_up_single(const Decoder& decoder, ir::Value words, int index);

}  // namespace kiln
