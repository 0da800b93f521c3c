#pragma once

#include <cstdint>
#include <vector>

namespace kiln::conformance {

/// A dense row-major matrix of float64.
struct Matrix {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::vector<double> values{};

  static Matrix zeros(std::int64_t rows, std::int64_t cols) {
    return {rows, cols, std::vector<double>(rows * cols)};
  }

  double& operator()(std::int64_t row, std::int64_t col) { return values[row * cols + col]; }
  double operator()(std::int64_t row, std::int64_t col) const { return values[row * cols + col]; }

  /// `count` rows, from `first` on.
  Matrix slice(std::int64_t first, std::int64_t count) const {
    const auto begin = values.begin() + first * cols;
    return {count, cols, std::vector<double>(begin, begin + count * cols)};
  }
};

}  // namespace kiln::conformance
