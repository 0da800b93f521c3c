#include "lib/ops/gemm/tensor_core/operands.h"

#include <array>

namespace kiln::ops {
namespace {

using namespace ir;

// Whether `half` has all the precision of the scales. It may still lack their range.
bool holds_scales(Scalar half, const WeightFormat& format) {
  if (format.super_group != 0 || format.scale_dtype == DType::F32) return false;
  return format.scale_dtype != DType::F16 || half == Scalar::F16;
}

}  // namespace

WeightOperands::WeightOperands(const Product& product, const TileReader::Tile& tile, Value channel)
    : layout_(product.layout),
      dtype_(scalar_of(product.op.dtype)),
      factors_(product.b.constant({Scalar::F32, 2}, 1)) {
  if (!layout_.has_peaks()) {
    factors_ = tile.whole_row->scale().value_or(factors_);
  } else if (dtype_ == Scalar::F16) {
    const Value peaks =
        product.weights.peaks().load(tile.index * layout_.tile_channels + channel, 2);
    const Value powers = convert(peaks, Scalar::U32) << 23;
    factors_ = reinterpret(powers, Scalar::F32);
    boosts_ = reinterpret((254U << 23) - powers, Scalar::F32);
  }
}

// A thread's pairs of a step are numbered along K, and alternate between its two channels.
Value WeightOperands::fragment(const TileWeights& weights, int k) const {
  const int run = layout_.scales_codes() ? k / 4 / layout_.fragment_span() : k / layout_.run();
  std::vector<Value> pairs;
  for (int i = k / 4; i < k / 4 + 4; ++i)
    pairs.push_back(bitcast(pair(weights, i, run), Scalar::U32));
  return bitcast(concat(pairs), {dtype_, 8});
}

Value WeightOperands::pair(const TileWeights& weights, int pair, int run) const {
  const int pairs_per_word = layout_.codes_per_word() / 2;
  const Value word = weights.word(layout_, pair / pairs_per_word);
  const int index = pair % pairs_per_word;
  const int channel = pair % 2;
  const Decoder decoder = weights.decoder(format_, run, channel);
  const Scaling scaling = weights.scaling(run);

  // An entry of a table, or a sum with an offset, would be rounded twice in 16 bits.
  if (is_looked_up(format_) || layout_.has_offsets()) {
    std::array<Value, 2> both;
    for (int i = 0; i < 2; ++i) {
      both[i] = decoder.single(word, layout_.field_of(index, i));
      if (!layout_.has_peaks()) continue;
      const Value scale = boosted(*scaling.scale(), channel);
      both[i] = layout_.has_offsets() ? fma(both[i], scale, boosted(scaling.offset(), channel))
                                      : both[i] * scale;
    }
    return round_pair(both[0], both[1], dtype_);
  }
  const Value codes = decoder.pair(word, index, dtype_);
  if (!layout_.has_peaks()) return codes;
  const Value scale = boosted(*scaling.scale(), channel);
  const Value leading = round_pair(scale, scale, dtype_);
  if (holds_scales(dtype_, format_)) return codes * leading;
  const Value rest = scale - convert(leading[0], Scalar::F32);
  return fma(codes, leading, codes * round_pair(rest, rest, dtype_));
}

Value WeightOperands::boosted(Value values, int channel) const {
  return boosts_ ? values[channel] * (*boosts_)[channel] : values[channel];
}

}  // namespace kiln::ops
