#pragma once

// Rounds each stretch of x to int8 under a scale of its own, and multiplies the codes as they are.
// The sum over a stretch is an exact integer:
//
//     sum((code - zero) * q) = sum(code * q) - zero * sum(q)
//
// A dot product takes two or four fields of a word, so a word of codes is masked into a few parts,
// and q is staged in the order of their fields.

#include <array>
#include <optional>

#include "lib/ops/parts/packed_weights.h"

namespace kiln::ops {

/// The elements of x that share a scale when they are rounded to int8.
inline int rounded_stretch(const WeightLayout& layout) { return std::min(layout.run(), 32); }

class IntegerDots {
 public:
  /// The widest dot product that suits the codes, if they are integers and x may be rounded.
  static std::optional<IntegerDots> choose(const Gemv& op, const WeightLayout& layout,
                                           const Target& target);

  ir::Op dot() const { return dot_; }
  /// Whether it has sums of 16 bits, which must be widened before they can overflow.
  bool is_narrow() const { return dot_ == ir::Op::DotBytePairs; }
  /// The words of q in a stretch.
  int words() const { return rounded_stretch(layout_) / fields(); }
  /// The words that a narrow sum has room for. It divides `words`.
  int narrow_words() const;
  /// The parts into which a word of codes is masked.
  int parts() const { return layout_.codes_per_word() / fields(); }

  struct Rounded {
    ir::Value q;  ///< In words.
    ir::Value scale;
    ir::Value minus_sum;  ///< Of q. Already times the zero, if all channels have the same.
    ir::Value sum;        ///< Of q, as a float.
  };
  Rounded round(ir::Value x) const;

  /// Field i of the result stands for field `part + i * parts()` of `codes`.
  ir::Value part_of(ir::Value codes, int part) const;
  /// Adds both halves of each `narrow` word.
  static ir::Value widen(ir::Value narrow, ir::Value wide);
  /// `-zero * sum(q)`, for a tile.
  ir::Value share_of_zero(ir::Value minus_sum, const std::optional<ir::Value>& zeros) const;
  /// Reads `words` as signed integers.
  static ir::Value to_float(ir::Value words);

 private:
  /// The values of codes that are no integers, as signed bytes: each is `factor` times the value.
  struct ByteTable {
    std::array<int, 16> entries;
    int factor;
  };

  explicit IntegerDots(const WeightLayout& layout);

  int fields() const { return dot_ == ir::Op::DotShorts ? 2 : 4; }
  ir::Value in_order_of_parts(ir::Value q) const;
  int recentring() const;
  int common_zero() const;

  WeightLayout layout_;
  ir::Op dot_ = ir::Op::DotShorts;
  std::optional<ByteTable> table_;
};

}  // namespace kiln::ops
