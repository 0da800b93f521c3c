#pragma once

#include <optional>

#include "lib/ir/instructions.h"
#include "lib/ops/gemm/shape.h"
#include "lib/ops/gemv/cpu/integer_dots.h"

namespace kiln::ops {

/// What a stretch of x has beside q, as in `IntegerDots::Rounded`.
enum class RoundedScalar { Scale, MinusSum, Sum, Count };

/// A panel is `tiles` tiles of one slab. A block takes `teams` such strips of channels, one after
/// the other. x is staged as `[slab][row][record]`, in words.
struct PanelSchedule : GemmShape {
  std::optional<IntegerDots> dots{};  ///< If x is rounded to int8.
  std::optional<ir::MatrixRef> matrix{};
  int side_by_side = 1;  ///< The tiles whose sums vectors hold at once.

  /// The rows whose sums vectors hold at once.
  static constexpr int kVectorRows = 4;
  /// The rows that are multiplied at once. The last of a block is repeated up to a multiple.
  int group() const {
    return matrix == ir::kBf16Tiles ? 32 : matrix == ir::kByteTiles ? 16 : kVectorRows;
  }
  int width() const { return tiles * layout.tile_channels; }
  int stretches() const { return slab / rounded_stretch(layout); }
  /// The words that a stretch of one row, or of one channel, takes.
  int stretch_words() const;
  /// The words of a record, which is one row of one slab.
  int record() const;
  /// Where a stretch's scalar lies in a record. The scalars follow all the words of q.
  ir::Value place_of(ir::Value stretch, RoundedScalar scalar) const;
  WorkArray records() const { return {"staged", DType::F32, slabs() * record()}; }
};

void write_cpu_staging(const GemmBlock& block, const PanelSchedule& schedule);
void write_cpu_gemm(const GemmBlock& block, const PanelSchedule& schedule);

}  // namespace kiln::ops
