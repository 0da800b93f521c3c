#include "lib/ops/parts/tile_reader.h"

namespace kiln::ops {
namespace {

using namespace ir;

template <typename Function>
void for_each_value(std::vector<TileWeights>& tiles, const Function& function) {
  for (TileWeights& tile : tiles) {
    for (Value& load : tile.loads) function(load);
    for (Scaling& run : tile.runs) {
      for (std::optional<Value>& value : run.stored) {
        if (value) function(*value);
      }
    }
  }
}

}  // namespace

Value TileWeights::word(const WeightLayout& layout, int index) const {
  const int words = layout.load_words;
  return code_word(layout, index,
                   [&](int stored) { return loads[stored / words][stored % words]; });
}

Scaling TileWeights::scaling(int run) const {
  Scaling whole = runs[run];
  for (const Plane::Id id : {Plane::SuperScales, Plane::SuperOffsets}) {
    if (!whole.stored[id]) whole.stored[id] = runs[0].stored[id];
  }
  return whole;
}

Decoder TileWeights::decoder(const WeightFormat& format, int run, int channel) const {
  const std::optional<Value>& zeros = runs[run].zeros();
  return {format, zeros ? std::optional((*zeros)[channel]) : std::nullopt};
}

HeldWeights::HeldWeights(Builder& builder, std::vector<TileWeights> first)
    : shape_(std::move(first)) {
  for_each_value(shape_, [&](Value value) { variables_.push_back(builder.variable("w", value)); });
}

void HeldWeights::set(std::vector<TileWeights> tiles) const {
  auto variable = variables_.begin();
  for_each_value(tiles, [&](Value value) { (variable++)->set(value); });
}

std::vector<TileWeights> HeldWeights::get() const {
  std::vector<TileWeights> tiles = shape_;
  auto variable = variables_.begin();
  for_each_value(tiles, [&](Value& value) { value = (variable++)->get(); });
  return tiles;
}

TileReader::TileReader(const Product& product)
    : weights_(product.weights),
      layout_(product.layout),
      lane_(product.b.thread_index() % layout_.holders()) {}

TileReader::Tile TileReader::open(Value index) const {
  if (layout_.groups() > 1) return {index};
  return {index, weights_.load_scaling(index, 0, channel_, channels_)};
}

TileWeights TileReader::fetch(const Tile& tile, const Step& step) const {
  const int words = layout_.load_words;
  TileWeights weights;
  for (int word = 0; word < layout_.step_words(); word += layout_.holders() * words) {
    weights.loads.push_back(weights_.codes().load_streaming(
        layout_.first_word(tile.index, step) + (lane_ * words + word), words));
  }
  // Threads that scale their own codes take the runs of a step in turn.
  const int turn = layout_.scales_codes() ? sharers_ : 1;
  const bool one_super_group = layout_.type.format.super_group % layout_.step == 0;
  for (int run = 0; run < layout_.step / layout_.run(); run += turn) {
    const Value group = weights_.group_of(step.index(), lane_ % turn + run);
    weights.runs.push_back(tile.whole_row
                               ? *tile.whole_row
                               : weights_.load_scaling(tile.index, group, channel_, channels_,
                                                       run == 0 || !one_super_group));
  }
  return weights;
}

std::vector<TileWeights> TileReader::fetch(std::span<const Tile> tiles, const Step& step) const {
  std::vector<TileWeights> all;
  for (const Tile& tile : tiles) all.push_back(fetch(tile, step));
  return all;
}

void TileReader::prefetch(std::span<const Tile> tiles, const Step& step) const {
  const Value word = lane_ * (layout_.step_words() / layout_.holders());
  const Value group = weights_.group_of(step.index(), lane_ % (layout_.step / layout_.run()));
  for (const Tile& tile : tiles) {
    weights_.codes().prefetch(layout_.first_word(tile.index, step) + word);
    if (!tile.whole_row) weights_.prefetch_scaling(tile.index, group, channel_);
  }
}

}  // namespace kiln::ops
