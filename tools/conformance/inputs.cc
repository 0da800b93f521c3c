#include "tools/conformance/inputs.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "tools/conformance/encoding.h"
#include "tools/conformance/random.h"

namespace kiln::conformance {
namespace {

std::vector<double> extreme_values(DType dtype) {
  std::vector<double> values = {std::numeric_limits<double>::quiet_NaN()};
  // 1e-6 is subnormal in f16. In f32, erf saturates before 6 and exp overflows between 88 and 89.
  for (const double magnitude : {0.0, 1e-30, 1e-6, 6.0, 20.0, 88.0, 89.0, 100.0, 1e4,
                                 largest_finite(dtype), std::numeric_limits<double>::infinity()}) {
    values.push_back(round_to(magnitude, dtype));
    values.push_back(round_to(-magnitude, dtype));
  }
  return values;
}

/// Fills even rows' gates with extreme values, and odd rows' other operands. The two never meet:
/// an infinity times a gate that underflows in f32 has no single right answer.
void plant_extremes(const Activation& op, Matrix& x) {
  const std::vector<double> extremes = extreme_values(op.dtype);
  const std::int64_t cols = op.output_cols();
  for (std::int64_t row = 0; row < x.rows; ++row) {
    for (std::int64_t col = 0; col < cols; ++col) {
      const double extreme = extremes[(row + col) % extremes.size()];
      if (op.formula.gated() && row % 2 == 1) {
        x(row, col) = 1;
        x(row, cols + col) = extreme;
      } else {
        x(row, col) = extreme;
      }
    }
  }
}

/// A copy of `rows` rows, in each of which the second half repeats the first.
template <typename T>
std::vector<T> with_equal_halves(std::span<const T> array, std::int64_t rows) {
  std::vector<T> result(array.begin(), array.end());
  const std::int64_t length = std::ssize(array) / rows;
  for (auto row = result.begin(); row != result.end(); row += length) {
    std::copy_n(row, length / 2, row + length / 2);
  }
  return result;
}

/// Each half of K sums to several times the largest f16, and the second nearly undoes the first.
/// That takes an even number of whole groups.
Inputs cancelling_inputs(const Gemv& op, std::int64_t rows, Random& random) {
  const WeightType& type = op.weights;
  Matrix x = random.matrix(rows, type.k, op.dtype, /*deviation=*/16384);
  const std::int64_t half = type.k / 2;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t k = 0; k < half; ++k) {
      x(row, half + k) = round_to(x(row, k) * -63 / 64, op.dtype);
    }
  }
  const Weights weights = random.weights(type, /*gain=*/16);
  return {.x = std::move(x),
          .weights = Weights(type, with_equal_halves(weights.codes(), type.n),
                             with_equal_halves(weights.scales(), type.n),
                             with_equal_halves(weights.zeros(), type.n))};
}

Inputs inputs_for(const Activation& op, const Case& test, Random& random) {
  Inputs inputs{.x = random.matrix(test.rows, op.cols, op.dtype, /*deviation=*/2)};
  if (test.values == Values::Extreme) plant_extremes(op, inputs.x);
  if (op.bias) inputs.bias = random.matrix(1, op.cols, op.dtype);
  return inputs;
}

Inputs inputs_for(const Gemv& op, const Case& test, Random& random) {
  Inputs inputs = test.values == Values::Extreme
                      ? cancelling_inputs(op, test.rows, random)
                      : Inputs{.x = random.matrix(test.rows, op.weights.k, op.dtype),
                               .weights = random.weights(op.weights)};
  if (op.bias) inputs.bias = random.matrix(1, op.weights.n, op.dtype);
  return inputs;
}

}  // namespace

Inputs make_inputs(const Case& test, std::uint64_t seed) {
  Random random(seed, test.name);
  return std::visit([&](const auto& op) { return inputs_for(op, test, random); }, test.op);
}

}  // namespace kiln::conformance
