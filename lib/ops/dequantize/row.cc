#include "lib/ops/dequantize/row.h"

#include <algorithm>

#include <fmt/core.h>

#include "lib/ops/gemv/shape.h"
#include "lib/ops/parts/access_sizes.h"
#include "lib/ops/parts/packed_weights.h"
#include "lib/weights/codes/code.h"

namespace kiln::ops {
namespace {

using namespace ir;

// The word at a place that `locate` gives, in the step that starts at `start`.
Value load_word(const PlaneView& codes, const WeightLayout& layout, Value start, Value place) {
  if (!layout.has_packets()) return codes.load(start + place);
  const int width = field_bits(layout.type.format);
  const Value own = place / layout.holders();
  const Value first = own / width * layout.type.format.bits;
  const auto stored = [&](int word) {
    return codes.load(start + layout.stored_word(place % layout.holders(), first + word));
  };
  Value word = code_word(layout, 0, stored);
  for (int i = 1; i < width; ++i)
    word = select(equal(own % width, i), code_word(layout, i, stored), word);
  return word;
}

// `lanes` weights of one packed channel from `k` on, which is a multiple of `lanes`.
Value load_weights(const PackedWeights& packed, const WeightLayout& layout, Value channel, Value k,
                   int lanes) {
  const WeightFormat& format = layout.type.format;
  const Value tile = convert(channel / layout.tile_channels, Scalar::I64);
  const Value step = k / layout.step;
  const Scaling scaling =
      packed.load_scaling(tile, packed.group_of(step, k % layout.step / layout.run()),
                          channel % layout.tile_channels, 1);
  const Decoder decoder{format, scaling.zeros()};
  const CodePlace<Value> first = layout.locate(channel % layout.tile_channels, k % layout.step);
  const Value shift = convert(first.field * field_bits(format), Scalar::U32);

  std::vector<Value> weights;
  for (int i = 0; i < lanes; ++i) {
    const CodePlace<int> place = layout.locate(0, i);
    const Value word =
        load_word(packed.codes(), layout, layout.first_word(tile, layout.place_step(step)),
                  first.word + place.word);
    Value weight = factor_of(decoder.single(word >> shift, place.field), scaling);
    if (!scaling.has_offsets() && scaling.scale()) weight = weight * *scaling.scale();
    weights.push_back(format.factor_channels ? weight * packed.factors().load(channel) : weight);
  }
  return concat(weights);
}

}  // namespace

RowWriter::RowWriter(const WeightLayout& packing, DType dtype, const Target& target)
    : layout(packing),
      threads(target.is_gpu() ? std::min(128, target.gpu().max_threads_per_block) : 1),
      lanes(vector_lanes(dtype)) {}

std::string RowWriter::schedule() const {
  return fmt::format("tile={} step={} band={} lanes={} threads={}", layout.tile_channels,
                     layout.step, layout.band, lanes, threads);
}

void RowWriter::write(const Parameters& parameters, Value channel, const Array& to,
                      Value start) const {
  Builder& b = *channel.builder;
  const WeightType& type = layout.type;
  const PackedWeights packed(parameters, layout);
  b.loop(b.thread_index() * lanes, type.k, {.step = threads * lanes}, [&](Value k) {
    const Value weights = convert(load_weights(packed, layout, channel, k, lanes), to.element);
    const auto store_each = [&] {
      for (int i = 0; i < lanes; ++i) {
        b.when(k + i < type.k, [&] {
          to.store(start + (type.format.ordered ? packed.order().load(k + i) : k + i), weights[i]);
        });
      }
    };
    if (type.format.ordered) return store_each();
    b.when(
        to.is_aligned(start, weights.type.bytes()) & (k + (lanes - 1) < type.k),
        [&] { to.store(start + k, weights); }, store_each);
  });
}

std::vector<Strategy> row_strategies(const Gemv& gemv, DType dtype, const Target& target,
                                     const std::function<Program(const RowWriter&)>& program) {
  std::vector<Strategy> strategies;
  for (const GemvFamily& family : gemv_families(gemv, target)) {
    strategies.push_back({family.family, family.why_not, [=, &target, layout = family.layout] {
                            return Plan{{untuned(program({layout, dtype, target}))}, {layout}};
                          }});
  }
  return strategies;
}

}  // namespace kiln::ops
