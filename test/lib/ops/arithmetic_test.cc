// The pieces of arithmetic that all kernels share: elementary functions and the weight decoder.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <optional>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "lib/ir/evaluate.h"
#include "lib/ir/math.h"
#include "lib/weights/codes/code.h"
#include "test/support/device_test.h"
#include "test/support/floats.h"
#include "test/support/kernels.h"

namespace kiln::ops {
namespace {

using enum ir::Scalar;
using ir::Value;
using test::Words;

class Math : public test::OnDevice {
 protected:
  std::vector<float> map(Value (*function)(Value), const std::vector<float>& inputs) const {
    Words words(inputs.size());
    std::memcpy(words.data(), inputs.data(), inputs.size() * sizeof(float));
    words = test::map_words(device(), 4, {words},
                            [&](auto x) { return function(reinterpret(x[0], F32)); });
    std::vector<float> results(words.size());
    std::memcpy(results.data(), words.data(), words.size() * sizeof(float));
    return results;
  }
};

// Evenly spaced points of a range, and points of every magnitude below 1.
std::vector<float> sweep(double low, double high) {
  constexpr int kPoints = 1 << 18;
  std::vector<float> points;
  for (int i = 0; i <= kPoints; ++i) {
    points.push_back(static_cast<float>(low + (high - low) * i / kPoints));
  }
  for (std::uint32_t bits = 0; bits < 0x3f800000; bits += 0x1ffff) {
    points.insert(points.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  return points;
}

// In units of the spacing of floats at `exact`, subnormal ones included.
double ulps(float result, double exact) {
  return std::abs(result - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

TEST_P(Math, ExpIsWithinTwoUlps) {
  const std::vector<float> x = sweep(-110, 88.72);
  const std::vector<float> y = map(ir::exp, x);
  double worst = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double error = ulps(y[i], std::exp(double{x[i]}));
    ASSERT_LE(error, 2) << "at " << x[i];
    worst = std::max(worst, error);
  }
  RecordProperty("worst_ulps", testing::PrintToString(worst));
}

// Rounding the exponent, -x^2 / 2, costs the lower tail up to x^2 / 2 ulps.
TEST_P(Math, NormalCdfIsWithinTwelveUlpsAndTheRoundingOfItsExponent) {
  const std::vector<float> x = sweep(-15, 7);
  const std::vector<float> y = map(ir::normal_cdf, x);
  double worst = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double error = ulps(y[i], std::erfc(-x[i] / std::numbers::sqrt2) / 2);
    const double excess = error - (x[i] < 0 ? x[i] * x[i] / 2 : 0);
    ASSERT_LE(excess, 12) << "at " << x[i];
    worst = std::max(worst, excess);
  }
  RecordProperty("worst_excess_ulps", testing::PrintToString(worst));
}

TEST_P(Math, ReachesItsLimitsAndPassesNaNOn) {
  EXPECT_EQ(map(ir::exp, {-kInfinity, -3e38F, 0, 88.73F, 3e38F, kInfinity}),
            (Floats{0, 0, 1, kInfinity, kInfinity, kInfinity}));
  EXPECT_EQ(map(ir::normal_cdf, {-kInfinity, -3e38F, 3e38F, kInfinity}), (Floats{0, 0, 1, 1}));
  EXPECT_TRUE(std::isnan(map(ir::exp, {NAN})[0]));
  EXPECT_TRUE(std::isnan(map(ir::normal_cdf, {NAN})[0]));
}

INSTANTIATE_TEST_SUITE_P(Devices, Math, testing::Values("cpu:x86", "cpu", "sim:h100"),
                         test::spec_name);

// Decodes every code at `index` with every zero, among random neighbours. A 16-bit `scalar` decodes
// both halves of a word; the upper one holds the complement, so that it too meets every code.
void check_decoder(const Device& device, ir::Scalar scalar, int bits, bool zero_point, int index) {
  const std::uint32_t mask = (1U << bits) - 1;
  const int width = bits_of(scalar);
  std::mt19937 random(index);
  Words words;
  Words zeros;
  for (std::uint32_t zero = 0; zero <= mask; ++zero) {
    if (!zero_point && zero != 1U << (bits - 1)) continue;
    for (std::uint32_t code = 0; code <= mask; ++code) {
      auto word = static_cast<std::uint32_t>(random());
      for (int start = 0; start < 32; start += width) {
        const int shift = start + index * bits;
        word = (word & ~(mask << shift)) | (start == 0 ? code : mask - code) << shift;
      }
      words.push_back(word);
      zeros.push_back(zero);
    }
  }

  const Words results = test::map_words(device, scalar == F32 ? 4 : 1, {words, zeros}, [&](auto x) {
    const WeightFormat format{.bits = bits};
    const Decoder decoder{.format = format,
                          .zero = zero_point ? std::optional(convert(x[1], U8)) : std::nullopt};
    return scalar == F32 ? decoder.single(x[0], index) : decoder.pair(x[0], index, scalar);
  });
  for (std::size_t i = 0; i < words.size(); ++i) {
    for (int start = 0; start < 32; start += width) {
      const std::uint32_t code = words[i] >> (start + index * bits) & mask;
      ASSERT_EQ(ir::as_float(scalar, results[i] >> start & ~0U >> (32 - width)),
                static_cast<float>(code) - static_cast<float>(zeros[i]))
          << to_string(ir::Type(scalar)) << " from " << bits << "-bit code " << code << " at "
          << index << " with zero " << zeros[i];
    }
  }
}

void check_decoder(const Device& device, ir::Scalar scalar) {
  for (const int bits : {4, 8}) {
    for (int index = 0; index < bits_of(scalar) / bits; ++index) {
      for (const bool zero_point : {false, true}) {
        check_decoder(device, scalar, bits, zero_point, index);
      }
    }
  }
}

class Decode : public test::OnDevice {};

TEST_P(Decode, SingleCodesAreExact) { check_decoder(device(), F32); }

INSTANTIATE_TEST_SUITE_P(Devices, Decode, testing::Values("cpu", "sim:h100"), test::spec_name);

TEST(DecodePairs, AreExactInF16) { check_decoder(Device::open("sim:h100"), F16); }

TEST(DecodePairs, AreExactInBf16) { check_decoder(Device::open("sim:h100"), BF16); }

}  // namespace
}  // namespace kiln::ops
