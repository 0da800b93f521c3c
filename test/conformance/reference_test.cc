#include "tools/conformance/reference.h"

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tools/conformance/encoding.h"

namespace kiln::conformance {
namespace {

using testing::DoubleEq;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;
using testing::Pointwise;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::vector<double> activate(std::string_view formula, const std::vector<double>& x,
                             const std::vector<double>& bias = {}) {
  const Activation op{Formula::named(formula), std::ssize(x), DType::F32, !bias.empty()};
  return reference(op, {1, op.cols, x}, bias).values.values;
}

auto near(const std::vector<double>& values) { return Pointwise(DoubleNear(1e-6), values); }

// The figures are those of Paddle's fused_bias_act.
TEST(Reference, GivesTheKnownActivations) {
  const std::vector<double> x = {1, -2, 3, 0.5};
  EXPECT_THAT(activate("swiglu", x), near({2.193176, -0.1192029}));
  EXPECT_THAT(activate("geglu", x), near({2.524034, -0.02275014}));
  EXPECT_THAT(activate("gelu", x), near({0.8413447, -0.04550028, 2.995950, 0.3457312}));

  const std::vector<double> bias = {0.5, 1, -1, 1.5};
  EXPECT_THAT(activate("geglu", x, bias), near({2.799578, -0.3173105}));
  EXPECT_THAT(activate("relu", x, bias), ElementsAre(1.5, 0, 2, 2));
  const std::vector<double> y = activate("swiglu", x, bias);
  ASSERT_THAT(y, near({2.452723, -0.5378829}));
  EXPECT_EQ(encode(y[0], DType::F16), 0x40E8);
  EXPECT_EQ(encode(y[1], DType::F16), 0xB84E);
  EXPECT_EQ(encode(y[0], DType::BF16), 0x401D);
  EXPECT_EQ(encode(y[1], DType::BF16), 0xBF0A);
}

TEST(Reference, GivesTheEdgeValues) {
  const std::vector<double> x = {kInfinity, -kInfinity, kNan};
  EXPECT_THAT(activate("gelu", x), ElementsAre(kInfinity, IsNan(), IsNan()));
  EXPECT_THAT(activate("relu", x), ElementsAre(kInfinity, 0, 0));
  EXPECT_THAT(activate("swiglu", {kInfinity, -kInfinity, kNan, 1, 1, 1}),
              ElementsAre(kInfinity, IsNan(), IsNan()));
}

TEST(Reference, AnInfiniteOperandEarnsNoSlack) {
  const Activation op{Formula::named("relu"), 1, DType::F32};
  EXPECT_THAT(reference(op, {1, 1, {-kInfinity}}, {}).slack.values, ElementsAre(0));
}

/// The rows [-4, -3.5, 3.5] and [2, 4, -2]. The unused half of each last byte is not zero.
Weights int4_weights() {
  const std::vector<double> scales = {0.5, 2};
  return {{2, 3, {.bits = 4, .group = kPerChannel}},
          {0x10, 0x3F, 0xA9, 0x37},
          encode_all(scales, DType::F16)};
}

TEST(Reference, SumsAndBoundsAGemv) {
  const Weights weights = int4_weights();
  const Gemv op{.weights = weights.type(), .bias = true};
  const Matrix x{1, 3, {1, 10, 100}};
  const std::vector<double> bias = {1, -2};

  const Expected portable = reference(op, weights, x, bias, Family::Portable);
  EXPECT_THAT(portable.values.values, ElementsAre(312, -160));
  const double c = (192 + 3.0 / 16) * 0x1p-24;
  EXPECT_THAT(portable.slack.values, ElementsAre(DoubleEq(390 * c), DoubleEq(244 * c)));
  EXPECT_THAT(reference(op, weights, x, bias, Family::TensorCore).slack.values,
              ElementsAre(DoubleEq(780 * c), DoubleEq(488 * c)));
}

TEST(Reference, TheFirstChannelsAreTheGate) {
  const Weights weights = int4_weights();
  const Gemv op{.weights = weights.type(), .activation = Formula::named("swiglu")};
  EXPECT_THAT(reference(op, weights, {1, 3, {0.5, 0, 0}}, {}, Family::Portable).values.values,
              near({-0.2384058}));
}

TEST(Reference, AShortLastGroupHasItsOwnScaleAndZero) {
  const std::vector<double> scales = {1, 0.25};
  const Weights weights({1, 17, {8, 16, true, DType::BF16}}, std::vector<std::uint8_t>(17, 200),
                        encode_all(scales, DType::BF16), {199, 240});
  const Matrix x{1, 17, std::vector<double>(17, 1)};
  EXPECT_THAT(
      reference({.weights = weights.type()}, weights, x, {}, Family::Portable).values.values,
      ElementsAre(16 - 10));
}

}  // namespace
}  // namespace kiln::conformance
