#pragma once

#include <optional>

#include "lib/ops/gemv/block.h"
#include "lib/ops/gemv/prologue.h"
#include "lib/ops/parts/outputs.h"

namespace kiln::ops {

/// The sums of squares of a block's rows, for an operation with a norm. They are ready after the
/// epilogue's barrier.
class RowSquares {
 public:
  /// For a kernel whose teams each sum their own steps and `put` the result.
  explicit RowSquares(const GemvBlock& block) : RowSquares(block, block.shape.splits) {}
  /// Sums them in a pass of its own.
  RowSquares(const GemvBlock& block, const Prologue& prologue);

  void put(const ir::Operand& split, ir::Value row, ir::Value squares) const;

  /// What multiplies the sums of a live row: alpha, over the root mean square if there is a norm.
  ir::Value factor(ir::Value row) const;

 private:
  RowSquares(const GemvBlock& block, int parts);

  const GemvBlock& block_;
  int parts_;
  std::optional<ir::Array> squares_;  // [part][row]
};

/// All that happens to the sums on their way to y.
class Epilogue {
 public:
  explicit Epilogue(const GemvBlock& block);

  /// If no thread has more than one output, loads all but its sums now, to hide the latency.
  void load_ahead();
  /// Hands over a team's totals for adjacent channels of one row.
  void put_sums(const ir::Operand& split, const ir::Operand& row, const ir::Operand& channel,
                ir::Value sums) const;
  ir::Value get_sums(const ir::Operand& split, const ir::Operand& row, const ir::Operand& channel,
                     int channels) const;
  /// Adds up the teams' totals, and computes and stores y.
  void finish(const RowSquares& norm) const;

 private:
  ir::Value sums_index(const ir::Operand& split, const ir::Operand& row,
                       const ir::Operand& channel) const;
  ir::Value total(ir::Value row, ir::Value channel) const;

  // Outputs are numbered row by row. One past the end of y repeats the last row or column.
  ir::Value compute(ir::Value output, const RowSquares& norm) const;
  ir::Value row_of(ir::Value output) const;
  ir::Value column_of(ir::Value output) const;

  const GemvBlock& block_;
  int inputs_;   // Channels for each output.
  int cols_;     // Outputs in each of the block's rows.
  int at_once_;  // Outputs that a thread computes side by side.
  ir::Array sums_;
  std::optional<Outputs> ahead_;
};

}  // namespace kiln::ops
