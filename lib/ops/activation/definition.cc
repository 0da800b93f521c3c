#include "lib/ops/definition.h"

#include <cmath>

#include "lib/ops/activation/schedule.h"
#include "lib/support/error.h"
#include "lib/support/math.h"

namespace kiln {

std::int64_t Activation::output_cols() const { return formula.gated() ? cols / 2 : cols; }

DType Activation::x_dtype() const { return dequant_scales ? DType::I32 : dtype; }

DType Activation::y_dtype() const { return quantization ? quantization->dtype : dtype; }

std::int64_t Activation::scales_per_row() const {
  if (!quantization || quantization->mode == ScaleMode::Static) return 0;
  const bool grouped = quantization->mode == ScaleMode::PerGroup && quantization->group > 0;
  return grouped ? ceil_div(output_cols(), quantization->group) : 1;
}

namespace ops {
namespace {

std::vector<Field> activation_fields(Activation& op) {
  return {{"formula", &op.formula},
          {"dtype", &op.dtype},
          {"cols", &op.cols},
          {"dequant_scales", &op.dequant_scales},
          {"bias", &op.bias},
          {"shift", &op.shift},
          {"smooth", &op.smooth},
          {"rounding", &op.rounding},
          {"quantization", &op.quantization, {}, "to"}};
}

struct QuantizerDefaults {
  float bound;
  float min_scale;
};

QuantizerDefaults quantizer_defaults(DType dtype) {
  return dtype == DType::F8E4M3 ? QuantizerDefaults{448, 1.0F / (448 * 512)}
                                : QuantizerDefaults{127, 0x1p-23F};
}

void check_quantizer(const Quantization& quantization, const QuantizationArgs& args) {
  const bool i8 = quantization.dtype == DType::I8;
  const QuantizerDefaults usual = quantizer_defaults(quantization.dtype);
  const float low = args.min_bound.value_or(-usual.bound);
  const float high = args.max_bound.value_or(usual.bound);
  const float min_scale = args.min_scale.value_or(usual.min_scale);
  const auto fits = [i8](float bound) {
    return i8 ? bound >= -128 && bound <= 127 && bound == std::trunc(bound)
              : std::fabs(bound) <= 448;
  };
  require(fits(low) && fits(high), "the bounds are {} and {}, but must be {}", low, high,
          i8 ? "integers from -128 to 127" : "within -448 and 448");
  require(low < high,
          "the bounds are {} and {}, which would make every output the same; min_bound must be "
          "below max_bound",
          low, high);
  require(std::isfinite(args.multiplier), "the multiplier is {}, but must be finite",
          args.multiplier);
  require(
      quantization.mode == ScaleMode::Static ||
          (high > 0 && args.max_amax > 0 && args.max_scale > 0 && min_scale > 0),
      "max_bound, max_amax, max_scale and min_scale are {}, {}, {} and {}, but must be positive",
      high, args.max_amax, args.max_scale, min_scale);
}

// The usual parameters come first, where they share a cache line.
Signature activation_signature(const Activation& op) {
  const ActivationArgs a;
  const QuantizationArgs& q = a.quantization;
  const QuantizerDefaults usual = quantizer_defaults(op.y_dtype());
  const std::int64_t width = op.output_cols();
  const std::int64_t groups = op.scales_per_row();
  constexpr std::string_view kPerInput = "one value for each column of x";
  constexpr std::string_view kPerOutput = "one value for each column of the result";
  Signature s(a);
  s.input(a.x, {"x", "the input", op.x_dtype(), kEachRow, op.cols});
  s.output(a.y, {"y", "the result", op.y_dtype(), kEachRow, width, true, {"x"}});
  s.stride(a.x_stride, "x_stride", "x");
  s.stride(a.y_stride, "y_stride", "y");
  s.rows(a.rows);
  s.number(q.multiplier, "multiplier", "the static scale");
  s.number(q.min_bound, "min_bound", "the smallest output", -usual.bound);
  s.number(q.max_bound, "max_bound", "the largest output", usual.bound);
  s.number(q.max_amax, "max_amax", "a cap on the magnitude that sets a scale");
  s.number(q.max_scale, "max_scale", "the largest scale");
  s.number(q.min_scale, "min_scale", "the smallest scale", usual.min_scale);
  s.output(q.scales, {"scales", "the dynamic scales", DType::F32, kEachRow, groups, groups > 0});
  s.stride(q.row_stride, "scale_row_stride", "scales");
  s.column_stride(q.group_stride, "scale_group_stride", "scales");
  s.input(a.dequant_scales,
          {"dequant_scales", kPerInput, DType::F32, 1, op.cols, op.dequant_scales});
  s.input(a.bias, {"bias", kPerInput, op.dtype, 1, op.cols, op.bias});
  s.input(a.shift, {"shift", kPerOutput, op.dtype, 1, width, op.shift});
  s.input(a.smooth, {"smooth", kPerOutput, op.dtype, 1, width, op.smooth});
  s.formula(a.parameters, &op.formula);
  if (const std::optional<Quantization> how = op.quantization) {
    s.require_of<ActivationArgs>(
        [how](const auto& args) { check_quantizer(*how, args.quantization); });
  }
  return s;
}

std::vector<Strategy> activation_strategies(const Activation& op, const Target& target) {
  const auto plan = [&] {
    Plan plan;
    for (const ActivationSchedule& schedule : schedule_activation(op, target)) {
      plan.classes.push_back(untuned(activation_program(op, schedule), schedule.size_class));
    }
    return plan;
  };
  return {{plain_family(target), "", plan}};
}

}  // namespace

Definition<Activation> definition_of(const Activation& /*op*/) {
  return {.kind = "activation",
          .summary = "y = (act(x + bias) + shift) * smooth, optionally quantised",
          .fields = activation_fields,
          .check = [](const Activation& op) { check_width(op.formula, "cols", op.cols); },
          .signature = activation_signature,
          .strategies = activation_strategies};
}

}  // namespace ops
}  // namespace kiln
