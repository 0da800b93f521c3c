#include "lib/support/floats.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "test/support/floats.h"

namespace kiln {
namespace {

constexpr std::uint16_t kSign = 0x8000;

struct Half {
  DType dtype;
  int fraction_bits;
  int bias;
  float (*widen)(std::uint16_t);
  std::uint16_t (*narrow)(float);

  std::uint16_t infinity() const { return (2 * bias + 1) << fraction_bits; }

  // By the definition of the format. Infinity's pattern gives the next power of two.
  double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    if (exponent == 0) return std::ldexp(fraction, 1 - bias - fraction_bits);
    return std::ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
  }
};

void PrintTo(const Half& half, std::ostream* out) { *out << to_string(half.dtype); }

using HalfTest = testing::TestWithParam<Half>;

TEST_P(HalfTest, EveryFinitePatternWidensExactlyAndNarrowsBack) {
  const Half& half = GetParam();
  for (std::uint16_t bits = 0; bits < half.infinity(); ++bits) {
    const auto value = static_cast<float>(half.magnitude(bits));
    ASSERT_EQ(std::bit_cast<std::uint32_t>(half.widen(bits)), std::bit_cast<std::uint32_t>(value));
    ASSERT_EQ(std::bit_cast<std::uint32_t>(half.widen(bits | kSign)),
              std::bit_cast<std::uint32_t>(-value));
    ASSERT_EQ(half.narrow(value), bits);
    ASSERT_EQ(half.narrow(-value), bits | kSign);
  }
}

TEST_P(HalfTest, EveryMidpointRoundsToEvenAndItsNeighboursToNearest) {
  const Half& half = GetParam();
  for (int below = 0; below < half.infinity(); ++below) {
    const auto middle = static_cast<float>((half.magnitude(below) + half.magnitude(below + 1)) / 2);
    const int even = below + below % 2;
    ASSERT_EQ(half.narrow(middle), even);
    ASSERT_EQ(half.narrow(-middle), even | kSign);
    ASSERT_EQ(half.narrow(std::nextafter(middle, 0.0F)), below);
    ASSERT_EQ(half.narrow(std::nextafter(middle, kInfinity)), below + 1);
  }
}

TEST_P(HalfTest, InfinitiesAndNansStayWhatTheyAre) {
  const Half& half = GetParam();
  EXPECT_EQ(half.widen(half.infinity()), kInfinity);
  EXPECT_EQ(half.widen(half.infinity() | kSign), -kInfinity);
  EXPECT_EQ(half.narrow(-kInfinity), half.infinity() | kSign);
  EXPECT_EQ(half.narrow(std::numeric_limits<float>::max()), half.infinity());
  for (std::uint16_t bits = half.infinity() + 1; bits < kSign; ++bits) {
    ASSERT_TRUE(std::isnan(half.widen(bits)) && std::isnan(half.widen(bits | kSign))) << bits;
  }
  // Cutting off the first gives infinity, and rounding the others carries into the sign.
  for (const std::uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_GT(half.narrow(std::bit_cast<float>(nan)) & ~kSign, half.infinity()) << nan;
  }
}

TEST_P(HalfTest, ArraysNeedNoAlignment) {
  const std::array<float, 3> values = {1.5F, -0.25F, 96};
  alignas(4) std::array<std::byte, 7> bytes{};
  std::array<float, 3> loaded{};
  store_floats(values, GetParam().dtype, &bytes[1]);
  load_floats(&bytes[1], GetParam().dtype, loaded);
  EXPECT_EQ(loaded, values);
}

INSTANTIATE_TEST_SUITE_P(Floats, HalfTest,
                         testing::Values(Half{DType::F16, 10, 15, f16_to_f32, f32_to_f16},
                                         Half{DType::BF16, 7, 127, bf16_to_f32, f32_to_bf16}),
                         testing::PrintToStringParamName());

TEST(E4M3, EveryCodeHasItsValueAndComesBack) {
  for (int code = 0; code < 0x7f; ++code) {
    const double value = code < 8 ? std::ldexp(code, -9) : std::ldexp(8 + code % 8, code / 8 - 10);
    EXPECT_EQ(e4m3_to_f32(code), value);
    EXPECT_EQ(e4m3_to_f32(code | 0x80), -value);
    EXPECT_EQ(f32_to_e4m3(e4m3_to_f32(code)), code);
    EXPECT_EQ(f32_to_e4m3(e4m3_to_f32(code | 0x80)), code | 0x80);
  }
}

TEST(E4M3, EveryTieGoesToEvenAndItsNeighboursDoNot) {
  for (int code = 0; code < 0x7e; ++code) {
    const float tie = (e4m3_to_f32(code) + e4m3_to_f32(code + 1)) / 2;
    EXPECT_EQ(f32_to_e4m3(tie), code + code % 2);
    EXPECT_EQ(f32_to_e4m3(std::nextafter(tie, 0.0F)), code);
    EXPECT_EQ(f32_to_e4m3(std::nextafter(tie, kInfinity)), code + 1);
  }
}

TEST(E4M3, SaturatesAndKeepsNan) {
  EXPECT_EQ(f32_to_e4m3(480), 0x7e);
  EXPECT_EQ(f32_to_e4m3(-kInfinity), 0xfe);
  EXPECT_EQ(f32_to_e4m3(std::numeric_limits<float>::quiet_NaN()), 0x7f);
  EXPECT_TRUE(std::isnan(e4m3_to_f32(0x7f)));
  EXPECT_TRUE(std::isnan(e4m3_to_f32(0xff)));
}

}  // namespace
}  // namespace kiln
