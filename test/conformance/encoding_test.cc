#include "tools/conformance/encoding.h"

#include <cmath>
#include <cstdint>

#include <gtest/gtest.h>

namespace kiln::conformance {
namespace {

using enum DType;

TEST(Encoding, KnowsEachFormat) {
  EXPECT_EQ(encode(-1.5, F32), 0xBFC00000);
  EXPECT_EQ(encode(-1.5, F16), 0xBE00);
  EXPECT_EQ(encode(-1.5, BF16), 0xBFC0);
  EXPECT_EQ(decode(1, F16), 0x1p-24);
  EXPECT_EQ(largest_finite(F16), 65504);
  EXPECT_EQ(ulp(1, BF16), 0x1p-7);
  EXPECT_EQ(ulp(0, F32), 0x1p-149);
}

TEST(Encoding, KnowsTheEightBitTypes) {
  EXPECT_EQ(encode(-0.3, F8E4M3), 0xAA);
  EXPECT_EQ(encode(17, F8E4M3), 0x58);
  EXPECT_EQ(encode(19, F8E4M3), 0x5A);
  EXPECT_EQ(encode(0x1p-9, F8E4M3), 0x01);
  EXPECT_EQ(encode(0x1p-10, F8E4M3), 0x00);
  EXPECT_EQ(encode(1e9, F8E4M3), 0x7E);
  EXPECT_EQ(decode(0x7E, F8E4M3), 448);
  EXPECT_TRUE(std::isnan(decode(0xFF, F8E4M3)));
  EXPECT_EQ(decode(0x80, I8), -128);
}

TEST(Encoding, RoundsTiesToEven) {
  EXPECT_EQ(round_to(2049, F16), 2048);
  EXPECT_EQ(round_to(2051, F16), 2052);
  EXPECT_EQ(round_to(0x1p-25, F16), 0);
  EXPECT_EQ(round_to(65519, F16), 65504);
  EXPECT_EQ(round_to(65520, F16), INFINITY);
  EXPECT_EQ(round_to(-1e300, BF16), -INFINITY);
}

TEST(Encoding, EverySixteenBitValueSurvivesARoundTrip) {
  for (const DType dtype : {F16, BF16}) {
    int nans = 0;
    for (std::uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
      const double value = decode(bits, dtype);
      if (std::isnan(value)) {
        ++nans;
      } else {
        ASSERT_EQ(encode(value, dtype), bits);
      }
    }
    EXPECT_EQ(nans, dtype == F16 ? 2 * 1023 : 2 * 127);
    EXPECT_TRUE(std::isnan(round_to(NAN, dtype)));
  }
}

}  // namespace
}  // namespace kiln::conformance
