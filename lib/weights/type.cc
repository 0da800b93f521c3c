#include "lib/weights/type.h"

#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/support/math.h"

namespace kiln {

std::int64_t WeightType::groups() const { return format.group > 0 ? ceil_div(k, format.group) : 1; }

std::int64_t WeightType::row_bytes() const { return ceil_div(k * format.bits, 8); }

std::int64_t WeightType::bytes() const {
  const auto scale_bytes = static_cast<std::int64_t>(size_of(format.scale_dtype));
  return n * (row_bytes() + groups() * (scale_bytes + (format.zero_point ? 1 : 0)));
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
}

}  // namespace kiln
