#include "lib/weights/planes.h"

#include <algorithm>

#include "lib/support/floats.h"
#include "lib/support/inside.h"
#include "lib/support/large_vector.h"
#include "lib/support/math.h"
#include "lib/weights/codes/code.h"

namespace kiln {

std::array<Plane, Plane::kCount> planes_of(const WeightType& type) {
  const WeightFormat& format = type.format;
  const std::optional<DType> dense = code_of(format).dense;
  const std::int64_t row = std::max<std::int64_t>(type.k, 1);
  const std::int64_t group = format.group > 0 ? format.group : row;
  const std::int64_t super_group = format.super_group > 0 ? format.super_group : row;
  const bool offsets = format.offset_dtype.has_value();
  const auto plane = [](Plane::Id id, std::string_view name, bool present, DType dtype,
                        std::int64_t inputs, std::int64_t channels = 1) {
    return Plane{id, name, present, dtype, 8 * static_cast<int>(size_of(dtype)), channels, inputs};
  };
  return {
      {{Plane::Codes, "codes", true, dense.value_or(DType::U8), format.bits, 1, 1},
       plane(Plane::Scales, "scales", !dense, format.scale_dtype, group, format.scale_channels),
       plane(Plane::Zeros, "zeros", format.zero_point, DType::U8, group),
       plane(Plane::Offsets, "offsets", offsets && format.scale_dtype != DType::U8,
             format.offset_dtype.value_or(DType::F32), group),
       plane(Plane::Order, "order", format.ordered, DType::I32, 1, kAllChannels),
       plane(Plane::SuperScales, "super_scales", format.super_group > 0, DType::F16, super_group),
       plane(Plane::SuperOffsets, "super_offsets", format.super_group > 0 && offsets, DType::F16,
             super_group),
       plane(Plane::Factors, "factors", format.factor_channels.has_value(), DType::F32, row,
             format.factor_channels.value_or(kAllChannels)),
       plane(Plane::Peaks, "peaks", false, DType::F8E8M0, row)}};
}

std::int64_t Plane::rows(const WeightType& type) const { return row_of(type.n - 1) + 1; }

std::int64_t Plane::row_bytes(const WeightType& type) const {
  return ceil_div(ceil_div(type.k, inputs) * bits, 8);
}

std::int64_t Plane::bytes(const WeightType& type) const {
  return present ? type.experts * rows(type) * row_bytes(type) : 0;
}

std::vector<std::int64_t> Plane::shape(const WeightType& type) const {
  std::vector<std::int64_t> shape;
  if (type.experts > 1) shape.push_back(type.experts);
  if (id != Order) shape.push_back(rows(type));
  shape.push_back(row_bytes(type) / static_cast<std::int64_t>(size_of(dtype)));
  return shape;
}

Weights make_weights(const WeightType& type,
                     const std::function<void(const Plane&, std::span<std::byte>)>& fill) {
  WeightStorage storage{type};
  for (const Plane& plane : planes_of(type)) {
    if (!plane.present) continue;
    auto bytes = large_vector<std::byte>(plane.bytes(type));
    fill(plane, bytes);
    storage.planes[plane.id] = std::move(bytes);
  }
  return make_weights(std::move(storage));
}

std::span<const std::byte> bytes_of(const Weights& weights, const Plane& plane) {
  return Inside::storage(weights).planes[plane.id].bytes;
}

std::span<const std::byte> row_for(const Weights& weights, const Plane& plane, std::int64_t expert,
                                   std::int64_t channel) {
  const WeightType& type = weights.type();
  const std::int64_t size = plane.row_bytes(type);
  const std::int64_t row = expert * plane.rows(type) + plane.row_of(channel);
  return bytes_of(weights, plane).subspan(row * size, size);
}

// Adding an offset of -0 changes nothing, not even the sign of a zero.
GroupValues::GroupValues(const Weights& weights, std::int64_t expert, std::int64_t channel)
    : scales(weights.type().groups(), 1), offsets(scales.size(), -0.0F) {
  const WeightFormat& format = weights.type().format;
  const auto planes = planes_of(weights.type());
  const auto read = [&](std::vector<float>& values, Plane::Id id, Plane::Id super_id, int shift) {
    const std::byte* const row = row_for(weights, planes[id], expert, channel).data();
    if (format.super_group == 0) return load_floats(row, planes[id].dtype, values);
    const std::size_t ratio = format.super_group / format.group;
    std::vector<float> supers(ceil_div(weights.type().k, format.super_group));
    load_floats(row_for(weights, planes[super_id], expert, channel).data(), DType::F16, supers);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const int byte = std::to_integer<int>(row[i]);
      const int integer = format.scale_dtype == DType::U8 ? byte >> shift & 15 : (byte ^ 128) - 128;
      values[i] = supers[i / ratio] * static_cast<float>(integer);
    }
  };
  if (planes[Plane::Scales].present) read(scales, Plane::Scales, Plane::SuperScales, 0);
  const Plane::Id holder = planes[Plane::Offsets].present ? Plane::Offsets : Plane::Scales;
  if (format.offset_dtype) read(offsets, holder, Plane::SuperOffsets, 4);
}

}  // namespace kiln
