// Needs only f32 arithmetic, shared memory and a barrier, so it runs with warps of any width or
// none. A team has a thread for each channel of a tile, and all of them load the same x. Where the
// target has a dot product of f16, two codes are decoded and multiplied at once.

#include <algorithm>

#include "lib/ops/gemv/epilogue.h"
#include "lib/ops/gemv/portable/schedule.h"
#include "lib/ops/gemv/team.h"

namespace kiln::ops {
namespace {

using namespace ir;

// The sum of one run of a step for each row, before it is scaled. `x` is `[k / lanes][row]`.
std::vector<Value> sum_run(const PortableSchedule& schedule, const TileWeights& weights, int run,
                           std::span<const Value> x) {
  const WeightLayout& layout = schedule.layout;
  const Decoder decoder = weights.decoder(layout.type.format, run, 0);
  const int codes = layout.codes_per_word();
  const int lanes = x[0].type.lanes;
  std::vector<Value> sums(schedule.rows, x[0].builder->constant(Scalar::F32, 0));
  for (int k = run * layout.run(); k < (run + 1) * layout.run(); k += schedule.dot_f16 ? 2 : 1) {
    const Value word = weights.word(layout, k / codes);
    const Value weight =
        schedule.dot_f16
            ? bitcast(decoder.pair(word, k % codes / 2, Scalar::F16), Scalar::U32)
            : factor_of(decoder.single(word, layout.locate(0, k).field), weights.scaling(run));
    for (int row = 0; row < schedule.rows; ++row) {
      const Value vector = x[k / lanes * schedule.rows + row];
      sums[row] = schedule.dot_f16
                      ? dot(Op::DotF16, weight,
                            bitcast(vector, storage_of(vector.type))[k % lanes / 2], sums[row])
                      : fma(weight, convert(vector[k % lanes], Scalar::F32), sums[row]);
    }
  }
  return sums;
}

StepWork scalar_work(const GemvBlock& block, const PortableSchedule& schedule,
                     std::span<const Var> totals) {
  const WeightLayout& layout = schedule.layout;
  const int rows = schedule.rows;
  const int span = vector_lanes(block.op.dtype);
  // The vectors of a step: [k / span][row].
  std::vector<XRequest> requests;
  for (int k = 0; k < layout.step; k += span) {
    for (int row = 0; row < rows; ++row)
      requests.push_back({block.rows.at_or_last(row), block.b.constant(Scalar::I32, k), span});
  }
  const auto prepare = [](std::span<const XVector> x) {
    std::vector<Value> vectors(x.size());
    std::ranges::transform(x, vectors.begin(), &XVector::scaled);
    return vectors;
  };
  const auto multiply = [=, &schedule, &layout](int tile, const TileWeights& weights,
                                                std::span<const Value> x) {
    for (int run = 0; run < layout.step / layout.run(); ++run) {
      const std::vector<Value> sums = sum_run(schedule, weights, run, x);
      for (int row = 0; row < rows; ++row) {
        const Var& total = totals[tile * rows + row];
        total.set(add_scaled(sums[row], weights.scaling(run), total.get()));
      }
    }
  };
  return {requests, prepare, multiply};
}

}  // namespace

void write_portable(const GemvBlock& block, const PortableSchedule& schedule) {
  Builder& b = block.b;
  const Team team(block, {.depth = schedule.depth, .in_lockstep = schedule.matrix.has_value()});
  const Epilogue epilogue(block);
  const Prologue prologue(block);
  const RowSquares norm(block, prologue);
  const WeightLayout& layout = schedule.layout;
  const int rows = schedule.rows;

  const std::vector<Var> totals = block.accumulators("total", schedule.tiles * rows, Scalar::F32);

  const StepWork work = schedule.matrix ? matrix_work(block, *schedule.matrix, totals)
                                        : scalar_work(block, schedule, totals);
  const auto hand_over = [&](Value tile, std::span<const Var> sums) {
    for (int row = 0; row < rows; ++row) {
      epilogue.put_sums(team.split(), row, tile * layout.tile_channels + team.channel(),
                        sums[row].get());
    }
  };

  b.when(
      prologue.can_load_aligned(),
      [&] {
        team.walk(prologue, work);
        for (int tile = 0; tile < schedule.tiles; ++tile) {
          hand_over(b.constant(Scalar::I32, tile), std::span(totals).subspan(tile * rows));
        }
      },
      [&] {
        b.loop(schedule.tiles, [&](Value tile) {
          for (const Var& total : totals) total.set(0);
          team.walk_plainly(prologue, work, tile);
          hand_over(tile, totals);
        });
      });
  epilogue.finish(norm);
}

}  // namespace kiln::ops
