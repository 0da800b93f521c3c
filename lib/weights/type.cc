#include "lib/weights/type.h"

#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/support/math.h"

namespace kiln {
namespace {

void validate_encoding(const WeightFormat& format) {
  if (format.encoding == Encoding::Linear) return;
  require(format.encoding == Encoding::F8E4M3, "{} is not an Encoding",
          static_cast<int>(format.encoding));
  require(format.bits == 8, "bits is {}, but must be 8 for f8e4m3 codes", format.bits);
  require(!format.zero_point, "the format has zero points, but f8e4m3 codes take none");
  require(!format.offset_dtype, "the format has offsets, but f8e4m3 codes take none");
}

}  // namespace

std::int64_t WeightType::groups() const { return format.group > 0 ? ceil_div(k, format.group) : 1; }

std::int64_t WeightType::row_bytes() const { return ceil_div(k * format.bits, 8); }

std::int64_t WeightType::bytes() const {
  const auto group_bytes =
      static_cast<std::int64_t>(size_of(format.scale_dtype) + (format.zero_point ? 1 : 0) +
                                (format.offset_dtype ? size_of(*format.offset_dtype) : 0));
  const std::int64_t order_bytes = format.ordered ? k * std::int64_t{sizeof(std::int32_t)} : 0;
  return n * (row_bytes() + groups() * group_bytes) + order_bytes;
}

void validate(const WeightType& type) {
  const WeightFormat& format = type.format;
  require(type.n >= 1 && type.n <= kMaxExtent && type.k >= 1 && type.k <= kMaxExtent,
          "the weights are {} x {}, but N and K must be between 1 and {}", type.n, type.k,
          kMaxExtent);
  require(format.bits == 4 || format.bits == 8, "bits is {}, but must be 4 or 8", format.bits);
  require(format.group >= 0 && format.group <= kMaxExtent && format.group % 16 == 0,
          "the group size is {}, but must be a multiple of 16 up to {}, or per channel",
          format.group, kMaxExtent);
  require(is_float(format.scale_dtype), "the scale dtype is {}, but must be f32, f16 or bf16",
          to_string(format.scale_dtype));
  if (format.offset_dtype) {
    require(is_float(*format.offset_dtype), "the offset dtype is {}, but must be f32, f16 or bf16",
            to_string(*format.offset_dtype));
  }
  validate_encoding(format);
}

}  // namespace kiln
