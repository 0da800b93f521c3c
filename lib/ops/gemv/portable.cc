// Needs only f32 arithmetic, shared memory and a barrier, so it runs with warps of any width or
// none. A team has a thread for each channel of a tile, and all of them load the same x.

#include "lib/ops/gemv/kernels.h"
#include "lib/ops/gemv/team.h"

namespace kiln::ops {

using namespace ir;

Kernel portable_gemv(const Gemv& op, const GemvSchedule& schedule) {
  Builder b(kGemvEntry, schedule.threads());
  const GemvBlock block(b, op, schedule);
  const Team team(block, 1, 1);
  const WeightLayout& layout = schedule.layout;
  const int rows = schedule.rows;
  const int span = 16 / Type(block.x().element).bytes();

  const std::vector<Var> totals = block.accumulators("total", schedule.tiles * rows, 1);
  std::vector<Value> x_rows(rows);
  for (int row = 0; row < rows; ++row) x_rows[row] = block.x_row(row);

  team.walk([&](const Step& step) {
    for (int run = 0; run < layout.step / layout.run(); ++run) {
      std::vector<Value> sums(totals.size(), b.constant(Scalar::F32, 0));
      std::vector<Value> x(rows);
      for (int k = run * layout.run(); k < (run + 1) * layout.run(); ++k) {
        for (int row = 0; row < rows && k % span == 0; ++row) {
          x[row] = convert(step.load_x(x_rows[row], k, span), Scalar::F32);
        }
        for (int tile = 0; tile < schedule.tiles; ++tile) {
          const TileWeights& weights = step.tiles[tile];
          const Value weight =
              weights.decoder(op.weights.format.bits, run, 0)
                  .single(weights.word(k / layout.codes_per_word()), k % layout.codes_per_word());
          for (int row = 0; row < rows; ++row) {
            Value& sum = sums[tile * rows + row];
            sum = fma(weight, x[row][k % span], sum);
          }
        }
      }
      for (int i = 0; i < std::ssize(totals); ++i) {
        const Value scale = convert(step.tiles[i / rows].runs[run].scales, Scalar::F32);
        totals[i].set(fma(sums[i], scale, totals[i].get()));
      }
    }
  });

  for (int i = 0; i < std::ssize(totals); ++i) {
    block.put_sums(team.split(), i % rows, i / rows * layout.tile_channels + team.channel(),
                   totals[i].get());
  }
  block.finish();
  return std::move(b).finish();
}

}  // namespace kiln::ops
