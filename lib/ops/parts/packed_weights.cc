#include "lib/ops/parts/packed_weights.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr std::array kScalingPlanes = {Plane::Scales, Plane::Zeros, Plane::Offsets,
                                       Plane::SuperScales, Plane::SuperOffsets};

// Scales of a byte are decoded as codes of these formats are.
constexpr WeightFormat kNibbles{.bits = 4, .zero = 0};
constexpr WeightFormat kBiasedBytes{.bits = 8};
constexpr WeightFormat kE4m3Bytes{.bits = 8, .encoding = Encoding::F8E4M3};

// The scale or the offset of a group, without those of its super-group.
Value own_value(const Scaling& scaling, Plane::Id plane) {
  const WeightFormat& format = *scaling.format;
  const DType dtype = plane == Plane::Scales ? format.scale_dtype : *format.offset_dtype;
  const Value stored = *scaling.stored[dtype == DType::U8 ? Plane::Scales : plane];
  if (is_float(stored.type.scalar)) return convert(stored, Scalar::F32);
  const Value byte = convert(stored, Scalar::U32);
  if (dtype == DType::F8E4M3) return Decoder{kE4m3Bytes, {}}.single(byte, 0);
  // The smallest power is a subnormal.
  if (dtype == DType::F8E8M0) return reinterpret(max(byte << 23, 1 << 22), Scalar::F32);
  if (dtype == DType::I8) return convert(reinterpret(byte << 24, Scalar::I32) >> 24, Scalar::F32);
  return convert(reinterpret(plane == Plane::Scales ? byte & 15 : byte >> 4, Scalar::I32),
                 Scalar::F32);
}

Value times_super(Value own, const std::optional<Value>& super) {
  return super ? own * convert(*super, Scalar::F32) : own;
}

}  // namespace

std::optional<Value> Scaling::scale() const {
  if (!stored[Plane::Scales]) return std::nullopt;
  return times_super(own_value(*this, Plane::Scales), stored[Plane::SuperScales]);
}

Value Scaling::offset() const {
  return times_super(own_value(*this, Plane::Offsets), stored[Plane::SuperOffsets]);
}

Value Scaling::small_pair(Plane::Id plane, int channel, Scalar scalar) const {
  const DType dtype = format->scale_dtype;
  const Value bytes = *stored[dtype == DType::U8 ? Plane::Scales : plane];
  const Value both = convert(bitcast(bytes, Scalar::U16), Scalar::U32) * kBothHalves;
  if (dtype == DType::F8E4M3) return Decoder{kE4m3Bytes, {}}.pair(both, channel, scalar);
  if (dtype == DType::I8) return Decoder{kBiasedBytes, {}}.pair(both ^ 0x80808080, channel, scalar);
  return Decoder{kNibbles, {}}.pair(both, 2 * channel + (plane == Plane::Scales ? 0 : 1), scalar);
}

PackedWeights::PackedWeights(const Parameters& parameters, const WeightLayout& layout)
    : layout_(layout) {
  for (int id = 0; id < Plane::kCount; ++id) {
    const PackedPlane& plane = planes_[id];
    if (plane.bytes == 0 || !parameters.has_array(plane.name)) continue;
    views_[id].array = parameters.array(plane.name);
    if (layout.type.experts == 1) continue;
    const std::int64_t elements = plane.bytes / layout.type.experts / Type(plane.element).bytes();
    views_[id].start = convert(parameters.scalar("expert"), Scalar::I64) * elements;
  }
}

Value PackedWeights::group_of(Value step, const Operand& run) const {
  if (layout_.groups() == 1) return step.builder->constant(Scalar::I32, 0);
  const int length = layout_.run();
  return (step * (layout_.step / length) + run) / (layout_.type.format.group / length);
}

Scaling PackedWeights::load_scaling(Value tile, const Operand& group, const Operand& channel,
                                    int channels, bool with_super_group) const {
  Scaling scaling{&layout_.type.format};
  for (const Plane::Id id : kScalingPlanes) {
    if (planes_[id].bytes == 0 || (id >= Plane::SuperScales && !with_super_group)) continue;
    const int lanes = std::min(channels, planes_[id].width);
    const Value loaded = views_[id].load_streaming(index_in(id, tile, group, channel), lanes);
    scaling.stored[id] = concat(std::vector(channels / lanes, loaded));
  }
  return scaling;
}

void PackedWeights::prefetch_scaling(Value tile, Value group, Value channel) const {
  for (const Plane::Id id : kScalingPlanes) {
    if (planes_[id].bytes > 0) views_[id].prefetch(index_in(id, tile, group, channel));
  }
}

Value PackedWeights::index_in(Plane::Id plane, Value tile, const Operand& group,
                              const Operand& channel) const {
  const WeightFormat& format = layout_.type.format;
  const auto as_value = [&](const Operand& index) {
    return tile.builder->constant(Scalar::I32, index);
  };
  const int width = planes_[plane].width;
  const Operand entry =
      plane >= Plane::SuperScales ? as_value(group) / (format.super_group / format.group) : group;
  const Operand lane = width < layout_.tile_channels ? as_value(channel) % width : channel;
  return (tile * planes_[plane].entries + entry) * width + lane;
}

Value code_word(const WeightLayout& layout, int index, const std::function<Value(int)>& stored) {
  const int bits = layout.type.format.bits;
  const int width = field_bits(layout.type.format);
  const int first = index / width * bits;
  if (index % width < bits) return stored(first + index % width);
  Value word;
  for (const Scrap& scrap : layout.scraps_of(index % width)) {
    const Value home = stored(first + scrap.word);
    const int shift = scrap.from - scrap.to;
    const Value moved = shift >= 0 ? home >> shift : home << -shift;
    const std::uint32_t below = ~0U / ((1U << width) - 1) * ((1U << scrap.to) - 1);
    word = scrap.to == 0 ? moved : bit_select(word, moved, below);
  }
  return word;
}

Value factor_of(Value codes, const Scaling& scaling) {
  if (!scaling.has_offsets()) return codes;
  const Value scale = *scaling.scale();
  return fma(codes, scale, scaling.offset());
}

Value add_scaled(Value sum, const Scaling& scaling, Value total) {
  const std::optional<Value> scale = scaling.has_offsets() ? std::nullopt : scaling.scale();
  return scale ? fma(sum, *scale, total) : total + sum;
}

}  // namespace kiln::ops
