#include "lib/ops/gemv/epilogue.h"

namespace kiln::ops {

using namespace ir;

RowSquares::RowSquares(const GemvBlock& block, int parts) : block_(block), parts_(parts) {
  if (block.op.rms_norm) squares_ = block.common_array("squares", parts * block.shape.rows);
}

RowSquares::RowSquares(const GemvBlock& block, const Prologue& prologue) : RowSquares(block, 1) {
  if (!squares_) return;
  Builder& b = block.b;
  const int warp = block.shape.warp;
  const Loop by_warps{.step = block.shape.threads() / warp};
  b.loop(b.thread_index() / warp, block.rows.count(), by_warps, [&](Value row) {
    const Value squares = prologue.sum_of_squares(block.rows.at(row), warp);
    b.when(equal(b.thread_index() % warp, 0), [&] { put(0, row, squares); });
  });
}

void RowSquares::put(const Operand& split, Value row, Value squares) const {
  squares_->store(block_.b.constant(Scalar::I32, split) * block_.shape.rows + row, squares);
}

Value RowSquares::factor(Value row) const {
  if (!squares_) return block_.rows.alpha(row);
  Value sum = squares_->load(row);
  for (int part = 1; part < parts_; ++part)
    sum = sum + squares_->load(row + part * block_.shape.rows);
  return block_.rows.alpha(row) * inverse_rms(block_.parameters, sum, block_.op.weights.k);
}

}  // namespace kiln::ops
