// Adds up the splits in order, and writes y.

#include <algorithm>

#include <fmt/core.h>

#include "lib/formula/evaluate.h"
#include "lib/ops/gemm/shape.h"
#include "lib/ops/parts/outputs.h"

namespace kiln::ops {

using namespace ir;

int gpu_output_lanes(const Gemv& op) {
  // The code of a formula is repeated for each.
  return op.activation && costly_operations(*op.activation) > 4 ? 1 : 4;
}

GemmStage finishing_stage(const Gemv& op, const GemmShape& shape, const Target& target) {
  const int threads = std::min(128, target.gpu().max_threads_per_block);
  const int channels = threads * gpu_output_lanes(op) * channels_per_output(op);
  const std::int64_t across = ceil_div(op.weights.n, channels);
  // More rows to a thread would keep more loads in flight, which many splits do already.
  const int rows = std::clamp(8 / shape.splits, 1, 4);
  const auto write = [=](const GemmBlock& block) {
    block.b.start_dependents();
    block.rows.await();
    const Array sums = block.parameters.array(block.shape.partial_sums().name);
    const Value first = block.index % across * channels;
    block.write_y(
        {block.index / across * rows, rows, first, channels, threads, gpu_output_lanes(block.op)},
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
