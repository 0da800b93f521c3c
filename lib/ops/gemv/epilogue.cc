#include "lib/ops/gemv/epilogue.h"

#include <algorithm>

namespace kiln::ops {

using namespace ir;

Epilogue::Epilogue(const GemvBlock& block)
    : block_(block),
      inputs_(channels_per_output(block.op)),
      cols_(block.shape.channels() / inputs_),
      at_once_(block.shape.family == Family::TensorCore
                   ? std::clamp(block.shape.rows * cols_ / block.shape.threads(), 1, 2)
                   : 1),
      sums_(block.common_array("sums", block.shape.sums_size(), block.shape.dynamic_sums)) {}

void Epilogue::load_ahead() {
  if (block_.shape.rows * cols_ > block_.shape.threads()) return;
  const Value output = block_.b.thread_index();
  ahead_.emplace(block_, column_of(output), 1, /*whole=*/true).load_ahead(row_of(output));
}

void Epilogue::put_sums(const Operand& split, const Operand& row, const Operand& channel,
                        Value sums) const {
  sums_.store(sums_index(split, row, channel), sums);
}

Value Epilogue::get_sums(const Operand& split, const Operand& row, const Operand& channel,
                         int channels) const {
  return sums_.load(sums_index(split, row, channel), channels);
}

void Epilogue::finish(const RowSquares& norm) const {
  Builder& b = block_.b;
  const Gemv& op = block_.op;
  const int threads = block_.shape.threads();
  b.barrier();
  const Loop by_rounds{.step = threads * at_once_};
  b.loop(b.thread_index(), block_.rows.count() * cols_, by_rounds, [&](Value first) {
    // All are computed before any is stored, so that their latencies overlap.
    std::vector<Value> results(at_once_);
    for (int i = 0; i < at_once_; ++i) results[i] = compute(first + i * threads, norm);
    for (int i = 0; i < at_once_; ++i) {
      const Value output = first + i * threads;
      const Value col = block_.index * cols_ + output % cols_;
      b.when((output / cols_ < block_.rows.count()) & (col < op.output_cols()), [&] {
        block_.y.store(block_.rows.start_in("y", block_.rows.at(output / cols_)) + col, results[i]);
      });
    }
  });
}

Value Epilogue::compute(Value output, const RowSquares& norm) const {
  const Value row = row_of(output);
  const Value column = column_of(output);
  const Value channel = column * inputs_ - block_.first_tile * block_.layout.tile_channels;
  return (ahead_ ? *ahead_ : Outputs(block_, column, 1, /*whole=*/true))
      .compute(row, [&](int side) { return total(row, channel + side); }, norm.factor(row));
}

Value Epilogue::sums_index(const Operand& split, const Operand& row, const Operand& channel) const {
  const BlockShape& shape = block_.shape;
  return (block_.b.constant(Scalar::I32, split) * shape.rows + row) * shape.sums_pitch() + channel;
}

Value Epilogue::total(Value row, Value channel) const {
  const Var sum = block_.b.variable("sum", sums_.load(sums_index(0, row, channel)));
  block_.b.loop(1, block_.shape.splits, {.unroll = true}, [&](Value split) {
    sum.set(sum.get() + sums_.load(sums_index(split, row, channel)));
  });
  return sum.get();
}

Value Epilogue::row_of(Value output) const { return min(output / cols_, block_.rows.count() - 1); }

Value Epilogue::column_of(Value output) const {
  return min(block_.index * cols_ + output % cols_, block_.op.output_cols() - 1);
}

}  // namespace kiln::ops
