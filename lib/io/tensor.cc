#include "lib/io/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "lib/support/error.h"
#include "lib/support/floats.h"

namespace kiln::io {
namespace {

// Transposes a matrix whose elements are runs of `size` bytes, in tiles that stay in the cache.
void transpose(const std::byte* source, std::size_t rows, std::size_t cols, std::size_t size,
               std::byte* destination) {
  constexpr std::size_t kTile = 32;
  for (std::size_t first = 0; first < rows; first += kTile) {
    const std::size_t last = std::min(first + kTile, rows);
    for (std::size_t col = 0; col < cols; ++col) {
      for (std::size_t row = first; row < last; ++row) {
        std::memcpy(destination + (col * rows + row) * size, source + (row * cols + col) * size,
                    size);
      }
    }
  }
}

}  // namespace

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::size_t byte_count(const Shape& shape, std::size_t element_size) {
  require(shape.size() <= kMaxRank, "a shape has {} axes, but may have at most {}", shape.size(),
          kMaxRank);
  // Leaving out the zeros makes every product of some of the extents safe, too.
  auto bytes = static_cast<std::int64_t>(element_size);
  for (const std::int64_t extent : shape) {
    if (extent == 0) continue;
    if (extent < 0 || extent > std::numeric_limits<std::int64_t>::max() / bytes) {
      fail(ErrorCode::InvalidArgument, "the shape {} is negative or too large for any tensor",
           format_shape(shape));
    }
    bytes *= extent;
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : static_cast<std::size_t>(bytes);
}

Tensor::Tensor(DType dtype, Shape shape, std::vector<std::byte> bytes)
    : Tensor(dtype, std::move(shape), std::make_shared<std::vector<std::byte>>(std::move(bytes))) {}

Tensor::Tensor(DType dtype, Shape shape, const std::shared_ptr<std::vector<std::byte>>& bytes)
    : Tensor(dtype, std::move(shape), *bytes, bytes) {}

Tensor::Tensor(DType dtype, Shape shape, std::span<const std::byte> bytes,
               std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {
  ensure(bytes.size() == byte_count(shape_, size_of(dtype)), "{} bytes are no {} tensor of {}",
         bytes.size(), to_string(dtype), format_shape(shape_));
}

Tensor Tensor::from_floats(DType dtype, Shape shape, std::span<const float> values) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  store_floats(values, dtype, bytes.data());
  return {dtype, std::move(shape), std::move(bytes)};
}

std::vector<float> Tensor::to_floats() const {
  std::vector<float> values(element_count());
  load_floats(bytes_.data(), dtype_, values);
  return values;
}

Tensor Tensor::to(DType dtype) const {
  return dtype == dtype_ ? *this : from_floats(dtype, shape_, to_floats());
}

// Each step moves the first axis to its final place, before the axes that are already there.
Tensor Tensor::transposed() const {
  const Shape reversed(shape_.rbegin(), shape_.rend());
  Tensor result(dtype_, reversed, bytes_, owner_);
  if (bytes_.empty()) return result;
  std::size_t placed = size_of(dtype_);
  for (const std::int64_t extent : shape_) {
    const auto rows = static_cast<std::size_t>(extent);
    const std::size_t cols = bytes_.size() / placed / rows;
    if (rows > 1 && cols > 1) {
      std::vector<std::byte> moved(bytes_.size());
      transpose(result.bytes_.data(), rows, cols, placed, moved.data());
      result = Tensor(dtype_, reversed, std::move(moved));
    }
    placed *= rows;
  }
  return result;
}

Tensor narrow_doubles(Shape shape, std::span<const std::byte> doubles) {
  const std::size_t count = doubles.size() / sizeof(double);
  std::vector<std::byte> floats(count * sizeof(float));
  for (std::size_t i = 0; i < count; ++i) {
    double wide = 0;
    std::memcpy(&wide, &doubles[i * sizeof wide], sizeof wide);
    const auto narrow = static_cast<float>(wide);
    require(std::isfinite(narrow) || !std::isfinite(wide),
            "element {} is {}, but float64 is read as f32, which cannot hold it", i, wide);
    std::memcpy(&floats[i * sizeof narrow], &narrow, sizeof narrow);
  }
  return {DType::F32, std::move(shape), std::move(floats)};
}

}  // namespace kiln::io
