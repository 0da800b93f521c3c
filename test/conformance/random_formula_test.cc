// Formulas that nobody chose, as kernels and in float64 with a bound on the error.

#include <cmath>
#include <functional>
#include <numbers>
#include <random>

#include <gmock/gmock.h>

#include "test/support/device_test.h"
#include "test/support/product.h"
#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {
namespace {

using Values = std::vector<Bounded>;

constexpr std::size_t kOutputs = 75;

// An expression, and its value at each pair of inputs.
struct Term {
  Expr expression;
  Values values;
};

template <typename Reference>
  requires(!std::same_as<Reference, Term>)
Term combine(const auto& function, const Reference& reference,
             const std::same_as<Term> auto&... operands) {
  Values values;
  for (std::size_t i = 0; i < kOutputs; ++i) values.push_back(reference(operands.values[i]...));
  return {function(operands.expression...), values};
}

// For a function that is spelt alike for an `Expr` and a `Bounded`.
Term combine(const auto& function, const std::same_as<Term> auto&... operands) {
  return combine(function, function, operands...);
}

double logistic(double v) { return 1 / (1 + std::exp(-v)); }

class Generator {
 public:
  Generator(unsigned seed, const Floats& x)
      : random_(seed),
        gate_{Expr::gate(), Values(x.begin(), x.begin() + kOutputs)},
        up_{Expr::up(), Values(x.begin() + kOutputs, x.end())} {}

  Term formula() {
    return combine(std::minus(), combine(std::multiplies(), draw(4), up_), draw(3));
  }

 private:
  static Term constant(float value) { return {value, Values(kOutputs, value)}; }

  unsigned pick(unsigned count) { return random_() % count; }

  Term leaf() {
    constexpr std::array kConstants = {0.0F, 1.0F, -1.0F, 2.0F, 0.5F, 0.1F, -3.7F};
    switch (pick(6)) {
      case 0: return constant(kConstants.at(pick(kConstants.size())));
      case 1: return {Expr::parameter("scale", 1.25F), Values(kOutputs, 1.25)};
      case 2:
      case 3: return up_;
      default: return gate_;
    }
  }

  Term draw(int depth) {
    if (depth == 0) return leaf();
    const Term a = draw(depth - 1);
    if (pick(5) < 2) return of_one(a);
    const Term b = draw(static_cast<int>(pick(depth)));
    return pick(6) == 0 ? of_three(a, b, draw(depth - 1)) : of_two(a, b);
  }

  static Term at_least_one(const Term& a) {
    return combine([](const auto& v) { return max(abs(v) + 1, 1); }, a);
  }

  Term of_one(const Term& a) {
    using Exact = double (*)(double);
    const auto smooth = [](Expr (*function)(const Expr&), Exact exact, const Term& operand) {
      return combine(function, [=](Bounded v) { return monotonic(exact, v); }, operand);
    };
    const auto activation = [&](Expr (*function)(const Expr&), Exact exact) {
      return combine(function, [=](Bounded v) { return rectifier(exact, 1.13, v); }, a);
    };
    switch (pick(13)) {
      case 0: return combine(std::negate(), a);
      case 1: return combine([](const auto& v) { return abs(v); }, a);
      case 2: return combine(relu, [](Bounded v) { return max(v, 0); }, a);
      case 3: return smooth(kiln::sqrt, std::sqrt, at_least_one(a));
      case 4: return smooth(kiln::log, std::log, at_least_one(a));
      case 5:
        return smooth(kiln::exp, std::exp, combine([](const auto& v) { return min(v, 3); }, a));
      case 6: return smooth(kiln::erf, std::erf, a);
      case 7: return smooth(kiln::tanh, std::tanh, a);
      case 8: return smooth(sigmoid, logistic, a);
      case 9: return activation(silu, [](double v) { return v * logistic(v); });
      case 10: return activation(gelu_quick, [](double v) { return v * logistic(1.702 * v); });
      case 11:
        return activation(gelu,
                          [](double v) { return v * std::erfc(-v / std::numbers::sqrt2) / 2; });
      default:
        return activation(gelu_tanh, [](double v) {
          return v * logistic(std::sqrt(8 / std::numbers::pi) * (v + 0.044715 * v * v * v));
        });
    }
  }

