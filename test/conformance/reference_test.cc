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

Matrix row(const std::vector<double>& values) { return {1, std::ssize(values), values}; }

Expected gemv_y(const Gemv& op, const Inputs& inputs, Family family = Family::Portable) {
  return reference(op, inputs, {family}).at("y");
}

std::vector<double> activate(std::string_view formula, const std::vector<double>& x,
                             const std::vector<double>& bias = {}) {
  const Activation op{Formula::named(formula), std::ssize(x), DType::F32, !bias.empty()};
  return reference(op, {{{"x", row(x)}, {"bias", row(bias)}}}).at("y").values.values;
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

// These are vLLM's.
TEST(Reference, GivesEachPairing) {
  const std::vector<double> x = {1, -2, 3, 0.5};
  EXPECT_THAT(activate("gelu_tanh_and_mul", x), near({2.523576, -0.02270115}));
  EXPECT_THAT(activate("mul_and_silu", x), near({2.857722, -0.6224594}));
  EXPECT_THAT(activate("swigluoai_and_mul", x), near({-0.8457958, 4.472893}));
}

TEST(Reference, GivesTheKnownCodesAndScales) {
  Activation op{.formula = Formula::named("swiglu"),
                .cols = 4,
                .dtype = DType::F32,
                .quantization = Quantization{DType::F8E4M3}};
  const Inputs inputs{.tensors = {{"x", row({1, -2, 3, 0.5})}}, .numbers = {{"multiplier", 100}}};
  EXPECT_THAT(reference(op, inputs).at("y").values.values, ElementsAre(224, -12));

  op.quantization->mode = ScaleMode::PerRow;
  const Expectations dynamic = reference(op, inputs);
  EXPECT_THAT(dynamic.at("y").values.values, ElementsAre(448, -24));
  EXPECT_THAT(dynamic.at("scales").values.values, ElementsAre(DoubleNear(0.004895482, 1e-8)));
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
  EXPECT_THAT(reference(op, {.tensors = {{"x", row({-kInfinity})}}}).at("y").slack.values,
              ElementsAre(0));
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
  const Inputs inputs{.tensors = {{"x", row({1, 10, 100})}, {"bias", row({1, -2})}},
                      .weights = {{"weights", weights}}};

  const Expected portable = gemv_y(op, inputs);
  EXPECT_THAT(portable.values.values, ElementsAre(312, -160));
  const double c = (192 + 3.0 / 16) * 0x1p-24;
  EXPECT_THAT(portable.slack.values, ElementsAre(DoubleEq(390 * c), DoubleEq(244 * c)));
  EXPECT_THAT(gemv_y(op, inputs, Family::TensorCore).slack.values,
              ElementsAre(DoubleEq(780 * c), DoubleEq(488 * c)));
}

TEST(Reference, FusesTheNormAndBothResiduals) {
  const Weights weights = int4_weights();
  const Gemv op{.weights = weights.type(),
                .residual = true,
                .x_scale = true,
                .rms_norm = true,
                .x_residual = true};
  // h is [1, -1, 1], and epsilon doubles its root mean square, so a is [1, -2, 3].
  const Expectations expected = reference(op,
                                          {.tensors = {{"x", row({3, 0, 1})},
                                                       {"x_residual", row({-2, -1, 0x1p-12})},
                                                       {"residual", row({100, 200})},
                                                       {"x_scale", row({2, 4, 6})}},
                                           .weights = {{"weights", weights}},
                                           .numbers = {{"alpha", 2}, {"epsilon", 3}}},
                                          {});
  EXPECT_THAT(expected.at("x_sum").values.values, ElementsAre(1, -1, 1));
  EXPECT_THAT(expected.at("y").values.values, ElementsAre(127, 176));
}

TEST(Reference, OrdersAndOffsetsTheWeights) {
  const std::vector<double> scale = {2};
  const std::vector<double> offset = {0.5};
  const WeightType type{1, 3, {.bits = 8, .offset_dtype = DType::F32, .ordered = true}};
  const Weights weights(type, {129, 130, 131}, encode_all(scale, DType::F16), {},
                        encode_all(offset, DType::F32), {1, 2, 0});
  EXPECT_THAT(reference(Dequantize{{.weights = type}}, {.weights = {{"weights", weights}}})
                  .at("matrix")
                  .values.values,
              ElementsAre(6.5, 2.5, 4.5));
}

TEST(Reference, TheFirstChannelsAreTheGate) {
  const Weights weights = int4_weights();
  const Gemv op{.weights = weights.type(), .activation = Formula::named("swiglu")};
  EXPECT_THAT(gemv_y(op, {.tensors = {{"x", row({0.5, 0, 0})}}, .weights = {{"weights", weights}}})
                  .values.values,
              near({-0.2384058}));
}

TEST(Reference, AShortLastGroupHasItsOwnScaleAndZero) {
  const std::vector<double> scales = {1, 0.25};
  const Weights weights({1, 17, {8, 16, true, DType::BF16}}, std::vector<std::uint8_t>(17, 200),
                        encode_all(scales, DType::BF16), {199, 240});
  const Matrix x{1, 17, std::vector<double>(17, 1)};
  EXPECT_THAT(gemv_y({.weights = weights.type()},
                     {.tensors = {{"x", x}}, .weights = {{"weights", weights}}})
                  .values.values,
              ElementsAre(16 - 10));
}

}  // namespace
}  // namespace kiln::conformance
