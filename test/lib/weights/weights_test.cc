#include "kiln/weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include <gmock/gmock.h>

#include "lib/io/tensor.h"
#include "lib/support/floats.h"
#include "test/support/environment.h"
#include "test/support/expect_always.h"
#include "test/support/floats.h"
#include "test/support/matchers.h"
#include "test/support/same_weights.h"

namespace kiln {
namespace {

using test::expect_always;
using test::pick;
using test::pick_between;
using testing::Each;
using testing::ElementsAre;
using testing::ElementsAreArray;

constexpr float kLargest = std::numeric_limits<float>::max();

Weights quantize_row(const std::vector<float>& row, const QuantizeOptions& options = {}) {
  return Weights::quantize(row.data(), DType::F32, 1, std::ssize(row), options);
}

std::vector<float> scales_of(const Weights& weights) {
  std::vector<float> scales(weights.type().n * weights.type().groups());
  load_floats(weights.scales().data(), weights.type().format.scale_dtype, scales);
  return scales;
}

// Beyond half a step, only the rounding of the dequantised value to f32 is allowed.
bool within_half_a_step(const std::vector<float>& matrix, const Weights& weights) {
  const auto& [n, k, format] = weights.type();
  const std::vector<float> scales = scales_of(weights);
  const std::vector<float> restored = weights.dequantize();
  for (std::int64_t i = 0; i < n * k; ++i) {
    const std::int64_t g = format.group == kPerChannel ? 0 : i % k / format.group;
    const double step = scales[i / k * weights.type().groups() + g];
    const double allowed = step / 2 + 0x1p-24 * std::fabs(restored[i]);
    if (!std::isfinite(restored[i]) || std::fabs(double{restored[i]} - matrix[i]) > allowed) {
      return false;
    }
  }
  return true;
}

TEST(Weights, DequantizeFollowsTheModel) {
  const Weights symmetric({1, 3, {}}, {0xf0, 0x09}, f16_bytes({0.5}));
  EXPECT_THAT(symmetric.dequantize(), ElementsAre(-4, 3.5, 0.5));
  const Weights shifted({2, 1, {.bits = 8, .zero_point = true}}, {255, 0}, f16_bytes({2, -1}),
                        {5, 200});
  EXPECT_THAT(shifted.dequantize(), ElementsAre(500, 200));
}

TEST(Weights, TheConstructorChecksItsArrays) {
  const WeightType plain{1, 2, {}};
  const WeightType shifted{1, 2, {.zero_point = true}};
  const auto one = f16_bytes({1});
  EXPECT_THAT([&] { Weights(plain, {0, 0}, one); }, refused("codes has 2 bytes, but must have 1"));
  EXPECT_THAT([&] { Weights(plain, {0}, {}); }, refused("scales has 0 bytes"));
  EXPECT_THAT([&] { Weights(plain, {0}, f16_bytes({1e9})); }, refused("scales[0, 0] is inf"));
  EXPECT_THAT([&] { Weights(plain, {0}, one, {1}); }, refused("the format has no zeros"));
  EXPECT_THAT([&] { Weights(shifted, {0}, one); }, refused("zeros has 0 bytes"));
  EXPECT_THAT([&] { Weights(shifted, {0}, one, {16}); }, refused("zeros[0, 0] is 16"));
}

TEST(Quantize, SymmetricCodesRoundTiesAwayFromZero) {
  const Weights weights = quantize_row({7, -7, 2.5, -2.5, 0.5});
  EXPECT_THAT(scales_of(weights), ElementsAre(1));
  EXPECT_THAT(weights.codes(), ElementsAreArray({0x1f, 0x5b, 0x09}));
  EXPECT_THAT(quantize_row({-254, 3}, {.bits = 8}).codes(), ElementsAreArray({1, 130}));
}

TEST(Quantize, TheRangeOfZeroPointsIncludesZero) {
  const QuantizeOptions options{.zero_point = true};
  EXPECT_THAT(quantize_row({-3, 12}, options).zeros(), ElementsAreArray({3}));
  EXPECT_THAT(quantize_row({30, 30}, options).dequantize(), Each(30));
  EXPECT_THAT(quantize_row({-30, -30}, options).dequantize(), Each(-30));
}

TEST(Quantize, ScalesAreRoundedUp) {
  EXPECT_THAT(scales_of(quantize_row({7.0001F})), ElementsAre(1 + 0x1p-10F));
  EXPECT_THAT(scales_of(quantize_row({7.0001F}, {.scale_dtype = DType::BF16})),
              ElementsAre(1 + 0x1p-7F));
  EXPECT_THAT(scales_of(quantize_row({1e-20F}, {.scale_dtype = DType::F16})),
              ElementsAre(0x1p-24F));
}

TEST(Quantize, ScalesAreF32OnlyWhereF16WouldNotDo) {
  const auto scale_dtype = [](float w) { return quantize_row({w}).type().format.scale_dtype; };
  EXPECT_EQ(scale_dtype(0), DType::F16);
  EXPECT_EQ(scale_dtype(1e-4F), DType::F16);
  EXPECT_EQ(scale_dtype(7 * 65504), DType::F16);
  EXPECT_EQ(scale_dtype(7 * 65505), DType::F32);
  EXPECT_EQ(scale_dtype(1e-6F), DType::F32);
}

TEST(Quantize, TakesBothEndsOfTheRangeOfF32) {
  for (const float size : {0.0F, std::numeric_limits<float>::denorm_min(), 1e-38F, kLargest}) {
    for (const int bits : {4, 8}) {
      for (const bool zero_point : {false, true}) {
        const std::vector<float> row = {size, -size, size / 3, 0};
        const Weights weights = quantize_row(row, {.bits = bits, .zero_point = zero_point});
        EXPECT_TRUE(within_half_a_step(row, weights)) << size << " " << bits << " " << zero_point;
        EXPECT_EQ(weights.dequantize().back(), 0);
      }
    }
  }
}

TEST(Quantize, RefusesBadInput) {
  for (const float bad : {NAN, -NAN, INFINITY, -INFINITY}) {
    std::vector<float> matrix(80, 1);
    matrix[77] = bad;
    EXPECT_THAT([&] { Weights::quantize(matrix.data(), DType::F32, 2, 40, {.group = 16}); },
                refused("weight [1, 37] is"));
  }
  EXPECT_THAT([] { quantize_row({1e9}, {.scale_dtype = DType::F16}); }, refused("use f32 scales"));
  EXPECT_THAT([] { quantize_row({1}, {.bits = 9}); }, refused("bits is 9"));
  EXPECT_THAT([] { quantize_row({1}, {.group = 24}); }, refused("group size is 24"));
  EXPECT_THAT([] { quantize_row({}); }, refused("1 x 0"));
  EXPECT_THAT([] { Weights::quantize(nullptr, DType::F32, 1, 1); }, refused("matrix is null"));
  EXPECT_THAT([] { Weights::quantize("", DType::I8, 1, 1); }, refused("the matrix is i8"));
}

// Offsets, orders and f8e4m3 codes.

constexpr WeightType kFull = {
    .n = 1, .k = 3, .format = {.zero_point = true, .offset_dtype = DType::F16, .ordered = true}};
constexpr WeightType kFp8 = {.n = 1, .k = 2, .format = {.bits = 8, .encoding = Encoding::F8E4M3}};
constexpr QuantizeOptions kToFp8 = {.bits = 8, .encoding = Encoding::F8E4M3};

Weights full(const std::vector<float>& offsets, std::vector<std::int32_t> order) {
  return {kFull, {0x21, 0x07}, f16_bytes({2}), {3}, f16_bytes(offsets), std::move(order)};
}

TEST(Weights, OffsetsAreAddedAndTheOrderPlacesTheCodes) {
  EXPECT_THAT(full({0.5}, {2, 0, 1}).dequantize(), ElementsAre(-1.5, 8.5, -3.5));
  EXPECT_EQ(kFull.bytes(), 2 + 2 + 1 + 2 + 12);
}

TEST(Weights, AnOffsetAddsNoSecondRounding) {
  const auto f32_bytes = [](float value) {
    std::vector<std::byte> bytes(sizeof value);
    store_floats({&value, 1}, DType::F32, bytes.data());
    return bytes;
  };
  const WeightType type = {1, 1, {.scale_dtype = DType::F32, .offset_dtype = DType::F32}};
  const Weights weights(type, {8 + 3}, f32_bytes(1 + 0x1p-23F), {}, f32_bytes(-3));
  EXPECT_THAT(weights.dequantize(), ElementsAre(3 * 0x1p-23F));
}

TEST(Weights, BadOffsetsAndOrdersAreRefused) {
  EXPECT_THAT([] { full({}, {0, 1, 2}); }, refused("offsets has 0 bytes, but must have 2"));
  EXPECT_THAT([] { full({1e9}, {0, 1, 2}); }, refused("offsets[0, 0] is inf"));
  EXPECT_THAT([] { full({0}, {0, 1}); }, refused("order has 8 bytes, but must have 12"));
  EXPECT_THAT([] { full({0}, {0, 3, 1}); }, refused("order[1] is 3"));
  EXPECT_THAT([] { full({0}, {-1, 0, 1}); }, refused("order[0] is -1"));
  EXPECT_THAT([] { full({0}, {1, 0, 1}); }, refused("order[2] repeats 1"));
  const auto one = f16_bytes({1});
  EXPECT_THAT([&] { Weights({1, 1}, {0}, one, {}, one); }, refused("has no offsets"));
  EXPECT_THAT([&] { Weights({1, 1}, {0}, one, {}, {}, {0}); }, refused("has no order"));
  EXPECT_THAT([&] { Weights({1, 1, {.offset_dtype = DType::I8}}, {0}, one); },
              refused("the offset dtype is i8"));
}

TEST(Weights, Fp8CodesAreFloats) {
  EXPECT_THAT(Weights(kFp8, {0x7e, 0x81}, f16_bytes({2})).dequantize(), ElementsAre(896, -0x1p-8));
}

TEST(Weights, WhatFp8ExcludesIsRefused) {
  EXPECT_THAT([] { Weights(kFp8, {0, 0xff}, f16_bytes({1})); }, refused("codes[0, 1] is 0xff"));
  EXPECT_THAT([] { quantize_row({1}, {.encoding = Encoding::F8E4M3}); }, refused("must be 8"));
  EXPECT_THAT(
      [] { quantize_row({1}, {.bits = 8, .zero_point = true, .encoding = Encoding::F8E4M3}); },
      refused("has zero points"));
  WeightType type = kFp8;
  type.format.offset_dtype = DType::F16;
  EXPECT_THAT([&] { Weights(type, {0, 0}, f16_bytes({1})); }, refused("has offsets"));
}

TEST(Quantize, Fp8RoundsTiesToEven) {
  const Weights weights = quantize_row({-896, 34, 38, 0x1p-9, 0}, kToFp8);
  EXPECT_THAT(scales_of(weights), ElementsAre(2));
  EXPECT_THAT(weights.codes(), ElementsAre(0xfe, 0x58, 0x5a, 0, 0));
  EXPECT_THAT(quantize_row({0, 0}, kToFp8).dequantize(), Each(0));
}

// In f32, the quotient of such a weight and its scale is often the tie itself.
TEST(Quantize, Fp8TakesTheNearerCodeBesideATie) {
  QuantizeOptions options = kToFp8;
  options.scale_dtype = DType::F32;
  for (int amax = 449; amax < 896; ++amax) {
    const auto largest = static_cast<float>(amax);
    const double tie = 17.0 * scales_of(quantize_row({largest}, options))[0];
    const auto weight = static_cast<float>(tie);
    ASSERT_EQ(quantize_row({largest, weight}, options).codes()[1], weight > tie ? 0x59 : 0x58)
        << amax;
  }
}

TEST(WeightsFile, KeepsOffsetsOrdersAndFp8Codes) {
  const test::TempDir dir;
  for (const Weights& saved : {full({0.5}, {2, 0, 1}), quantize_row({1, -0.3F, 7}, kToFp8)}) {
    saved.save(dir / "w");
    const Weights loaded = Weights::load(dir / "w");
    EXPECT_EQ(loaded.type(), saved.type());
    EXPECT_TRUE(std::ranges::equal(loaded.offsets(), saved.offsets()));
    EXPECT_TRUE(std::ranges::equal(loaded.order(), saved.order()));
    EXPECT_EQ(loaded.dequantize(), saved.dequantize());
  }
}

// Properties of random matrices, shapes and formats.

struct Sample {
  std::vector<float> matrix;
  Weights weights;
};

Sample draw_sample() {
  const std::vector<DType> floats = {DType::F32, DType::F16, DType::BF16};
  const DType dtype = pick(floats);
  QuantizeOptions options{.bits = pick_between(2, 8),
                          .group = 16 * pick_between(0, 4),
                          .zero_point = pick_between(0, 1) == 1};
  if (pick_between(0, 1) == 1) options.scale_dtype = pick(floats);
  const bool narrow = dtype == DType::F16 || options.scale_dtype == DType::F16;
  const int exponent = narrow ? pick_between(-26, 12) : pick_between(-145, 124);
  const io::Shape shape = {pick_between(1, 4), pick_between(1, 150)};

  std::mt19937 random(pick_between(0, 1000));
  std::normal_distribution<float> normal(static_cast<float>(pick_between(-3, 3)));
  std::vector<float> values(shape[0] * shape[1]);
  std::ranges::generate(values, [&] { return std::ldexp(normal(random), exponent); });
  const io::Tensor matrix = io::Tensor::from_floats(dtype, shape, values);
  return {matrix.to_floats(),
          Weights::quantize(matrix.bytes().data(), dtype, shape[0], shape[1], options)};
}

TEST(Quantize, TheErrorIsAtMostHalfAStep) {
  expect_always([] {
    const Sample sample = draw_sample();
    return within_half_a_step(sample.matrix, sample.weights);
  });
}

TEST(WeightsFile, ReloadsToTheSameBits) {
  const test::TempDir dir;
  expect_always([&] {
    const Weights saved = draw_sample().weights;
    saved.save(dir / "w");
    return test::same_bits(Weights::load(dir / "w"), saved);
  });
}

}  // namespace
}  // namespace kiln
