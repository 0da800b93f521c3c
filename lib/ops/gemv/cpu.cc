// A vector's lanes are the channels of a tile, and each element of x is broadcast to all of them,
// so no sum ever crosses lanes. A step is a single run.

#include "lib/ops/decode.h"
#include "lib/ops/gemv/block.h"
#include "lib/ops/gemv/kernels.h"

namespace kiln::ops {
namespace {

using namespace ir;

// Copies one step of a row of x to `staged` as f32, with zeros past the end of K.
void stage_x(const GemvBlock& block, int row, Value step, const Array& staged) {
  Builder& b = block.builder();
  const WeightLayout& layout = block.schedule().layout;
  const Value source = block.x_row(row) + step * layout.step;
  const auto copy = [&](std::int64_t count, int lanes) {
    b.loop(0, count, {.step = lanes, .unroll = lanes > 1}, [&](Value k) {
      staged.store(row * layout.step + k, convert(block.x().load(source + k, lanes), Scalar::F32));
    });
  };
  const auto copy_whole_step = [&] {
    copy(layout.step, std::min(layout.tile_channels, layout.step));
  };
  const std::int64_t rest = layout.type.k % layout.step;
  if (rest == 0) return copy_whole_step();
  b.when(step < layout.steps() - 1, copy_whole_step, [&] {
    copy(rest, 1);
    b.loop(rest, layout.step, {},
           [&](Value k) { staged.store(row * layout.step + k, b.constant(Scalar::F32, 0)); });
  });
}

}  // namespace

Kernel cpu_gemv(const Gemv& op, const GemvSchedule& schedule) {
  Builder b(kGemvEntry, 1);
  const GemvBlock block(b, op, schedule);
  const WeightLayout& layout = schedule.layout;
  const int lanes = layout.tile_channels;
  const int rows = schedule.rows;
  const int codes = layout.codes_per_word();

  const Array staged = b.allocate("staged", Space::Private, Scalar::F32, rows * layout.step);
  const std::vector<Var> totals = block.accumulators("total", schedule.tiles * rows, lanes);

  b.loop(layout.steps(), [&](Value step) {
    for (int row = 0; row < rows; ++row) stage_x(block, row, step, staged);
    std::vector<Scaling> scalings(schedule.tiles);
    for (int tile = 0; tile < schedule.tiles; ++tile) {
      scalings[tile] = block.load_scaling(tile, block.group_of(step, 0), 0, lanes);
    }

    const std::vector<Var> sums = block.accumulators("sum", schedule.tiles * rows, lanes);
    b.loop(layout.step / codes, [&](Value word) {
      std::vector<Value> words(schedule.tiles);
      for (int tile = 0; tile < schedule.tiles; ++tile) {
        words[tile] = block.load_codes(tile, step, word * lanes, lanes);
      }
      for (int code = 0; code < codes; ++code) {
        std::vector<Value> x(rows);
        for (int row = 0; row < rows; ++row) {
          x[row] = staged.load(word * codes + (row * layout.step + code));
        }
        for (int tile = 0; tile < schedule.tiles; ++tile) {
          const Decoder decoder{op.weights.format.bits, scalings[tile].zeros};
          const Value weights = decoder.single(words[tile], code);
          for (int row = 0; row < rows; ++row) {
            const Var& sum = sums[tile * rows + row];
            sum.set(fma(weights, x[row], sum.get()));
          }
        }
      }
    });

    for (int i = 0; i < std::ssize(totals); ++i) {
      const Value scales = convert(scalings[i / rows].scales, Scalar::F32);
      totals[i].set(fma(sums[i].get(), scales, totals[i].get()));
    }
  });

  for (int i = 0; i < std::ssize(totals); ++i) {
    block.put_sums(0, i % rows, i / rows * lanes, totals[i].get());
  }
  block.finish();
  return std::move(b).finish();
}

}  // namespace kiln::ops
