#include "lib/ops/gemv/block.h"

#include "lib/ops/formula.h"

namespace kiln::ops {

using namespace ir;

GemvBlock::GemvBlock(Builder& builder, const Gemv& op, const GemvSchedule& schedule)
    : builder_(builder),
      op_(op),
      schedule_(schedule),
      x_(builder.input("x", scalar_of(op.dtype))),
      codes_(builder.input("codes", Scalar::U32)),
      scales_(builder.input("scales", scalar_of(op.weights.format.scale_dtype))),
      zeros_(builder.input("zeros", Scalar::U8)),
      bias_(builder.input("bias", x_.element)),
      y_(builder.output("y", x_.element)),
      x_stride_(builder.scalar("x_stride", Scalar::I64)),
      y_stride_(builder.scalar("y_stride", Scalar::I64)),
      rows_(builder.scalar("rows", Scalar::I32)),
      first_row_(builder.block_index(Axis::Y) * schedule.rows),
      sums_(builder.allocate("sums", schedule.threads() > 1 ? Space::Shared : Space::Private,
                             Scalar::F32, schedule.sums_size())) {}

Value GemvBlock::x_row(const Operand& row) const {
  return min(first_row_ + row, rows_ - 1) * x_stride_;
}

Value GemvBlock::x_rows_are_aligned(int bytes) const {
  return x_.is_aligned(0, bytes) & (x_.is_aligned(x_stride_, bytes) | equal(rows_, 1));
}

Value GemvBlock::load_codes(int tile, Value step, const Operand& word, int words) const {
  const WeightLayout& layout = schedule_.layout;
  const Value first = (tile_index(tile) * layout.steps() + step) * layout.step_words();
  return codes_.load_streaming(first + word, words);
}

Scaling GemvBlock::load_scaling(int tile, const Operand& group, const Operand& channel,
                                int channels) const {
  const WeightLayout& layout = schedule_.layout;
  const Value index = (tile_index(tile) * layout.groups() + group) * layout.tile_channels + channel;
  Scaling scaling{scales_.load_streaming(index, channels), std::nullopt};
  if (op_.weights.format.zero_point) scaling.zeros = zeros_.load_streaming(index, channels);
  return scaling;
}

Value GemvBlock::group_of(Value step, int run) const {
  const WeightLayout& layout = schedule_.layout;
  if (layout.groups() == 1) return builder_.constant(Scalar::I32, 0);
  return (step * (layout.step / layout.run()) + run) / (op_.weights.format.group / layout.run());
}

std::vector<Var> GemvBlock::accumulators(const std::string& name, int count, int lanes) const {
  std::vector<Var> variables;
  variables.reserve(count);
  for (int i = 0; i < count; ++i) {
    variables.push_back(builder_.variable(name, builder_.constant({Scalar::F32, lanes}, 0)));
  }
  return variables;
}

void GemvBlock::put_sums(const Operand& split, const Operand& row, const Operand& channel,
                         Value sums) const {
  sums_.store(sums_index(split, row, channel), sums);
}

void GemvBlock::finish() const {
  Builder& b = builder_;
  if (schedule_.threads() > 1) b.barrier();
  const int inputs = op_.activation ? input_count(*op_.activation) : 1;
  const int cols = schedule_.channels() / inputs;
  const Value outputs = min(rows_ - first_row_, schedule_.rows) * cols;
  b.loop(b.thread_index(), outputs, {.step = schedule_.threads()}, [&](Value output) {
    const Value row = output / cols;
    const Value col = b.block_index(Axis::X) * cols + output % cols;
    b.when(col < op_.output_cols(), [&] {
      std::vector<Value> values;
      for (int half = 0; half < inputs; ++half) {
        Value value = total(row, output % cols * inputs + half);
        if (op_.bias) {
          value = value + convert(bias_.load(col + half * op_.output_cols()), Scalar::F32);
        }
        values.push_back(value);
      }
      const Value result = op_.activation ? evaluate(*op_.activation, values) : values[0];
      y_.store((first_row_ + row) * y_stride_ + col, convert(result, y_.element));
    });
  });
}

Value GemvBlock::tile_index(int tile) const {
  const std::int64_t tiles = schedule_.layout.tiles();
  const Value index = builder_.block_index(Axis::X) * schedule_.tiles + tile;
  return convert(tiles % schedule_.tiles == 0 ? index : min(index, tiles - 1), Scalar::I64);
}

Value GemvBlock::sums_index(const Operand& split, const Operand& row,
                            const Operand& channel) const {
  return (split.as(builder_, Scalar::I32) * schedule_.rows + row) * schedule_.sums_pitch() +
         channel;
}

Value GemvBlock::total(Value row, Value channel) const {
  const Var sum = builder_.variable("sum", sums_.load(sums_index(0, row, channel)));
  builder_.loop(1, schedule_.splits, {.unroll = true}, [&](Value split) {
    sum.set(sum.get() + sums_.load(sums_index(split, row, channel)));
  });
  return sum.get();
}

}  // namespace kiln::ops
