#pragma once

#include <optional>
#include <vector>

#include "kiln/ops.h"

#include "lib/ir/builder.h"
#include "lib/schedule/gemv.h"

namespace kiln::ops {

/// The scales and zeros of adjacent channels in one group, as stored.
struct Scaling {
  ir::Value scales;
  std::optional<ir::Value> zeros;
};

/// What the GEMVs of all families share: the parameters, the way to a block's part of each array,
/// and the epilogue. Rows and tiles count from the block's first. Those past the end of the problem
/// repeat the last one and are dropped by the epilogue, so that the inner loops need no guards.
class GemvBlock {
 public:
  GemvBlock(ir::Builder& builder, const Gemv& op, const GemvSchedule& schedule);

  ir::Builder& builder() const { return builder_; }
  const GemvSchedule& schedule() const { return schedule_; }

  const ir::Array& x() const { return x_; }
  /// The index in x of a row's first element.
  ir::Value x_row(const ir::Operand& row) const;
  ir::Value x_rows_are_aligned(int bytes) const;

  ir::Value load_codes(int tile, ir::Value step, const ir::Operand& word, int words) const;
  Scaling load_scaling(int tile, const ir::Operand& group, const ir::Operand& channel,
                       int channels) const;
  /// The group of one run of a step.
  ir::Value group_of(ir::Value step, int run) const;

  /// `count` f32 variables of `lanes` lanes, set to 0.
  std::vector<ir::Var> accumulators(const std::string& name, int count, int lanes) const;

  /// Hands over a team's totals for adjacent channels of one row.
  void put_sums(const ir::Operand& split, const ir::Operand& row, const ir::Operand& channel,
                ir::Value sums) const;
  /// Adds the teams' totals, applies the bias and the activation, and stores y.
  void finish() const;

 private:
  ir::Value tile_index(int tile) const;
  ir::Value sums_index(const ir::Operand& split, const ir::Operand& row,
                       const ir::Operand& channel) const;
  ir::Value total(ir::Value row, ir::Value channel) const;

  ir::Builder& builder_;
  const Gemv& op_;
  const GemvSchedule& schedule_;
  ir::Array x_, codes_, scales_, zeros_, bias_, y_;
  ir::Value x_stride_, y_stride_, rows_;
  ir::Value first_row_;
  ir::Array sums_;
};

}  // namespace kiln::ops