  Term of_two(const Term& a, const Term& b) {
    const auto quotient = [](Bounded u, Bounded v) {
      return u * monotonic([](double w) { return 1 / w; }, v);
    };
    switch (pick(11)) {
      case 0:
      case 1: return combine(std::plus(), a, b);
      case 2: return combine(std::minus(), a, b);
      case 3:
      case 4: return combine(std::multiplies(), a, b);
      case 5: return combine(std::divides(), quotient, a, at_least_one(b));
      case 6: return combine([](const auto& u, const auto& v) { return min(u, v); }, a, b);
      case 7: return combine([](const auto& u, const auto& v) { return max(u, v); }, a, b);
      case 8:
        return combine(
            std::less(), [](Bounded u, Bounded v) { return if_greater(v, u, 1, 0); }, a, b);
      case 9:
        return combine(
            std::less_equal(), [](Bounded u, Bounded v) { return if_greater(u, v, 0, 1); }, a, b);
      default:
        return combine(
            std::greater_equal(), [](Bounded u, Bounded v) { return if_greater(v, u, 0, 1); }, a,
            b);
    }
  }

  Term of_three(const Term& a, const Term& b, const Term& c) {
    if (pick(2) == 0)
      return combine([](const auto& u, const auto& v, const auto& w) { return clamp(u, v, w); }, a,
                     b, c);
    return combine([](const Expr& u, const Expr& v, const Expr& w) { return where(u > v, w, u); },
                   [](Bounded u, Bounded v, Bounded w) { return if_greater(u, v, w, u); }, a, b, c);
  }

  std::mt19937 random_;
  Term gate_;
  Term up_;
};

class RandomFormula : public test::OnDevice {
 protected:
  Floats as_activation(const Formula& formula, const Floats& x) const {
    const Buffer input = test::upload(device(), x);
    const Buffer y(device(), kOutputs * sizeof(float));
    ActivationKernel(device(), {formula, 2 * kOutputs, DType::F32})
        .launch({.x = input.data(), .y = y.data()});
    return test::download(y);
  }

  // The sums are 0, so the formula is applied to the bias.
  Floats after_a_gemv(const Formula& formula, const Floats& x) const {
    const Weights weights = test::random_weights({2 * kOutputs, 16});
    const GemvKernel kernel(device(), {weights.type(), DType::F32, true, formula}, {.max_rows = 1});
    return test::multiply(kernel, weights, Floats(16), x);
  }
};

TEST_P(RandomFormula, AgreesWithFloat64) {
  constexpr unsigned kFormulas = 60;
  std::size_t tight = 0;
  for (unsigned seed = 0; seed < kFormulas; ++seed) {
    const Floats x = test::random_floats(2 * kOutputs, seed);
    const auto [expression, expected] = Generator(seed, x).formula();
    const Formula built(expression);
    const Formula parsed = Formula::parse(built.text(), built.parameters());
    const Floats y = seed % 3 == 0 ? after_a_gemv(parsed, x) : as_activation(built, x);
    for (std::size_t i = 0; i < kOutputs; ++i) {
      ASSERT_NEAR(y[i], expected[i].value, expected[i].slack)
          << "seed " << seed << ": " << built.text();
      tight += expected[i].slack < 1e-4 * (1 + std::abs(expected[i].value)) ? 1 : 0;
    }
  }
  EXPECT_GT(tight, kFormulas * kOutputs * 9 / 10) << "the bounds are too wide to tell";
}

INSTANTIATE_TEST_SUITE_P(Devices, RandomFormula, testing::Values("cpu", "sim:h100", "cuda:0"),
                         test::spec_name);

}  // namespace
}  // namespace kiln::conformance
