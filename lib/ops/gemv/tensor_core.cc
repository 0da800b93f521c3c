// Weights are the 16-row operand of the matrix instruction and rows of x its 8 columns, so up to
// eight rows cost the same as one. A team is a warp. Its weights go from memory straight to
// registers, already in the order of the instruction's fragments:
//
//                  step 0   step 1   step 2   step 3   step 4  ...
//     16 channels  warp 0   warp 1   warp 2   warp 0   warp 1  ...   -> sums in shared memory
//
// There are no atomics and no workspace, and the order of summation is fixed.

#include "lib/ops/gemv/epilogue.h"
#include "lib/ops/gemv/kernels.h"
#include "lib/ops/gemv/team.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kColumns = 8;  // Rows of x in one instruction.
constexpr int kDepth = 16;   // Its extent along K.

// The A operand of the instruction that starts at `k` within a step.
Value weight_fragment(const TileWeights& weights, const WeightLayout& layout, int k, Scalar dtype) {
  const int pairs_per_word = layout.codes_per_word() / 2;
  std::vector<Value> pairs;
  for (int pair = k / 4; pair < k / 4 + 4; ++pair) {
    const Decoder decoder = weights.decoder(layout.type.format, k / layout.run(), pair % 2);
    const Value word = weights.word(pair / pairs_per_word);
    pairs.push_back(bitcast(decoder.pair(word, pair % pairs_per_word, dtype), Scalar::U32));
  }
  return bitcast(concat(pairs), {dtype, 8});
}

// The B operand of instruction `index` of those that `x` was loaded for.
Value x_fragment(Value x, int index) {
  return bitcast(slice(bitcast(x, storage_of(x.type)), 2 * index, 2), {x.type.scalar, 4});
}

}  // namespace

Kernel tensor_core_gemv(const Gemv& op, const GemvSchedule& schedule) {
  Builder b({.name = kGemvEntry,
             .threads = schedule.threads(),
             .resident_blocks = schedule.resident_blocks});
  const GemvBlock block(b, op, schedule);
  const Team team(block, 2, 4);
  const Epilogue epilogue(block);
  const Prologue prologue(block);
  const WeightLayout& layout = schedule.layout;
  const Value quad = team.lane() % 4;
  const int span = layout.fragment_span();

  // Lanes 0 and 1 of a sum are the thread's first channel in two rows, lanes 2 and 3 its second.
  const int batches = schedule.rows / kColumns;
  const std::vector<Var> totals = block.accumulators("total", schedule.tiles * batches, 4);
  std::vector<Prologue::Row> x_rows(batches);
  for (int batch = 0; batch < batches; ++batch) {
    x_rows[batch] = prologue.row(batch * kColumns + team.lane() / 4);
  }

  // The B operands of a step: [k / 16][batch].
  const auto gather_x = [&](const LoadX& load_x) {
    std::vector<Value> fragments(layout.step / kDepth * batches);
    for (int k = 0; k < layout.step; k += 4 * span) {
      for (int batch = 0; batch < batches; ++batch) {
        const Value x = load_x(x_rows[batch], k + quad * span, span);
        for (int i = 0; i < span / 4; ++i) {
          fragments[(k / kDepth + i) * batches + batch] = x_fragment(x, i);
        }
      }
    }
    return fragments;
  };
  const auto multiply = [&](int tile, const TileWeights& weights, std::span<const Value> x) {
    for (int run = 0; run < layout.step / layout.run(); ++run) {
      // Adds `factors` times the products of the run's x with the A operands that `operand` gives.
      const auto accumulate = [&](Value factors, const auto& operand) {
        std::vector<Value> sums(batches, b.constant({Scalar::F32, 4}, 0));
        for (int k = run * layout.run(); k < (run + 1) * layout.run(); k += kDepth) {
          const Value a = operand(k);
          for (int batch = 0; batch < batches; ++batch) {
            sums[batch] = matrix_multiply(a, x[k / kDepth * batches + batch], sums[batch]);
          }
        }
        const Value f = convert(factors, Scalar::F32);
        for (int batch = 0; batch < batches; ++batch) {
          const Var& total = totals[tile * batches + batch];
          total.set(fma(sums[batch], concat(std::vector{f[0], f[0], f[1], f[1]}), total.get()));
        }
      };
      const Scaling& scaling = weights.runs[run];
      const Scalar dtype = block.x.element;
      accumulate(scaling.scales, [&](int k) { return weight_fragment(weights, layout, k, dtype); });
      if (scaling.offsets)
        accumulate(*scaling.offsets, [&](int) { return b.constant({dtype, 8}, 1); });
    }
  };
  team.walk(prologue, {gather_x, multiply});

  for (int i = 0; i < std::ssize(totals); ++i) {
    const Value total = totals[i].get();
    for (int row = 0; row < 2; ++row) {
      epilogue.put_sums(team.split(), i % batches * kColumns + quad * 2 + row,
                        i / batches * layout.tile_channels + team.channel(),
                        concat(std::vector{total[row], total[2 + row]}));
    }
  }
  epilogue.finish(prologue);
  return std::move(b).finish();
}

}  // namespace kiln::ops
