#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include <fmt/core.h>

#include "tools/conformance/encoding.h"
#include "tools/conformance/ops/activation/cases.h"
#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {
namespace {

std::string spell_quantization(const Quantization& quantization) {
  std::string name = fmt::format("_to_{}", to_string(quantization.dtype));
  if (quantization.mode == ScaleMode::PerGroup) name += fmt::format("_g{}", quantization.group);
  return name + flag(quantization.mode == ScaleMode::PerRow, "per_row") +
         flag(quantization.ties == Ties::AwayFromZero, "away") +
         flag(quantization.power_of_two, "pow2");
}

std::string spell_activation(const Activation& op, const Case& test) {
  const auto sets = [&](std::string_view name) { return test.numbers.contains(name); };
  return fmt::format("activation/{}/{}/m{}_c{}", label_of(op.formula), to_string(op.dtype),
                     test.rows, op.cols) +
         flag(op.dequant_scales, "i32") + flag(op.bias, "bias") + flag(op.shift, "shift") +
         flag(op.smooth, "smooth") + flag(op.rounding == Rounding::Stepwise, "stepwise") +
         (op.quantization ? spell_quantization(*op.quantization) : "") +
         flag(!test.parameters.empty(), "parameters") +
         flag(sets("min_bound") || sets("max_bound"), "bounds") +
         flag(sets("max_amax") || sets("max_scale") || sets("min_scale"), "limits");
}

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

Inputs activation_inputs(const Activation& op, const Case& test, Random& random) {
  // Integers that f16 cannot hold, and scales that bring them back to the size of the floats.
  const double unit = op.dequant_scales ? 1e5 : 1;
  Inputs inputs;
  inputs.tensors["x"] = random.matrix(test.rows, op.cols, op.x_dtype(), /*deviation=*/2 * unit);
  if (test.values == Values::Extreme) plant_extremes(op, inputs.tensors["x"]);
  if (op.bias) inputs.tensors["bias"] = random.matrix(1, op.cols, op.dtype);
  if (op.dequant_scales)
    inputs.tensors["dequant_scales"] = random.matrix(1, op.cols, DType::F32, 1 / unit);
  if (op.shift) inputs.tensors["shift"] = random.matrix(1, op.output_cols(), op.dtype);
  if (op.smooth) inputs.tensors["smooth"] = random.matrix(1, op.output_cols(), op.dtype);
  return inputs;
}

QuantizationArgs quantization_args(const Inputs& inputs) {
  constexpr float kNoLimit = std::numeric_limits<float>::infinity();
  const auto given = [&](std::string_view name) {
    return inputs.numbers.contains(name) ? std::optional(inputs.numbers.at(name)) : std::nullopt;
  };
  return {.multiplier = inputs.number("multiplier", 1),
          .min_bound = given("min_bound"),
          .max_bound = given("max_bound"),
          .max_amax = inputs.number("max_amax", kNoLimit),
          .max_scale = inputs.number("max_scale", kNoLimit),
          .min_scale = given("min_scale")};
}

/// The slack is that of `Bounded` arithmetic. A quantised code must be what some value within the
/// slack rounds to.
Expectations activation_reference(const Activation& op, const Inputs& inputs, Path /*path*/) {
  std::optional<DType> stepwise;
  if (op.rounding == Rounding::Stepwise) stepwise = op.dtype;
  const auto stage = [&](Bounded v) { return stepwise ? rounded(v, *stepwise) : v; };

  Expected y = Expected::zeros(inputs["x"].rows, op.output_cols());
  for (std::int64_t row = 0; row < inputs["x"].rows; ++row) {
    std::vector<Bounded> operands;
    for (std::int64_t col = 0; col < op.cols; ++col) {
      Bounded v = inputs["x"](row, col);
      if (op.dequant_scales) v = stage(rounded(v, DType::F32) * inputs["dequant_scales"](0, col));
      if (op.bias) v = stage(v + inputs["bias"](0, col));
      operands.push_back(v);
    }
    const std::vector<Bounded> activated =
        activate(op.formula, operands, inputs.parameters, stepwise);
    for (std::int64_t col = 0; col < y.values.cols; ++col) {
      Bounded v = stage(activated.at(col));
      if (op.shift) v = stage(v + inputs["shift"](0, col));
      if (op.smooth) v = stage(v * inputs["smooth"](0, col));
      y.set(row, col, v);
    }
  }
  if (op.quantization) return quantize(y, *op.quantization, quantization_args(inputs));
  return {{"y", y}};
}

}  // namespace

Suite<Activation> suite_of(const Activation& /*op*/) {
  return {add_activations, spell_activation, activation_inputs, activation_reference};
}

}  // namespace kiln::conformance
