// What formulas compute.

#include <bit>
#include <cmath>
#include <numbers>

#include <gmock/gmock.h>

#include "lib/formula/evaluate.h"
#include "lib/ir/passes.h"
#include "targets/cuda/backend.h"
#include "targets/sim/backend.h"
#include "test/support/floats.h"
#include "test/support/kernels.h"

namespace kiln {
namespace {

using ir::Scalar;
using testing::ElementsAre;
using testing::IsNan;

// Runs `formula` in the simulator, on vectors and with the defaults of its parameters.
Floats run(const Formula& formula, Floats first, Floats second = {},
           const ops::Arithmetic& arithmetic = {}) {
  constexpr int kLanes = 2;
  constexpr int kThreads = 32;
  constexpr std::size_t kBlock = std::size_t{kLanes} * kThreads;
  const std::size_t count = first.size();
  const std::size_t blocks = (count + kBlock - 1) / kBlock;
  Floats results(blocks * kBlock);
  first.resize(results.size());
  second.resize(results.size());

  ir::Builder b("formula", kThreads);
  std::vector<runtime::Argument> arguments;
  const ir::Value index = (b.block_index(ir::Axis::X) * kThreads + b.thread_index()) * kLanes;
  std::vector<ir::Value> inputs;
  for (int i = 0; i < ops::input_count(formula); ++i) {
    inputs.push_back(b.input("input" + std::to_string(i), Scalar::F32).load(index, kLanes));
    arguments.push_back(test::pointer_to(i == 0 ? first : second));
  }
  std::vector<ir::Value> parameters;
  for (const FormulaParameter& parameter : formula.parameters()) {
    parameters.push_back(b.scalar("p" + std::to_string(parameters.size()), Scalar::F32));
    arguments.push_back({std::bit_cast<std::uint32_t>(parameter.value), 0});
  }
  b.output("y", Scalar::F32).store(index, ops::evaluate(formula, inputs, parameters, arithmetic));
  arguments.push_back(test::pointer_to(results));

  sim::interpret(ir::lower(std::move(b).finish(), cuda::for_architecture(90)), kThreads,
                 {.blocks_x = static_cast<std::int64_t>(blocks), .arguments = arguments});
  results.resize(count);
  return results;
}

Floats run(std::string_view text, const Floats& x, Family family = Family::CpuVector) {
  return run(Formula::parse(text), x, {}, {family});
}

// Tells the zeros apart.
// NOLINTNEXTLINE(readability-identifier-naming): named like GoogleMock's own matchers.
MATCHER_P(Is, expected, "") {
  return arg == expected && std::signbit(arg) == std::signbit(expected);
}

TEST(FormulaValues, OperatorsBindAsInC) {
  EXPECT_THAT(run("1 - x - 2 * -x / 4 / 2", {8}), ElementsAre(-5));
  EXPECT_THAT(run("(x < 1) + 2 * (x <= 1) + 4 * (x > 1) + 8 * (x >= 2 - 1)", {0, 1, 2, kNan}),
              ElementsAre(3, 10, 12, 0));
  EXPECT_THAT(run("where(x, 1, 2)", {-3, 0, -0.0F, kNan}), ElementsAre(1, 2, 2, 1));
  EXPECT_THAT(run("-x", {0, -0.0F}), ElementsAre(Is(-0.0F), Is(0.0F)));
}

TEST(FormulaValues, ConstantsAndParametersFillEveryLane) {
  EXPECT_THAT(run(Formula::parse("where(1 < a, a * exp(0), x)", {{"a", 3}}), {0, 0}),
              ElementsAre(3, 3));
}

TEST(FormulaValues, AreRightAtTheEdges) {
  const Floats edges = {0, -0.0F, kInfinity, -kInfinity, kNan};
  const auto zero = Is(0.0F);
  const auto minus_zero = Is(-0.0F);
  EXPECT_THAT(run("abs(x)", edges), ElementsAre(zero, zero, kInfinity, kInfinity, IsNan()));
  EXPECT_THAT(run("min(x, 1)", edges), ElementsAre(0, 0, 1, -kInfinity, IsNan()));
  EXPECT_THAT(run("max(x, 1)", edges), ElementsAre(1, 1, kInfinity, 1, IsNan()));
  EXPECT_THAT(run("clamp(x, -1, 2)", edges), ElementsAre(0, 0, 2, -1, IsNan()));
  EXPECT_THAT(run("exp(x)", edges), ElementsAre(1, 1, kInfinity, zero, IsNan()));
  EXPECT_THAT(run("log(x)", edges),
              ElementsAre(-kInfinity, -kInfinity, kInfinity, IsNan(), IsNan()));
  EXPECT_THAT(run("log(x)", {1, -1}), ElementsAre(zero, IsNan()));
  EXPECT_THAT(run("erf(x)", edges), ElementsAre(zero, minus_zero, 1, -1, IsNan()));
  EXPECT_THAT(run("tanh(x)", edges), ElementsAre(zero, minus_zero, 1, -1, IsNan()));
  EXPECT_THAT(run("sigmoid(x)", edges), ElementsAre(0.5, 0.5, 1, zero, IsNan()));
  EXPECT_THAT(run("relu(x)", edges), ElementsAre(zero, zero, kInfinity, zero, zero));
  for (const char* text : {"silu(x)", "gelu(x)", "gelu_tanh(x)", "gelu_quick(x)"}) {
    for (const Family family : {Family::CpuVector, Family::Portable}) {
      EXPECT_THAT(run(text, edges, family),
                  ElementsAre(zero, minus_zero, kInfinity, IsNan(), IsNan()))
          << text;
      EXPECT_THAT(run(text, {1e38F, -1e38F}, family), ElementsAre(1e38F, minus_zero)) << text;
    }
  }
}

TEST(FormulaValues, OnlyActivationFunctionsRoundToThePrecision) {
  const auto in_bf16 = [](const Formula& formula) {
    return run(formula, {1.001F}, {1.001F}, {.precision = Scalar::BF16});
  };
  EXPECT_THAT(in_bf16(Formula::parse("relu(gate) * up")), ElementsAre(1.001F));
  const Formula oai = Formula::named("swigluoai_and_mul");
  EXPECT_EQ(in_bf16(oai), run(oai, {1.001F}, {1.001F}));
}

TEST(FormulaValues, BuiltInsGiveTheResultsOfPaddleAndVllm) {
  const auto check = [](std::initializer_list<const char*> names, const Floats& expected,
                        const Floats& first = {1, -2}, const Floats& up = {3, 0.5}) {
    for (const char* name : names) {
      const Floats results = run(Formula::named(name), first, up);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_NEAR(results[i], expected[i], 1e-6 * std::fabs(expected[i])) << name;
      }
    }
  };
  check({"swiglu", "silu_and_mul"}, {2.193176F, -0.1192029F});
  check({"mul_and_silu"}, {2.857722F, -0.6224594F}, {3, 0.5}, {1, -2});
  check({"geglu", "gelu_and_mul"}, {2.524034F, -0.02275014F});
  check({"geglu_tanh", "gelu_tanh_and_mul"}, {2.523576F, -0.02270115F});
  check({"fatrelu_and_mul"}, {3, 0});
  check({"swigluoai_and_mul"}, {-0.8457958F, 4.472893F, -41.99972F, -1.602542e-05F}, {1, 3, 9, -9},
        {-2, 0.5, -9, 9});
  check({"gelu"}, {0.8413447F, -0.04550028F});
  check({"gelu_tanh", "gelu_new", "gelu_fast"}, {0.8411920F, -0.04540231F});
  check({"gelu_quick", "quick_gelu"}, {0.8457958F, -0.06434137F});
  check({"silu"}, {0.7310586F, -0.2384058F});
  check({"relu"}, {1, 0});
  check({"relu2"}, {9, 0}, {3, -2});
}

struct Accuracy {
  const char* function;
  double (*exact)(double);
  double ulps;
  float from = -kInfinity;

