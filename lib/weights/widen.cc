// The larger forms in which version 1 of Kiln's files and bundles holds some GGUF types.

#include <algorithm>
#include <array>

#include "lib/support/floats.h"
#include "lib/weights/bits.h"
#include "lib/weights/codes/code.h"
#include "lib/weights/planes.h"
#include "lib/weights/type.h"

namespace kiln {
namespace {

constexpr std::array<float, 16> kTwiceE2m1 = {0, 1,  2,  3,  4,  6,  8,  12,
                                              0, -1, -2, -3, -4, -6, -8, -12};

// A shard may have smaller groups than the whole.
bool is_part_of(WeightFormat part, std::string_view name) {
  const WeightFormat whole = WeightFormat::named(name);
  if (part.group == kPerChannel || whole.group % part.group != 0) return false;
  part.group = whole.group;
  if (part.super_group != 0) part.super_group = whole.super_group;
  return part == whole;
}

void widen_codes(const Weights& weights, int bits, std::span<std::byte> codes) {
  const WeightType& type = weights.type();
  if (bits == type.format.bits) {
    std::ranges::copy(std::as_bytes(weights.codes()), codes.begin());
    return;
  }
  const int shift = 128 - fixed_zero(type.format);
  for (std::int64_t n = 0; n < type.n; ++n) {
    const std::span<std::byte> row = codes.subspan(n * type.k, type.k);
    spread_bits(&weights.codes()[n * type.row_bytes()], type.k, type.format.bits, 8, row.data());
    for (std::byte& code : row) code = static_cast<std::byte>(std::to_integer<int>(code) + shift);
  }
}

}  // namespace

bool is_in_version_1(const WeightType& type) {
  const WeightFormat& format = type.format;
  return type.experts == 1 && (format.bits == 4 || format.bits == 8) &&
         format.encoding <= Encoding::Table && is_float(format.scale_dtype) && !format.zero &&
         format.scale_channels == 1 && !format.factor_channels;
}

std::optional<WeightType> widened(const WeightType& type) {
  const WeightFormat& format = type.format;
  const auto matches = [&](std::string_view name) { return is_part_of(format, name); };
  if (type.experts > 1) return std::nullopt;
  WeightFormat wide{.bits = format.bits > 4 ? 8 : 4, .group = format.group};
  if (matches("mxfp4")) {
    wide.scale_dtype = DType::BF16;
    wide.encoding = Encoding::Table;
    wide.table = kTwiceE2m1;
  } else if (std::ranges::any_of(std::array{"q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"},
                                 matches)) {
    // The zero points are all 0. Moving the usual zero of 8 into an offset would round it.
    wide.zero_point = wide.bits == 4;
    wide.scale_dtype = format.super_group != 0 ? DType::F32 : DType::F16;
    if (format.offset_dtype) wide.offset_dtype = wide.scale_dtype;
  } else {
    return std::nullopt;
  }
  return WeightType{type.n, type.k, wide};
}

Weights widen(const Weights& weights) {
  const WeightType type = widened(weights.type()).value();
  return make_weights(type, [&](const Plane& plane, std::span<std::byte> bytes) {
    if (plane.id == Plane::Codes) return widen_codes(weights, plane.bits, bytes);
    for (std::int64_t n = 0; n < type.n && plane.id != Plane::Zeros; ++n) {
      GroupValues values(weights, 0, n);
      if (type.format.encoding == Encoding::Table) {
        for (float& scale : values.scales) scale /= 2;
      }
      store_floats(plane.id == Plane::Scales ? values.scales : values.offsets, plane.dtype,
                   &bytes[n * plane.row_bytes(type)]);
    }
  });
}

}  // namespace kiln
