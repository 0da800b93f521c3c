#include "lib/formula/functions.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "lib/ir/math.h"

namespace kiln::ops {
namespace {

using ir::Value;
using Operands = std::span<const Value>;

Value negate(Value a) { return -1 * a; }
Value add(Value a, Value b) { return a + b; }
Value subtract(Value a, Value b) { return a - b; }
Value multiply(Value a, Value b) { return a * b; }
Value divide(Value a, Value b) { return a / b; }

Value number(Value condition) {
  return select(condition, condition.builder->constant(ir::Scalar::F32, 1), 0);
}
Value less(Value a, Value b) { return number(a < b); }
Value greater(Value a, Value b) { return less(b, a); }
// Not the opposite of `greater`, since no comparison with NaN holds.
Value at_most(Value a, Value b) { return select(equal(a, b), 1, less(a, b)); }
Value at_least(Value a, Value b) { return at_most(b, a); }
Value where(Value condition, Value a, Value b) { return select(equal(condition, 0), b, a); }

Value minimum(Value a, Value b) { return select(b < a, b, a); }
Value maximum(Value a, Value b) { return select(b > a, b, a); }
Value clamp(Value a, Value low, Value high) { return minimum(maximum(a, low), high); }

Value relu(Value x) { return select(x > 0, x, 0); }
Value silu(Value x) { return x * reciprocal(one_plus_decay(x)); }
Value silu_on_gpu(Value x) { return x * reciprocal(one_plus_decay_on_gpu(x)); }
Value gelu(Value x) { return x * normal_cdf(x); }
Value gelu_quick(Value x) { return x * sigmoid(1.702 * x); }

// (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel for negative z.
Value gelu_tanh(Value x) {
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * fma(x * x, kSlope * 0.044715, kSlope));
}

template <Value (*Lower)(Value)>
constexpr Function unary(std::string_view name, Syntax syntax = Syntax::Call) {
  return {name, syntax, 1, [](Operands v) { return Lower(v[0]); }};
}

template <Value (*Lower)(Value, Value)>
constexpr Function binary(std::string_view name, Syntax syntax = Syntax::Call) {
  return {name, syntax, 2, [](Operands v) { return Lower(v[0], v[1]); }};
}

template <Value (*Lower)(Value, Value, Value)>
constexpr Function ternary(std::string_view name) {
  return {name, Syntax::Call, 3, [](Operands v) { return Lower(v[0], v[1], v[2]); }};
}

template <Value (*Lower)(Value), Value (*OnGpu)(Value) = Lower>
constexpr Function activation(std::string_view name) {
  Function function = unary<Lower>(name);
  function.is_activation = true;
  function.lower_on_gpu = unary<OnGpu>(name).lower;
  return function;
}

constexpr std::array kFunctions = {
    binary<less>("<", Syntax::Comparison),
    binary<greater>(">", Syntax::Comparison),
    binary<at_most>("<=", Syntax::Comparison),
    binary<at_least>(">=", Syntax::Comparison),
    binary<add>("+", Syntax::Sum),
    binary<subtract>("-", Syntax::Sum),
    binary<multiply>("*", Syntax::Product),
    binary<divide>("/", Syntax::Product),
    unary<negate>("-", Syntax::Prefix),
    ternary<where>("where"),
    unary<ir::abs>("abs"),
    binary<minimum>("min"),
    binary<maximum>("max"),
    ternary<clamp>("clamp"),
    unary<ir::sqrt>("sqrt"),
    unary<ir::exp>("exp"),
    unary<ir::log>("log"),
    unary<ir::erf>("erf"),
    unary<ir::tanh>("tanh"),
    unary<ir::sigmoid>("sigmoid"),
    activation<relu>("relu"),
    activation<silu, silu_on_gpu>("silu"),
    activation<gelu>("gelu"),
    activation<gelu_tanh>("gelu_tanh"),
    activation<gelu_quick>("gelu_quick"),
};

}  // namespace

std::span<const Function> functions() { return kFunctions; }

const Function* find_function(std::string_view name, Syntax syntax) {
  const auto* const found = std::ranges::find_if(kFunctions, [&](const Function& function) {
    return function.name == name && function.syntax == syntax;
  });
  return found == kFunctions.end() ? nullptr : found;
}

}  // namespace kiln::ops
