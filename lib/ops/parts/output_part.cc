#include "lib/ops/parts/output_part.h"

#include <algorithm>

#include "lib/ops/parts/access_sizes.h"
#include "lib/ops/parts/outputs.h"

namespace kiln::ops {
namespace {

using namespace ir;

// Loads adjacent channels, and deals them out to the inputs of the formula.
std::vector<Value> load_sides(const LoadSums& load, Value place, Value channel, int lanes,
                              int sides) {
  const int width = std::min(lanes * sides, std::max(lanes, kVectorBytes / 4));
  std::vector<std::vector<Value>> dealt(sides);
  for (int first = 0; first < lanes * sides; first += width) {
    const Value sums = load(place, channel + first, width);
    for (int i = 0; i < width; ++i) dealt[i % sides].push_back(sums[i]);
  }
  std::vector<Value> vectors(sides);
  std::ranges::transform(dealt, vectors.begin(), [](const auto& side) { return concat(side); });
  return vectors;
}

Value are_whole(const Product& product, Value first_column, int lanes) {
  const Value exist = first_column + (lanes - 1) < product.op.output_cols();
  if (product.family == Family::CpuVector) return exist;
  const int bytes = lanes * static_cast<int>(size_of(product.op.y_dtype()));
  const Value whole = product.rows.are_aligned("y", bytes) & exist;
  return product.op.residual ? whole & product.rows.are_aligned("residual", bytes) : whole;
}

}  // namespace

void write_y(const Product& product, const OutputPart& part, const LoadSums& load,
             const RowFactor& factor) {
  Builder& b = product.b;
  const bool on_cpu = product.family == Family::CpuVector;
  const int sides = channels_per_output(product.op);
  const int lanes = part.lanes;
  const int across = std::min(part.channels / (lanes * sides), part.threads);
  const int down = part.threads / across;
  const Value end = min(part.first_place + part.rows, product.rows.count());

  const auto write_columns = [&](Value channel, Value column, bool whole) {
    // All of these rows are computed before any is stored, so that their latencies overlap.
    const int most = product.op.activation ? 2 : 8;
    const int at_once = whole && !on_cpu ? std::clamp(part.rows / down, 1, most) : 1;
    const Outputs outputs(product, column, lanes, whole);
    b.loop(part.first_place + b.thread_index() / across, end, {.step = at_once * down},
           [&](Value first) {
             std::vector<Value> results(at_once);
             for (int i = 0; i < at_once; ++i) {
               const Value place = i == 0 ? first : min(first + i * down, end - 1);
               const std::vector<Value> sums = load_sides(load, place, channel, lanes, sides);
               results[i] =
                   outputs.compute(place, [&](int side) { return sums[side]; }, factor(place));
             }
             for (int i = 0; i < at_once; ++i)
               b.when(first + i * down < end, [&] { outputs.store(first + i * down, results[i]); });
           });
  };
  const Value channels = min(product.op.weights.n - part.first_channel, part.channels);
  b.loop(b.thread_index() % across * (lanes * sides), channels, {.step = across * lanes * sides},
         [&](Value channel) {
           const Value column = (part.first_channel + channel) / sides;
           if (lanes == 1 || (on_cpu && product.op.output_cols() % lanes == 0))
             return write_columns(channel, column, true);
           b.when(
               are_whole(product, column, lanes), [&] { write_columns(channel, column, true); },
               [&] { write_columns(channel, column, false); });
         });
}

}  // namespace kiln::ops
