#pragma once

// What every kernel that multiplies x by packed weights starts from.

#include <string>
#include <vector>

#include "kiln/ops.h"
#include "kiln/schedule.h"

#include "lib/ops/parts/packed_weights.h"

namespace kiln::ops {

using Step = StepPlace<ir::Value>;

/// The rows of a block. In a `Gemv` they are adjacent, and in a mixture of experts they are those
/// that chose the block's matrix. Their place in the block counts from 0.
class BlockRows {
 public:
  virtual ~BlockRows() = default;

  /// At least 1.
  virtual ir::Value count() const = 0;
  /// The row at a place below `count`.
  virtual ir::Value at(const ir::Operand& place) const = 0;
  /// The same, but the last row for any later place.
  virtual ir::Value at_or_last(const ir::Operand& place) const = 0;
  /// Where a row starts in one of the tensors of a `Gemv`.
  virtual ir::Value start_in(const std::string& tensor, ir::Value row) const = 0;
  /// Whether they all start at multiples of `bytes`.
  virtual ir::Value are_aligned(const std::string& tensor, int bytes) const = 0;

  virtual ir::Value alpha(ir::Value place) const = 0;
  virtual ir::Value bias(ir::Value channel) const = 0;
  /// Waits for the launch that produces x, and lets the next one start.
  virtual void await() const = 0;
};

/// Block `index` of those that each have `per_block` adjacent rows. Its count may be 0 or less.
class AdjacentRows : public BlockRows {
 public:
  AdjacentRows(const Parameters& parameters, int per_block, ir::Value index);

  ir::Value count() const override { return count_; }
  ir::Value at(const ir::Operand& place) const override { return first_ + place; }
  ir::Value at_or_last(const ir::Operand& place) const override;
  ir::Value start_in(const std::string& tensor, ir::Value row) const override;
  ir::Value are_aligned(const std::string& tensor, int bytes) const override;
  ir::Value alpha(ir::Value place) const override;
  ir::Value bias(ir::Value channel) const override;
  void await() const override;

 private:
  const Parameters& parameters_;
  ir::Value rows_ = parameters_.scalar("rows");
  ir::Value first_;
  ir::Value count_;
};

/// What a block of such a kernel works with.
struct Product {
  ir::Builder& b;
  const Gemv& op;
  Family family;
  const WeightLayout& layout;
  const Parameters& parameters;
  const BlockRows& rows;
  PackedWeights weights{parameters, layout};

  /// `count` variables, set to 0.
  std::vector<ir::Var> accumulators(const std::string& name, int count, ir::Type type) const {
    std::vector<ir::Var> variables(count);
    for (ir::Var& variable : variables) variable = b.variable(name, b.constant(type, 0));
    return variables;
  }
};

}  // namespace kiln::ops
