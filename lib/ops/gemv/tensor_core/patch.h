#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "lib/ops/gemv/block.h"
#include "lib/ops/gemv/epilogue.h"
#include "lib/ops/gemv/team.h"
#include "lib/ops/gemv/tensor_core/schedule.h"

namespace kiln::ops {

/// Decodes a byte of table codes to its two 16-bit floats by one load from shared memory. Each lane
/// has a copy of all 256 pairs in a bank of its own, so that no loads conflict:
///
///     byte offset = 128 * codes + 4 * lane
///
/// Decoding by byte permutations in registers would take three times the instructions, and this
/// kernel is bound by their number.
class PairTable {
 public:
  /// Fills the table, and waits for the block.
  explicit PairTable(const GemvBlock& block);

  /// The floats for byte `index` of `word`, in a u32.
  ir::Value pair(ir::Value word, int index) const;

 private:
  ir::Array bytes_;
  ir::Value lane_offset_;
};

// Where x `can_leave_range`, finding a safe factor first would hold up every launch. So a warp
// multiplies as if all were well, and walks its steps a second time in the rare case that it was
// not.

/// Whether some row of the warp may have left the range. `operand_bits` is the OR of a thread's
/// pairs of operands, `squares` its row's sum of `h * h` or else 0, and `totals` any channel's.
ir::Value may_be_out_of_range(ir::Value operand_bits, ir::Value squares, ir::Value totals);

/// The power of two that brings the team's operands of a row into range. It is 1 if they are in
/// range already, so that a row's bits do not depend on the rows beside it. Each of four
/// neighbouring threads looks at `span` columns out of every `4 * span`.
ir::Value range_factor(const Team& team, const Prologue& prologue, ir::Value row, int span);

/// The elements of x that a thread loads at once.
inline int x_load_lanes(const WeightLayout& layout) { return std::min(layout.fragment_span(), 8); }

/// The sums that a warp keeps in the registers of its matrix instructions: some tiles of channels
/// by some batches of rows.
///
/// A warp is eight groups g of four threads q. Thread 4g + q loads row g of each batch. Of each
/// tile and batch it holds four sums: channel 2g in rows 2q and 2q + 1, and then channel 2g + 1 in
/// the same rows.
class Patch {
 public:
  /// Where a patch lies within its block.
  struct Extent {
    ir::Value first_tile;
    int tiles;
    ir::Value first_row;
    int batches;
  };

  /// Turns a vector of x into the 16-bit floats that the weights multiply.
  using MakeOperand = std::function<ir::Value(const XVector&)>;

  /// `table` is there if the format has one.
  Patch(const GemvBlock& block, const Team& team, const std::optional<PairTable>& table,
        const Extent& extent);

  /// One step of the sums. It refers to this patch.
  StepWork work(const MakeOperand& make_operand) const;

  /// Whether an operand may have left the range of f16.
  ir::Value is_in_doubt() const;
  /// Divides each sum by `factor` as the threads that load its row have it. For a single batch.
  void divide_rows(ir::Value factor) const;
  void hand_over(const Epilogue& epilogue, const RowSquares& norm) const;

 private:
  std::vector<ir::Value> x_fragments(std::span<const XVector> x,
                                     const MakeOperand& make_operand) const;
  void multiply_run(int tile, const TileWeights& weights, int run,
                    std::span<const ir::Value> x) const;
  void multiply_scaled(int tile, const TileWeights& weights, std::span<const ir::Value> x) const;
  /// The A operand of the instruction that starts at a `k` within the step.
  using Fragments = std::function<ir::Value(int k)>;
  /// For each batch, the sum of the products of `length` inputs from `first` on.
  std::vector<ir::Value> sum(std::span<const ir::Value> x, int first, int length,
                             const Fragments& fragments) const;
  ir::Value run_total(std::span<const ir::Value> operands) const;
  /// Adds each run's total of x, times its small value in `plane` and `2^power`.
  void add_run_totals(std::span<ir::Value> sums, const TileWeights& weights, Plane::Id plane,
                      int power, std::span<const ir::Value> x) const;
  void accumulate(int tile, std::span<const ir::Value> sums,
                  const std::optional<ir::Value>& factors) const;
  /// From the pair of 16-bit floats that `pair` gives for each of its four registers.
  ir::Value fragment(int k, const std::function<ir::Value(int pair)>& pair) const;
  ir::Value code_pair(const TileWeights& weights, const Decoder& decoder, int pair) const;
  TinyPair tiny_pair(const TileWeights& weights, const Decoder& decoder, int pair) const;
  void add_squares(int batch, std::span<const XVector> x) const;

  const GemvBlock& block_;
  const Team& team_;
  const std::optional<PairTable>& table_;
  Extent extent_;

  ir::Builder& b_ = block_.b;
  const WeightLayout& layout_ = block_.shape.layout;
  ir::Scalar dtype_ = block_.x.element;
  int span_ = layout_.fragment_span();
  int lanes_ = x_load_lanes(layout_);
  int batches_ = extent_.batches;

  ir::Value g_ = team_.lane() / 4;
  ir::Value q_ = team_.lane() % 4;
  ir::Value on_diagonal_ = equal(q_, g_ / 2);
  std::vector<ir::Var> totals_;  // [tile][batch]
  // For each batch, where the operation needs them.
  std::vector<ir::Var> squares_ = block_.accumulators("squares", batches_, ir::Scalar::F32);
  std::vector<ir::Var> operand_bits_ =
      block_.accumulators("operand_bits", batches_, ir::Scalar::U32);
};

}  // namespace kiln::ops
