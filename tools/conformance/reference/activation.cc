#include <cstdint>
#include <optional>
#include <vector>

#include "tools/conformance/reference.h"
#include "tools/conformance/reference/formulas.h"
#include "tools/conformance/reference/quantization.h"

namespace kiln::conformance {

Expectations reference(const Activation& op, const Inputs& inputs) {
  std::optional<DType> stepwise;
  if (op.rounding == Rounding::Stepwise) stepwise = op.dtype;
  const auto stage = [&](Bounded v) { return stepwise ? rounded(v, *stepwise) : v; };

  Expected y = Expected::zeros(inputs.x.rows, op.output_cols());
  for (std::int64_t row = 0; row < inputs.x.rows; ++row) {
    std::vector<Bounded> operands;
    for (std::int64_t col = 0; col < op.cols; ++col) {
      Bounded v = inputs.x(row, col);
      if (op.dequant_scales) v = stage(rounded(v, DType::F32) * inputs.dequant_scales(0, col));
      if (op.bias) v = stage(v + inputs.bias(0, col));
      operands.push_back(v);
    }
    const std::vector<Bounded> activated =
        activate(op.formula, operands, inputs.scalars.parameters, stepwise);
    for (std::int64_t col = 0; col < y.values.cols; ++col) {
      Bounded v = stage(activated.at(col));
      if (op.shift) v = stage(v + inputs.shift(0, col));
      if (op.smooth) v = stage(v * inputs.smooth(0, col));
      y.set(row, col, v);
    }
  }
  if (op.quantization) return quantize(y, *op.quantization, inputs.scalars.quantization);
  return {{Role::Y, y}};
}

}  // namespace kiln::conformance
