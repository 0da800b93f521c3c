// x times its scale where f16 cannot hold it, beside rows and columns where it can.

#include <cmath>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "kiln/kernel.h"

#include "lib/support/floats.h"
#include "test/support/device_test.h"
#include "test/support/floats.h"

namespace kiln::conformance {
namespace {

constexpr int kN = 256;
constexpr int kK = 1024;
constexpr int kOutlierEvery = 128;

// Rounds `values` in place, and returns their bits.
std::vector<std::byte> to_f16(std::vector<float>& values) {
  std::vector<std::byte> bytes = f16_bytes(values);
  load_floats(bytes.data(), DType::F16, values);
  return bytes;
}

class OperandRange : public test::OnDevice {
 protected:
  // Row i has a deviation of `sizes[i]`, but for outliers, whose weights are 0. Each row must be
  // accurate, and have the bits that it has alone.
  void check(const std::vector<float>& sizes, float outlier, float scale) const {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<float> matrix(kN * kK);
    for (int i = 0; i < kN * kK; ++i) matrix[i] = i % kOutlierEvery == 0 ? 0 : normal(random);
    const Weights weights = Weights::quantize(matrix.data(), DType::F32, kN, kK);
    matrix = weights.dequantize();

    const auto rows = std::ssize(sizes);
    std::vector<float> x(rows * kK);
    for (int i = 0; i < rows * kK; ++i) {
      x[i] = sizes[i / kK] * (i % kOutlierEvery == 0 ? outlier : normal(random));
    }
    std::vector<float> scales(kK, scale);
    const Buffer device_x(device(), to_f16(x));
    const Buffer device_scales(device(), to_f16(scales));
    const Buffer device_y(device(), rows * kN * sizeof(float));
    const GemvKernel kernel(
        device(), {.weights = weights.type(), .x_scale = true, .output_dtype = DType::F32},
        {.max_rows = rows});
    const Buffer packed = kernel.upload(weights);
    const auto launch = [&](std::int64_t first, std::int64_t count) {
      kernel.launch({.rows = count,
                     .x = static_cast<const std::uint16_t*>(device_x.data()) + first * kK,
                     .weights = packed.data(),
                     .y = device_y.data(),
                     .x_scale = device_scales.data()});
      std::vector<float> y(count * kN);
      device_y.read(std::as_writable_bytes(std::span(y)));
      return y;
    };

    const std::vector<float> y = launch(0, rows);
    for (int row = 0; row < rows; ++row) {
      double error = 0;
      double size = 0;
      for (int n = 0; n < kN; ++n) {
        double expected = 0;
        for (int k = 0; k < kK; ++k)
          expected += double{x[row * kK + k]} * scales[k] * matrix[n * kK + k];
        error += std::pow(y[row * kN + n] - expected, 2);
        size += expected * expected;
      }
      EXPECT_LE(std::sqrt(error), 1e-3 * std::sqrt(size)) << "row " << row;
      EXPECT_EQ(launch(row, 1), std::vector(y.begin() + row * kN, y.begin() + (row + 1) * kN));
    }
  }
};

TEST_P(OperandRange, AnOutlierDoesNotHideTinyOperands) { check({1e-3F, 1, 0}, 500, 1e-3F); }

TEST_P(OperandRange, OnlyTheRowsThatOverflowAreRescaled) { check({1e4F, 1e-2F, 0, 1e-7F}, 1, 700); }

INSTANTIATE_TEST_SUITE_P(Devices, OperandRange, testing::Values("cpu", "sim:h100", "cuda:0"),
                         test::spec_name);

}  // namespace
}  // namespace kiln::conformance
