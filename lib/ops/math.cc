#include "lib/ops/math.h"

#include <array>
#include <numbers>

namespace kiln::ops {
namespace {

using ir::Scalar;
using ir::Value;

// Horner's rule; the highest power comes first.
Value polynomial(Value x, std::span<const double> coefficients) {
  Value sum = x.builder->constant(x.type, coefficients[0]);
  for (const double coefficient : coefficients.subspan(1)) sum = fma(sum, x, coefficient);
  return sum;
}

Value power_of_two(Value exponent) {
  return bitcast((exponent + 127) << 23, exponent.type.with(Scalar::F32));
}

}  // namespace

// exp(x) = 2^n * exp(r), with n the integer nearest to x / ln 2.
Value exp(Value x) {
  // A minimax fit on |r| <= ln(2) / 2, with a relative error of 3.1e-9.
  static constexpr std::array kFit = {0.00138144667, 0.00836878043, 0.0416683942, 0.166665201,
                                      0.499999934,   1.0,           1.0};
  // Adding this leaves a small number's nearest integer in the low bits.
  constexpr double kRounder = 0x1.8p23;
  constexpr int kRounderBits = 0x4b400000;
  // So short that its product with n is exact, even without FMA.
  constexpr double kLn2High = 0x1.63p-1;

  // Past these bounds the result is 0 or infinite anyway. NaN passes through.
  x = select(x < -104, -104, x);
  x = select(x > 89, 89, x);
  const Value rounded = fma(x, std::numbers::log2e, kRounder);
  const Value n = rounded - kRounder;
  const Value r = fma(n, kLn2High - std::numbers::ln2, fma(n, -kLn2High, x));
  // 2^n in two factors, since it need not be a normal float itself.
  const Value exponent = bitcast(rounded, x.type.with(Scalar::U32)) - kRounderBits;
  const Value half = bitcast(bitcast(exponent, x.type.with(Scalar::I32)) >> 1, exponent.type);
  return polynomial(r, kFit) * power_of_two(half) * power_of_two(exponent - half);
}

// Works from the tail, erfc(z) / 2, so that nothing cancels for negative x.
Value normal_cdf(Value x) {
  // erfc(z) * exp(z^2) as a polynomial in t = 1 / (1 + 3z / 8): a minimax fit on 0 <= z <= 10.2,
  // with a relative error of 1.3e-8.
  static constexpr std::array kFit = {0.0613173747, -0.286286948, 0.430306928,
                                      -0.227089031, 0.272162601,  0.122153738,
                                      0.205151171,  0.21067198,   0.211612184};
  const Value magnitude = bitcast(bitcast(x, x.type.with(Scalar::U32)) & 0x7fffffff, x.type);
  const Value t = 1 / fma(magnitude, 0.375 / std::numbers::sqrt2, 1);
  const Value tail = (0.5 * t) * polynomial(t, kFit) * exp(-0.5 * x * x);
  return select(x < 0, tail, 1 - tail);
}

}  // namespace kiln::ops
