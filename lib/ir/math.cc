#include "lib/ir/math.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "lib/support/error.h"

namespace kiln::ir {
namespace {

// So short that its product with an exponent is exact, even without FMA.
constexpr double kLn2High = 0x1.63p-1;
constexpr double kLeastExponent = -104;  // Its exp rounds to 0.
// Adding this leaves a small number's nearest integer in the low bits.
constexpr double kRounder = 0x1.8p23;
constexpr int kRounderBits = 0x4b400000;

Value bits(Value x) { return reinterpret(x, Scalar::U32); }

Value with_sign_of(Value x, Value magnitude) {
  return bitcast(bits(magnitude) | (bits(x) & 0x80000000U), x.type);
}

// Horner's rule; the highest power comes first.
Value polynomial(Value x, std::span<const double> coefficients) {
  Value sum = x.builder->constant(x.type, coefficients[0]);
  for (const double coefficient : coefficients.subspan(1)) sum = fma(sum, x, coefficient);
  return sum;
}

Value power_of_two(Value exponent) {
  return bitcast((exponent + 127) << 23, exponent.type.with(Scalar::F32));
}

struct SplitExp {
  Value power;  // An integer, in a u32.
  Value fraction;
};

// exp(x) = 2^power * fraction. The power is `shift` more than the integer nearest to x / ln 2.
SplitExp split_exp(Value x, int shift) {
  // exp(r): a minimax fit on |r| <= ln(2) / 2, with a relative error of 3.1e-9.
  std::array fit = {0.00138144667, 0.00836878043, 0.0416683942, 0.166665201, 0.499999934, 1.0, 1.0};
  for (double& coefficient : fit) coefficient = std::ldexp(coefficient, -shift);

  const Value rounded = fma(x, std::numbers::log2e, kRounder);
  const Value n = rounded - kRounder;
  const Value r = fma(n, kLn2High - std::numbers::ln2, fma(n, -kLn2High, x));
  return {bits(rounded) - (kRounderBits - shift), polynomial(r, fit)};
}

// The same bits as `exp`, in fewer instructions: nothing overflows, so a shifted power is normal.
Value exp_of_negative(Value x) {
  const auto [power, fraction] = split_exp(select(x < kLeastExponent, kLeastExponent, x), 32);
  return fraction * power_of_two(power);
}

// erfc(z) * exp(z^2) / t as a polynomial in t = 1 / (1 + 3z / 8): a minimax fit on 0 <= z <= 10.2,
// with a relative error of 1.3e-8.
Value erfc_factor(Value t) {
  static constexpr std::array kFit = {0.0613173747, -0.286286948, 0.430306928,
                                      -0.227089031, 0.272162601,  0.122153738,
                                      0.205151171,  0.21067198,   0.211612184};
  return polynomial(t, kFit);
}

// The fraction of a turn that a magnitude of at least 1/2 stands for, in units of 2^-32. With
// x = m * 2^e, the first e bits of 1 / (2 pi) add only whole turns, so m meets just the next 64.
Value fraction_of_turn(Value magnitude) {
  static constexpr std::array<std::uint32_t, 7> kBitsOfInverse = {
      0, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410};
  const Value skipped = (bits(magnitude) >> 23) - (127 + 23 - 32);
  const auto word = [&](int offset) {
    Value chosen = magnitude.builder->constant(skipped.type, kBitsOfInverse[offset]);
    for (int i = 1; i < 5; ++i)
      chosen = select(equal(skipped >> 5, i), kBitsOfInverse[i + offset], chosen);
    return chosen;
  };
  const std::array words = {word(0), word(1), word(2)};
  const Value shift = skipped & 31;
  const auto window = [&](int i) { return words[i] << shift | words[i + 1] >> 1 >> (31 - shift); };
  const Value m = (bits(magnitude) & 0x7fffff) | 0x800000;
  const Value carry = convert(m, Scalar::I64) * convert(window(1), Scalar::I64) >> 32;
  return m * window(0) + convert(carry, Scalar::U32);
}

// sin(|x| + quarters * pi / 2).
Value shifted_sine(Value x, int quarters) {
  // Taylor's series in r^2, of (sin(r) - r) / r^3 and of cos(r), for |r| <= pi / 4.
  static constexpr std::array kSine = {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6};
  static constexpr std::array kCosine = {-1.0 / 3628800, 1.0 / 40320, -1.0 / 720,
                                         1.0 / 24,       -0.5,        1.0};
  const Value magnitude = abs(x);
  const Value is_small = magnitude < 0.75;
  const Value turn = select(is_small, 0, fraction_of_turn(magnitude));
  const Value nearest_quarter = (turn + (1 << 29)) >> 30;
  const Value rest = convert(reinterpret(turn - (nearest_quarter << 30), Scalar::I32), Scalar::F32);
  const Value r = select(is_small, magnitude, rest * (std::numbers::pi * 0x1p-31));
  const Value square = r * r;
  const Value quarter = nearest_quarter + quarters;
  const Value sine = fma(r, square * polynomial(square, kSine), r);
  const Value value = select(equal(quarter & 1, 0), sine, polynomial(square, kCosine));
  const Value result = bitcast(bits(value) ^ (quarter & 2) << 30, x.type);
  return select(magnitude < std::numeric_limits<double>::infinity(), result,
                std::numeric_limits<double>::quiet_NaN());
}

// Unlike `max`, it is commutative, so all threads get the same result.
Value larger_number(Value a, Value b) {
  return is_float(a.type.scalar) ? select(not_equal(a, a), b, max(a, b)) : max(a, b);
}

int checked_threads(int threads) {
  require(threads > 0 && std::has_single_bit(static_cast<unsigned>(threads)),
          "invalid IR: a reduction is over {} threads, which is not a power of two", threads);
  return threads;
}

}  // namespace

Value sin(Value x) { return bitcast(bits(shifted_sine(x, 0)) ^ (bits(x) & 0x80000000U), x.type); }
Value cos(Value x) { return shifted_sine(x, 1); }

Value abs(Value x) { return bitcast(bits(x) & 0x7fffffff, x.type); }

Value nearest_integer(Value a, Value b) { return bits(fma(a, b, kRounder)) - kRounderBits; }

Value exp(Value x) {
  // Past these bounds the result is 0 or infinite anyway. NaN passes through.
  x = select(x < kLeastExponent, kLeastExponent, x);
  x = select(x > 89, 89, x);
  const auto [power, fraction] = split_exp(x, 0);
  // 2^n in two factors, since it need not be a normal float itself.
  const Value half = reinterpret(reinterpret(power, Scalar::I32) >> 1, Scalar::U32);
  return fraction * power_of_two(half) * power_of_two(power - half);
}

// Beside the 1, a small exp is lost anyway, so one normal power of two serves.
Value one_plus_decay(Value x) {
  x = select(x > 20, 20, x);
  const auto [power, fraction] = split_exp(-1 * select(x < -89, -89, x), -1);
  return fma(fraction, power_of_two(power), 1);
}

// log(x) = n * ln 2 + log(1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
Value log(Value x) {
  // (log(1 + f) - f) / f^2: a minimax fit, which leaves a relative error of 4.1e-9 in the
  // logarithm.
  static constexpr std::array kFit = {-0.0762210897, 0.129046905,  -0.13242976,
                                      0.141817788,   -0.166090777, 0.200019766,
                                      -0.250015833,  0.333333256,  -0.499999883};
  constexpr int kRootHalfBits = 0x3f3504f3;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();

  const Value subnormal = x < 0x1p-126;
  const Value shifted = bits(select(subnormal, x * 0x1p23, x)) - kRootHalfBits;
  const Value f = bitcast((shifted & 0x7fffff) + kRootHalfBits, x.type) - 1;
  const Value exponent = bitcast(shifted, x.type.with(Scalar::I32)) >> 23;
  const Value n = convert(select(subnormal, exponent - 23, exponent), Scalar::F32);
  const Value reduced = fma(f * f, polynomial(f, kFit), f);
  const Value regular = fma(n, kLn2High, fma(n, std::numbers::ln2 - kLn2High, reduced));

  const Value positive = select(x < kInfinity, regular, x);
  const Value other = select(equal(x, 0), x.builder->constant(x.type, -kInfinity),
                             std::numeric_limits<double>::quiet_NaN());
  return select(x > 0, positive, other);
}

// 1 - erfc(z) cancels near 0, where a polynomial takes over.
Value erf(Value x) {
  // erf(z) / z - 1 in z^2: a minimax fit on z <= 1, with a relative error of 1.3e-9 in erf.
  static constexpr std::array kFit = {7.85386099e-05, -0.000801019351, 0.00518832767, -0.0268538119,
                                      0.112835851,    -0.376126258,    0.128379166};
  const Value z = abs(x);
  const Value square = z * z;
  const Value small = fma(z, polynomial(square, kFit), z);
  const Value t = 1 / fma(z, 0.375, 1);
  const Value large = 1 - t * erfc_factor(t) * exp_of_negative(-1 * square);
  return with_sign_of(x, select(z < 1, small, large));
}

// 1 - 2 / (exp(2z) + 1) cancels near 0, where a polynomial takes over.
Value tanh(Value x) {
  // (tanh(z) - z) / z^3 in z^2: a minimax fit on z <= 5/8, with a relative error of 4.4e-9 in tanh.
  static constexpr std::array kFit = {-0.00570498633, 0.0206390866, -0.0537397148, 0.133314422,
                                      -0.333332819};
  const Value z = abs(x);
  const Value square = z * z;
  const Value small = fma(z, square * polynomial(square, kFit), z);
  const Value large = 1 - 2 / (exp(2 * z) + 1);
  return with_sign_of(x, select(z < 0.625, small, large));
}

// With exp(-|x|), which cannot overflow, the negative tail reaches into the subnormals.
Value sigmoid(Value x) {
  const Value decay = exp_of_negative(reinterpret(bits(x) | 0x80000000U, Scalar::F32));
  return select(x < 0, decay, 1) * reciprocal(1 + decay);
}

// exp(-x) = 2^t * exp(r), where r is what rounding t left over, and so small that exp(r) is 1 + r.
Value one_plus_decay_on_gpu(Value x) {
  constexpr double kLn2 = static_cast<float>(std::numbers::ln2);
  // Beyond this, r could be anything.
  constexpr double kBound = 128;
  x = select(x > kBound, kBound, x);
  x = select(x < -kBound, -kBound, x);
  const Value t = x * -std::numbers::log2e;
  const Value minus_r = fma(t, std::numbers::ln2 - kLn2, fma(t, kLn2, x));
  return fma(exp2(t), 1 - minus_r, 1);
}

// Works from the tail, erfc(z) / 2, so that nothing cancels for negative x.
Value normal_cdf(Value x) {
  const Value t = reciprocal(fma(abs(x), 0.375 / std::numbers::sqrt2, 1));
  const Value tail = (0.5 * t) * erfc_factor(t) * exp_of_negative(-0.5 * x * x);
  return select(x < 0, tail, 1 - tail);
}

Value sum_of_lanes(Value vector) { return reduce_lanes(vector, std::plus{}); }
Value max_of_lanes(Value vector) { return reduce_lanes(vector, larger_number); }

Value sum_of_threads(Value value, int threads) {
  return reduce_threads(value, checked_threads(threads), std::plus{});
}

Value max_of_threads(Value value, int threads) {
  return reduce_threads(value, checked_threads(threads), larger_number);
}

}  // namespace kiln::ir
