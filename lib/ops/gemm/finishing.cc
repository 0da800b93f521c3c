// From sums to y: in the kernel that multiplies, or in one that first adds up the splits, in order.

#include <algorithm>

#include <fmt/core.h>

#include "lib/formula/evaluate.h"
#include "lib/ops/gemm/shape.h"
#include "lib/ops/parts/outputs.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kVectorChannels = 4;

// The columns that a thread takes of a row. The code of a formula is repeated for each.
int lanes_of(const Gemv& op) {
  return op.activation && costly_operations(*op.activation) > 4 ? 1 : kVectorChannels;
}

// Loads adjacent channels, and deals them out to the inputs of the formula.
std::vector<Value> load_sides(const LoadSums& load, Value place, Value channel, int lanes,
                              int sides) {
  const int width = std::min(lanes * sides, kVectorChannels);
  std::vector<std::vector<Value>> dealt(sides);
  for (int first = 0; first < lanes * sides; first += width) {
    const Value sums = load(place, channel + first, width);
    for (int i = 0; i < width; ++i) dealt[i % sides].push_back(sums[i]);
  }
  std::vector<Value> vectors(sides);
  std::ranges::transform(dealt, vectors.begin(), [](const auto& side) { return concat(side); });
  return vectors;
}

Value are_whole(const GemmBlock& block, Value first_column, int lanes) {
  const int bytes = lanes * static_cast<int>(size_of(block.op.y_dtype()));
  const Value whole =
      block.rows.are_aligned("y", bytes) & (first_column + (lanes - 1) < block.op.output_cols());
  return block.op.residual ? whole & block.rows.are_aligned("residual", bytes) : whole;
}

}  // namespace

void write_y(const GemmBlock& block, int threads, const OutputPart& part, const LoadSums& load) {
  Builder& b = block.b;
  const int sides = channels_per_output(block.op);
  const int lanes = lanes_of(block.op);
  const int across = std::min(part.channels / (lanes * sides), threads);
  const int down = threads / across;
  const Value end = min(part.first_place + part.rows, block.rows.count());

  const auto write_columns = [&](Value channel, Value column, bool whole) {
    // All of these rows are computed before any is stored, so that their latencies overlap.
    const int at_once = std::clamp(part.rows / down, 1, !whole ? 1 : block.op.activation ? 2 : 8);
    const Outputs outputs(block, column, lanes, whole);
    b.loop(part.first_place + b.thread_index() / across, end, {.step = at_once * down},
           [&](Value first) {
             std::vector<Value> results(at_once);
             for (int i = 0; i < at_once; ++i) {
               const Value place = i == 0 ? first : min(first + i * down, end - 1);
               const std::vector<Value> sums = load_sides(load, place, channel, lanes, sides);
               results[i] = outputs.compute(
                   place, [&](int side) { return sums[side]; }, block.row_factor(place));
             }
             for (int i = 0; i < at_once; ++i)
               b.when(first + i * down < end, [&] { outputs.store(first + i * down, results[i]); });
           });
  };
  const Value channels = min(block.op.weights.n - part.first_channel, part.channels);
  b.loop(b.thread_index() % across * (lanes * sides), channels, {.step = across * lanes * sides},
         [&](Value channel) {
           const Value column = (part.first_channel + channel) / sides;
           if (lanes == 1) return write_columns(channel, column, true);
           b.when(
               are_whole(block, column, lanes), [&] { write_columns(channel, column, true); },
               [&] { write_columns(channel, column, false); });
         });
}

GemmStage finishing_stage(const Gemv& op, const GemmShape& shape, const Target& target) {
  const int threads = std::min(128, target.gpu().max_threads_per_block);
  const int channels = threads * lanes_of(op) * channels_per_output(op);
  const std::int64_t across = ceil_div(op.weights.n, channels);
  // More rows to a thread would keep more loads in flight, which many splits do already.
  const int rows = std::clamp(8 / shape.splits, 1, 4);
  const auto write = [=](const GemmBlock& block) {
    block.b.start_dependents();
    block.rows.await();
    const Array sums = block.parameters.array(block.shape.partial_sums().name);
    const Value first = block.index % across * channels;
    write_y(block, threads, {block.index / across * rows, rows, first, channels},
            [&](Value place, Value channel, int lanes) {
              Value total = sums.load(block.sum_index(0, place, first + channel), lanes);
              for (int split = 1; split < block.shape.splits; ++split)
                total = total + sums.load(block.sum_index(split, place, first + channel), lanes);
              return total;
            });
  };
  return {.name = "finishing",
          .schedule = fmt::format("rows={} splits={} pitch={} threads={}", shape.rows, shape.splits,
                                  shape.blocks() * shape.channels(), threads),
          .threads = threads,
          .blocks = across * ceil_div(shape.rows, rows),
          .reads = {shape.partial_sums()},
          .write = write};
}

}  // namespace kiln::ops
