#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "tools/conformance/suite.h"

namespace kiln::conformance {
namespace {

void add_argmaxes(CaseList& list) {
  // Values of bf16 often tie.
  add(list, Argmax{50257, BF16, true}, {{0}, {1}, invariant(3), extreme(4)});
  add(list, Argmax{1}, {{2}});
  add(list, Argmax{13, F16, true}, {{5, Misaligned}, extreme(4)});
  add(list, Argmax{4100, F32}, {{3, Strided}, extreme(4)});
}

std::string spell_argmax(const Argmax& op, const Case& test) {
  return fmt::format("argmax/{}/m{}_c{}", to_string(op.dtype), test.rows, op.cols) +
         flag(op.maximum, "maximum");
}

Inputs argmax_inputs(const Argmax& op, const Case& test, Random& random) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  Matrix x = random.matrix(test.rows, op.cols, op.dtype);
  if (test.values == Extreme) {
    for (std::int64_t col = 0; col < op.cols; ++col) {
      x(0, col) = -kInfinite;
      x(1, col) = col < 2 ? -1 : col % 2 == 0 ? -0.0 : 0.0;
    }
    x(2, op.cols - 1) = 100;
    x(3, 1) = kInfinite;
    x(3, op.cols / 2) = x(3, op.cols - 1) = std::numeric_limits<double>::quiet_NaN();
  }
  return {.tensors = {{"x", x}}};
}

Expectations argmax_reference(const Argmax& op, const Inputs& inputs, Path /*path*/) {
  Expected ids = Expected::zeros(inputs.rows(), 1, /*ulps=*/0);
  Expected maximum = ids;
  for (std::int64_t row = 0; row < inputs.rows(); ++row) {
    const std::vector<double> x = inputs["x"].slice(row, 1).values;
    auto best = std::ranges::find_if(x, [](double value) { return std::isnan(value); });
    if (best == x.end()) best = std::ranges::max_element(x);
    ids.values(row, 0) = static_cast<double>(best - x.begin());
    maximum.values(row, 0) = *best;
  }
  Expectations expectations = {{"ids", ids}};
  if (op.maximum) expectations.emplace("maximum", maximum);
  return expectations;
}

}  // namespace

Suite<Argmax> suite_of(const Argmax& /*op*/) {
  return {add_argmaxes, spell_argmax, argmax_inputs, argmax_reference};
}

}  // namespace kiln::conformance
