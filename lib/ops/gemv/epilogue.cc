#include "lib/ops/gemv/epilogue.h"

#include "lib/ops/formula.h"
#include "lib/ops/formula_inputs.h"

namespace kiln::ops {

using namespace ir;

Epilogue::Epilogue(const GemvBlock& block)
    : block_(block),
      inputs_(block.op.activation ? input_count(*block.op.activation) : 1),
      cols_(block.schedule.channels() / inputs_),
      sums_(block.common_array("sums", block.schedule.sums_size())) {
  if (block.op.residual && block.schedule.rows * cols_ <= block.schedule.threads()) {
    residual_ = load_residual(block.b.thread_index());
  }
}

void Epilogue::put_sums(const Operand& split, const Operand& row, const Operand& channel,
                        Value sums) const {
  sums_.store(sums_index(split, row, channel), sums);
}

void Epilogue::finish(const Norm& norm) const {
  Builder& b = block_.b;
  const Gemv& op = block_.op;
  const auto compute = [&](Value output) {
    const Value row = output / cols_;
    std::vector<Value> values(inputs_);
    for (int i = 0; i < inputs_; ++i) {
      const int side = op.activation ? side_of(*op.activation, i) : 0;
      const Value channel = output % cols_ * inputs_ + side;
      values[i] = total(row, channel) * norm.factor(row);
      if (op.bias) {
        const Value packed = column_of(output) * inputs_ + side;
        values[i] =
            values[i] +
            convert(block_.bias.load(block_.schedule.layout.source_channel(packed)), Scalar::F32);
      }
    }
    Value result =
        op.activation ? evaluate(*op.activation, values, block_.formula_parameters) : values[0];
    if (op.residual) {
      result = result + convert(residual_ ? *residual_ : load_residual(output), Scalar::F32);
    }
    block_.y.store((block_.first_row + row) * block_.y_stride + column_of(output),
                   convert(result, block_.y.element));
  };

  b.barrier();
  b.loop(b.thread_index(), block_.live_rows * cols_, {.step = block_.schedule.threads()},
         [&](Value output) {
           b.when(column_of(output) < op.output_cols(), [&] { compute(output); });
         });
}

Value Epilogue::sums_index(const Operand& split, const Operand& row, const Operand& channel) const {
  const GemvSchedule& schedule = block_.schedule;
  return (split.as(block_.b, Scalar::I32) * schedule.rows + row) * schedule.sums_pitch() + channel;
}

Value Epilogue::total(Value row, Value channel) const {
  const Var sum = block_.b.variable("sum", sums_.load(sums_index(0, row, channel)));
  block_.b.loop(1, block_.schedule.splits, {.unroll = true}, [&](Value split) {
    sum.set(sum.get() + sums_.load(sums_index(split, row, channel)));
  });
  return sum.get();
}

Value Epilogue::column_of(Value output) const {
  return block_.b.block_index(Axis::X) * cols_ + output % cols_;
}

// A thread without an output loads another's, and drops it.
Value Epilogue::load_residual(Value output) const {
  const Value row = block_.first_row + min(output / cols_, block_.live_rows - 1);
  return block_.residual.load(row * block_.residual_stride +
                              min(column_of(output), block_.op.output_cols() - 1));
}

}  // namespace kiln::ops
