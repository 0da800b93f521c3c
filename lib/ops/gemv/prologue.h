#pragma once

#include <functional>
#include <optional>

#include "lib/ops/gemv/block.h"

namespace kiln::ops {

/// How a stretch of x may be loaded.
struct XAccess {
  bool aligned = false;  ///< Rows start at multiples of a vector.
  bool clipped = false;  ///< It may reach past K, where x is 0.
};

/// All that happens to x on its way to the multiplication. A factor that is the same for a whole
/// row, as the norm's is, waits for the epilogue.
class Prologue {
 public:
  struct Row {
    ir::Value index;  ///< In the batch.
    std::optional<ir::Value> headroom{};
  };

  /// Writes the block's pass over its rows, if the operation needs one, and its share of x_sum.
  explicit Prologue(const GemvBlock& block);

  Row row(const ir::Operand& row) const;
  ir::Value is_aligned() const;

  /// What multiplies the weights `[k, k + count)`, where `k` is a multiple of `count`. It is of x's
  /// dtype on tensor cores, and of that or f32 elsewhere.
  ir::Value load(const Row& row, ir::Value k, int count, XAccess access) const;

  /// What multiplies the sums of a live row.
  ir::Value factor(ir::Value row) const;

 private:
  /// Loads certain columns from the row of an array that starts at an index.
  using Columns = std::function<ir::Value(const ir::Array&, const ir::Operand& start)>;

  Columns adjacent_columns(ir::Value k, int count, XAccess access) const;
  Columns ordered_columns(ir::Value k, int count, XAccess access) const;
  ir::Value load_sum(ir::Value row_index, const Columns& columns) const;

  void sum_squares() const;
  ir::Value sum_of_squares(const std::function<ir::Value(const Columns&)>& load) const;
  void write_x_sum() const;
  ir::Value headroom(ir::Value row) const;

  const GemvBlock& block_;
  bool packed_;          // Computes on pairs of 16-bit floats.
  bool needs_headroom_;  // The scaled x is an f16 operand, and could leave f16's range.
  std::optional<ir::Array> squares_;  // For each row, and last for x_scale.
};

}  // namespace kiln::ops
