#include "kiln/weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/weights/type.h"

namespace kiln {
namespace {

void check_size(std::string_view name, std::int64_t size, std::int64_t n, std::int64_t row_bytes) {
  require(size == n * row_bytes, "{} has {} bytes, but must have {}: {} rows of {}", name, size,
          n * row_bytes, n, row_bytes);
}

std::vector<float> widen_scales(const WeightType& type, std::span<const std::byte> scales) {
  std::vector<float> values(type.n * type.groups());
  load_floats(scales.data(), type.format.scale_dtype, values);
  return values;
}

void check_scales(const WeightType& type, std::span<const std::byte> scales) {
  const std::int64_t groups = type.groups();
  const auto scale_bytes = static_cast<std::int64_t>(size_of(type.format.scale_dtype));
  check_size("scales", std::ssize(scales), type.n, groups * scale_bytes);
  const std::vector<float> values = widen_scales(type, scales);
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad == values.end()) return;
  const std::int64_t index = bad - values.begin();
  fail(ErrorCode::InvalidArgument, "scales[{}, {}] is {}, but must be finite", index / groups,
       index % groups, *bad);
}

void check_zeros(const WeightType& type, std::span<const std::uint8_t> zeros) {
  if (!type.format.zero_point) {
    require(zeros.empty(),
            "zeros has {} bytes, but the format has no zero points; set zero_point or pass none",
            zeros.size());
    return;
  }
  const std::int64_t groups = type.groups();
  check_size("zeros", std::ssize(zeros), type.n, groups);
  const int limit = 1 << type.format.bits;
  const auto bad = std::ranges::find_if(zeros, [&](int zero) { return zero >= limit; });
  if (bad == zeros.end()) return;
  const std::int64_t index = bad - zeros.begin();
  fail(ErrorCode::InvalidArgument, "zeros[{}, {}] is {}, but must be below {}", index / groups,
       index % groups, *bad, limit);
}

int code_at(const std::uint8_t* row, int bits, std::int64_t k) {
  return bits == 8 ? row[k] : (row[k / 2] >> (k % 2 * 4)) & 0xf;
}

}  // namespace

struct Weights::Storage {
  WeightType type;
  std::vector<std::uint8_t> codes;
  std::vector<std::byte> scales;
  std::vector<std::uint8_t> zeros;
};

Weights::Weights(const WeightType& type, std::vector<std::uint8_t> codes,
                 std::vector<std::byte> scales, std::vector<std::uint8_t> zeros) {
  validate(type);
  check_size("codes", std::ssize(codes), type.n, type.row_bytes());
  check_scales(type, scales);
  check_zeros(type, zeros);
  storage_ = std::make_shared<const Storage>(
      Storage{type, std::move(codes), std::move(scales), std::move(zeros)});
}

std::vector<float> Weights::dequantize() const {
  // The code nearest to a weight at the end of f32's range may stand for a value just past it.
  constexpr float kLargest = std::numeric_limits<float>::max();
  const WeightType& type = storage_->type;
  const int bits = type.format.bits;
  const std::int64_t group = type.format.group == kPerChannel ? type.k : type.format.group;
  const std::vector<float> scales = widen_scales(type, storage_->scales);

  std::vector<float> matrix(type.n * type.k);
  std::size_t index = 0;
  for (std::int64_t n = 0; n < type.n; ++n) {
    const std::uint8_t* const row = &storage_->codes[n * type.row_bytes()];
    for (std::int64_t first = 0; first < type.k; first += group, ++index) {
      const int zero = type.format.zero_point ? storage_->zeros[index] : 1 << (bits - 1);
      for (std::int64_t k = first; k < std::min(first + group, type.k); ++k) {
        const float value = scales[index] * static_cast<float>(code_at(row, bits, k) - zero);
        matrix[n * type.k + k] = std::clamp(value, -kLargest, kLargest);
      }
    }
  }
  return matrix;
}

const WeightType& Weights::type() const { return storage_->type; }

std::span<const std::uint8_t> Weights::codes() const { return storage_->codes; }

std::span<const std::byte> Weights::scales() const { return storage_->scales; }

std::span<const std::uint8_t> Weights::zeros() const { return storage_->zeros; }

}  // namespace kiln
