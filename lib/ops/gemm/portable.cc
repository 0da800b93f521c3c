// Needs only f32 arithmetic. A thread has one channel of each of its tiles, and decodes each weight
// once for all of the block's rows. All threads load the same x, which the cache shares among them.
// The sums have the GEMV's shape: exact codes times x over a run, and that times the run's scale.

#include <algorithm>

#include "lib/ops/gemm/tiles.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kLoadLanes = 4;

// For each tile and row, before it is scaled.
std::vector<Value> sum_run(const GemmBlock& block, std::span<const TileWeights> tiles, int run,
                           Value slab) {
  const WeightLayout& layout = block.layout;
  const int rows = block.shape.rows;
  const WorkArray staged = block.shape.staged(block.op);
  const Value start = block.start_in(staged) + slab * layout.step;
  std::vector<Value> sums(tiles.size() * rows, block.b.constant(Scalar::F32, 0));
  for (int first = run * layout.run(); first < (run + 1) * layout.run(); first += kLoadLanes) {
    std::vector<Value> factors;
    for (const TileWeights& weights : tiles) {
      const Decoder decoder = weights.decoder(layout.type.format, run, 0);
      for (int k = first; k < first + kLoadLanes; ++k) {
        const Value word = weights.word(layout, k / layout.codes_per_word());
        factors.push_back(
            factor_of(decoder.single(word, layout.locate(0, k).field), weights.scaling(run)));
      }
    }
    for (int row = 0; row < rows; ++row) {
      const Value x =
          block.parameters.array(staged.name).load(start + (row * staged.cols + first), kLoadLanes);
      for (int i = 0; i < std::ssize(factors); ++i) {
        Value& sum = sums[i / kLoadLanes * rows + row];
        sum = fma(factors[i], x[i % kLoadLanes], sum);
      }
    }
  }
  return sums;
}

void write_portable_gemm(const GemmBlock& block) {
  Builder& b = block.b;
  const GemmShape& shape = block.shape;
  const TeamTiles team(block);
  const std::vector<Var> totals =
      block.accumulators("total", shape.tiles * shape.rows, Scalar::F32);
  block.rows.await();
  team.walk([&](Value turn, std::span<const TileWeights> tiles) {
    for (int run = 0; run < shape.layout.step / shape.layout.run(); ++run) {
      const std::vector<Value> sums = sum_run(block, tiles, run, team.slab_of(turn));
      for (int i = 0; i < std::ssize(totals); ++i)
        totals[i].set(add_scaled(sums[i], tiles[i / shape.rows].scaling(run), totals[i].get()));
    }
  });
  const Array partial = block.parameters.array(shape.partial_sums().name);
  for (int i = 0; i < std::ssize(totals); ++i) {
    const Value channel = team.first_channel() + team.channel_in_block(i / shape.rows);
    partial.store(block.sum_index(team.split(), b.constant(Scalar::I32, i % shape.rows), channel),
                  totals[i].get());
  }
}

}  // namespace

ScheduleSpace portable_gemm_space(const Gemv& op, GemmShape standard, const GemmStage& multiplying,
                                  const GemmDemand& demand, const Target& target) {
  using S = GemmShape;
  constexpr int kMostSplits = 32;
  const GpuLimits& gpu = target.gpu();
  const std::int64_t row_blocks = demand.blocks_of(standard.rows);
  const std::int64_t busy =
      std::int64_t{gpu.multiprocessors} * gpu.max_threads_per_multiprocessor / 4;
  standard.splits = static_cast<int>(
      std::clamp<std::int64_t>(busy / (row_blocks * standard.blocks() * standard.threads()), 1,
                               std::clamp<std::int64_t>(standard.slabs() / 4, 1, kMostSplits)));
  return space_around<S>(
      standard,
      {{&S::tiles, {"tiles", {1, 2, 4}}}, {&S::splits, {"splits", {1, 2, 4, 8, 16}, kMostSplits}}},
      [](const S& s) { return s.splits > s.slabs() ? "K must have a slab for each split" : ""; },
      [](const S&) { return true; },
      [=](const S& s) {
        return gemm_programs(
            op, s, staging_stage(op, s, Arrangement::Rows, demand.padded_rows(s.rows), target),
            multiplying, demand, target);
      });
}

GemmFamily portable_gemm(const Gemv& op, const WeightLayout& layout, const Target& target) {
  GemmShape shape{
      .family = Family::Portable, .layout = layout, .rows = 16, .tiles = 4, .can_write_y = false};
  shape.teams = std::min(128, target.gpu().max_threads_per_block) / shape.team;
  return {8, {32, 256}, {shape.rows}, [=](const GemmDemand& demand) {
            return portable_gemm_space(op, shape, {.write = write_portable_gemm}, demand, target);
          }};
}

}  // namespace kiln::ops
