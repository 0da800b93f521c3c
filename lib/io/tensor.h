#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/dtype.h"

namespace kiln::io {

using Shape = std::vector<std::int64_t>;

/// As in NumPy.
inline constexpr std::size_t kMaxRank = 64;

/// Such as "[2, 3]".
std::string format_shape(const Shape& shape);

/// The bytes that a tensor takes. Throws for a negative extent, too many of them, or an overflow.
std::size_t byte_count(const Shape& shape, std::size_t element_size);

/// An immutable, dense, row-major tensor in host memory. Copies share their elements, which need
/// not be aligned.
class Tensor {
 public:
  Tensor(DType dtype, Shape shape, std::vector<std::byte> bytes);
  /// A view of `bytes`, which `owner` keeps alive; without one, the caller does.
  Tensor(DType dtype, Shape shape, std::span<const std::byte> bytes,
         std::shared_ptr<const void> owner);
  /// Rounds `values` to a floating-point `dtype`.
  static Tensor from_floats(DType dtype, Shape shape, std::span<const float> values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  std::size_t element_count() const { return bytes_.size() / size_of(dtype_); }

  /// The elements of a floating-point tensor.
  std::vector<float> to_floats() const;
  /// Converts between floating-point dtypes.
  Tensor to(DType dtype) const;
  /// Reverses the order of the axes.
  Tensor transposed() const;

 private:
  Tensor(DType dtype, Shape shape, const std::shared_ptr<std::vector<std::byte>>& bytes);

  DType dtype_;
  Shape shape_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

/// An f32 tensor from the bytes of doubles. Throws for a finite value that f32 cannot hold.
Tensor narrow_doubles(Shape shape, std::span<const std::byte> doubles);

}  // namespace kiln::io
