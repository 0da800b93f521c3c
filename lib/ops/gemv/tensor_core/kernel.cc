// Weights are the 16-row operand of the matrix instruction and rows of x its 8 columns, so up to
// eight rows cost the same as one. A team is a warp. Its weights go from memory straight to
// registers, already in the order of the instruction's fragments:
//
//                  step 0   step 1   step 2   step 3   step 4  ...
//     16 channels  warp 0   warp 1   warp 2   warp 0   warp 1  ...   -> sums in shared memory
//
// There are no atomics and no workspace, and the order of summation is fixed.

#include "lib/ops/gemv/tensor_core/patch.h"

namespace kiln::ops {
namespace {

using namespace ir;

class TensorCoreWriter {
 public:
  TensorCoreWriter(const GemvBlock& block, const TensorCoreSchedule& schedule)
      : b_(block.b), schedule_(schedule), block_(block) {}

  void write() {
    epilogue_.load_ahead();
    team_.for_each_split([&](const Team& team) {
      const Var unfinished = b_.variable("unfinished", b_.constant(Scalar::Bool, 1));
      b_.when(prologue_.can_load_aligned(), [&] { unfinished.set(sum_quickly(team)); });
      b_.when(unfinished.get(), [&] { sum_carefully(team); });
    });
    epilogue_.finish(norm_);
  }

 private:
  // Returns whether an operand may have left the range of f16, so that the sums must be redone.
  Value sum_quickly(const Team& team) const {
    const Value zero = b_.constant(Scalar::I32, 0);
    const Patch patch(block_, team, table_,
                      {zero, schedule_.tiles, zero, schedule_.rows / kBatchRows});
    team.walk(prologue_, patch.work(&XVector::scaled_in_pairs));
    patch.hand_over(epilogue_, norm_);
    return guarded_ ? patch.is_in_doubt() : b_.constant(Scalar::Bool, 0);
  }

  // For x of any alignment and size. It is rare, so it is written to be small: one tile and one
  // batch at a time.
  void sum_carefully(const Team& team) const {
    b_.loop(0, block_.rows.count(), {.step = kBatchRows}, [&](Value first_row) {
      const Value row = block_.rows.at_or_last(first_row + team.lane() / 4);
      const Value factor =
          guarded_ ? range_factor(team, prologue_, row, x_load_lanes(schedule_.layout)) : Value{};
      const auto operand = [&](const XVector& x) {
        return guarded_ ? convert(x.scaled() * factor, block_.x.element) : x.scaled_in_pairs();
      };
      b_.loop(schedule_.tiles, [&](Value tile) {
        const Patch patch(block_, team, table_, {tile, 1, first_row, 1});
        team.walk_plainly(prologue_, patch.work(operand), tile);
        if (guarded_) patch.divide_rows(factor);
        patch.hand_over(epilogue_, norm_);
      });
    });
  }

  Builder& b_;
  const TensorCoreSchedule& schedule_;
  const GemvBlock& block_;
  std::optional<PairTable> table_ =
      is_looked_up(block_.op.weights.format) ? std::optional(PairTable(block_)) : std::nullopt;
  Team team_{block_, {schedule_.depth, schedule_.prefetch, schedule_.x_ahead != 0}};
  Epilogue epilogue_{block_};
  Prologue prologue_{block_};
  RowSquares norm_{block_};
  bool guarded_ = can_leave_range(block_.op);
};

}  // namespace

void write_tensor_core(const GemvBlock& block, const TensorCoreSchedule& schedule) {
  TensorCoreWriter(block, schedule).write();
}

}  // namespace kiln::ops
