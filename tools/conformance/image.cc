#include "tools/conformance/image.h"

#include <algorithm>

#include "tools/conformance/encoding.h"

namespace kiln::conformance {
namespace {

constexpr std::size_t kGuardBytes = 4096;
constexpr std::size_t kVectorBytes = 16;

// Arithmetic can keep a NaN's payload. With a single fill, a kernel that ran off the end of a row
// could copy one guard onto another unseen.
constexpr std::uint16_t kInputFill = 0x7FEA;
constexpr std::uint16_t kOutputFill = 0xFFD5;

std::size_t offset_for(DType dtype, Layout layout) {
  if (layout == Layout::Dense) return kGuardBytes;
  return kGuardBytes + (layout == Layout::Strided ? kVectorBytes : size_of(dtype));
}

std::int64_t stride_for(std::int64_t cols, DType dtype, Layout layout) {
  if (layout == Layout::Dense) return cols;
  // An odd stride takes successive rows through every alignment.
  if (layout == Layout::Misaligned) return (cols + 2) | 1;
  const auto lanes = static_cast<std::int64_t>(kVectorBytes / size_of(dtype));
  return (cols / lanes + 2) * lanes;
}

}  // namespace

Image::Image(std::int64_t rows, std::int64_t cols, DType dtype, Layout layout, std::uint16_t fill)
    : rows_(rows),
      cols_(cols),
      dtype_(dtype),
      fill_(fill),
      offset_(offset_for(dtype, layout)),
      stride_(stride_for(cols, dtype, layout)),
      bytes_(position(rows, 0) + kGuardBytes) {
  for (std::size_t i = 0; i < bytes_.size(); ++i) bytes_[i] = fill_at(i);
}

Image Image::input(const Matrix& matrix, DType dtype, Layout layout) {
  Image image(matrix.rows, matrix.cols, dtype, layout, kInputFill);
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    std::ranges::copy(encode_all(matrix.slice(row, 1).values, dtype), image.row(row).begin());
  }
  return image;
}

Image Image::packed_weights(std::size_t size, Layout layout) {
  // They must be aligned to 16 bytes, which is all that the strided layout gives.
  const Layout allowed = layout == Layout::Misaligned ? Layout::Strided : layout;
  return {1, static_cast<std::int64_t>(size), DType::U8, allowed, kInputFill};
}

Image Image::output(std::int64_t rows, std::int64_t cols, DType dtype, Layout layout) {
  return {rows, cols, dtype, layout, kOutputFill};
}

std::span<std::byte> Image::row(std::int64_t index) {
  return bytes().subspan(position(index, 0), cols_ * size_of(dtype_));
}

std::span<const std::byte> Image::row(std::int64_t index) const {
  return bytes().subspan(position(index, 0), cols_ * size_of(dtype_));
}

Matrix Image::values() const {
  Matrix matrix = Matrix::zeros(rows_, cols_);
  for (std::int64_t index = 0; index < rows_; ++index) {
    std::ranges::copy(decode_all(row(index), dtype_), &matrix(index, 0));
  }
  return matrix;
}

Image Image::transposed() const {
  Image result(cols_, rows_, dtype_, Layout::Dense, fill_);
  for (std::int64_t i = 0; i < rows_; ++i) {
    for (std::int64_t j = 0; j < cols_; ++j) {
      std::copy_n(&bytes_[position(i, j)], size_of(dtype_), &result.bytes_[result.position(j, i)]);
    }
  }
  return result;
}

bool Image::unwritten(std::int64_t row, std::int64_t col) const {
  return !first_change(position(row, col), position(row, col + 1));
}

std::optional<std::int64_t> Image::broken_guard() const {
  // There is a guard before each row, and one after the last.
  for (std::int64_t row = 0; row <= rows_; ++row) {
    const std::size_t begin = row == 0 ? 0 : position(row - 1, cols_);
    const std::size_t end = row == rows_ ? bytes_.size() : position(row, 0);
    if (const auto changed = first_change(begin, end)) {
      return static_cast<std::int64_t>(*changed) - static_cast<std::int64_t>(offset_);
    }
  }
  return std::nullopt;
}

std::size_t Image::position(std::int64_t row, std::int64_t col) const {
  return offset_ + (row * stride_ + col) * size_of(dtype_);
}

std::byte Image::fill_at(std::size_t position) const {
  return static_cast<std::byte>(position % 2 == 0 ? fill_ & 0xFF : fill_ >> 8);
}

std::optional<std::size_t> Image::first_change(std::size_t begin, std::size_t end) const {
  for (std::size_t i = begin; i < end; ++i) {
    if (bytes_[i] != fill_at(i)) return i;
  }
  return std::nullopt;
}

}  // namespace kiln::conformance
