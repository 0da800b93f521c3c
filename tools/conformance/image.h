#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kiln/dtype.h"

#include "tools/conformance/conformance.h"
#include "tools/conformance/matrix.h"

namespace kiln::conformance {

/// The host's copy of a buffer that holds one tensor. All bytes before, between and after its rows
/// are guards. They are NaN in f32, f16 and bf16, so a stray read shows as well as a stray write.
class Image {
 public:
  static Image input(const Matrix& matrix, DType dtype, Layout layout);
  /// Room for `size` bytes of packed weights, as its only row.
  static Image packed_weights(std::size_t size, Layout layout);
  /// Its elements are poisoned with the same NaN as its guards.
  static Image output(std::int64_t rows, std::int64_t cols, DType dtype, Layout layout);

  std::int64_t rows() const { return rows_; }
  std::int64_t cols() const { return cols_; }
  DType dtype() const { return dtype_; }
  /// Bytes before the first element.
  std::size_t offset() const { return offset_; }
  /// As a launch takes it: in elements, and 0 for dense rows.
  std::int64_t stride() const { return stride_ == cols_ ? 0 : stride_; }

  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  std::span<std::byte> row(std::int64_t index);
  std::span<const std::byte> row(std::int64_t index) const;

  Matrix values() const;
  /// The same elements with rows and columns exchanged, between new guards.
  Image transposed() const;
  /// Whether an element still holds its poison. One of a single byte may do so by chance.
  bool unwritten(std::int64_t row, std::int64_t col) const;
  /// The first guard byte that has changed, counted from the first element.
  std::optional<std::int64_t> broken_guard() const;

 private:
  Image(std::int64_t rows, std::int64_t cols, DType dtype, Layout layout, std::uint16_t fill);

  std::size_t position(std::int64_t row, std::int64_t col) const;
  std::byte fill_at(std::size_t position) const;
  /// The first byte in `[begin, end)` that no longer holds the fill.
  std::optional<std::size_t> first_change(std::size_t begin, std::size_t end) const;

  std::int64_t rows_;
  std::int64_t cols_;
  DType dtype_;
  std::uint16_t fill_;
  std::size_t offset_;
  std::int64_t stride_;
  std::vector<std::byte> bytes_;
};

}  // namespace kiln::conformance