  friend std::ostream& operator<<(std::ostream& out, const Accuracy& accuracy) {
    return out << accuracy.function;
  }
};

// Spread over the bit patterns, subnormals included, and densely where the functions bend.
Floats sweep(float from) {
  Floats inputs;
  for (std::uint32_t bits = 1; bits < 0x7f800000; bits += 100'003) {
    inputs.insert(inputs.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  for (int i = -20'000; i <= 20'000; ++i) inputs.push_back(static_cast<float>(i) / 4999);
  std::erase_if(inputs, [&](float x) { return x <= from; });
  return inputs;
}

double error_in_ulps(float result, double exact) {
  if (result == static_cast<float>(exact) && std::isinf(result)) return 0;
  return std::fabs(result - exact) / std::ldexp(1, std::max(std::ilogb(exact), -126) - 23);
}

using FunctionAccuracy = testing::TestWithParam<Accuracy>;

TEST_P(FunctionAccuracy, IsWithinItsBoundOfFloat64) {
  const Accuracy& accuracy = GetParam();
  const Floats inputs = sweep(accuracy.from);
  double largest = 0;
  for (const Family family : {Family::CpuVector, Family::Portable}) {
    const Floats results = run(std::string(accuracy.function) + "(x)", inputs, family);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const double error = error_in_ulps(results[i], accuracy.exact(inputs[i]));
      ASSERT_LE(error, accuracy.ulps) << "at " << inputs[i] << " in " << to_string(family);
      largest = std::max(largest, error);
    }
  }
  RecordProperty("ulps", std::to_string(largest));
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double exact_gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }
double exact_gelu_tanh(double x) {
  return x * logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

// In the negative tail of a GELU the exponential magnifies the rounding of its argument z, by up
// to 2|z| ulp for each rounding, so those bounds hold down to a limit.
INSTANTIATE_TEST_SUITE_P(
    Formula, FunctionAccuracy,
    testing::Values(Accuracy{"sqrt", [](double x) { return std::sqrt(x); }, 0.5, 0},
                    Accuracy{"exp", [](double x) { return std::exp(x); }, 1.5},
                    Accuracy{"log", [](double x) { return std::log(x); }, 1.5, 0},
                    Accuracy{"erf", [](double x) { return std::erf(x); }, 2},
                    Accuracy{"tanh", [](double x) { return std::tanh(x); }, 2},
                    Accuracy{"sigmoid", logistic, 3},
                    Accuracy{"silu", [](double x) { return x * logistic(x); }, 4, -88},
                    Accuracy{"gelu", exact_gelu, 16, -4},
                    Accuracy{"gelu_tanh", exact_gelu_tanh, 32, -4},
                    Accuracy{"gelu_quick", [](double x) { return x * logistic(1.702 * x); }, 16,
                             -4}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln
