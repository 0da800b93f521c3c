#include "tools/kiln/operation_flags.h"

#include <algorithm>

#include <fmt/format.h>

#include "lib/support/error.h"
#include "lib/support/overloaded.h"

namespace kiln::cli {
namespace {

[[noreturn]] void refuse_parameter(const Formula& formula, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(formula.parameters().size());
  for (const FormulaParameter& parameter : formula.parameters()) names.push_back(parameter.name);
  require(!names.empty(), "--param sets '{}', but {} has no parameters", name, formula.name());
  fail(ErrorCode::InvalidArgument, "--param sets '{}', but {} has only {}", name, formula.name(),
       fmt::join(names, ", "));
}

// A built-in activation, with the parameters and the pairing of `flags` in place of its own.
Formula adjusted(const Formula& formula, const FormulaFlags& flags) {
  std::vector<FormulaParameter> parameters = formula.parameters();
  for (const auto& [name, value] : flags.parameters) {
    const auto found = std::ranges::find(parameters, name, &FormulaParameter::name);
    if (found == parameters.end()) refuse_parameter(formula, name);
    found->value = value;
  }
  const Pairing pairing = flags.pairing.value_or(formula.pairing());
  if (parameters == formula.parameters() && pairing == formula.pairing()) return formula;
  return Formula::parse(formula.text(), parameters, pairing);
}

// All that Paddle has a rule for, with an activation that takes any width in place of the caller's.
paddle::FusedBiasActOptions paddle_options(const ActivationFlags& flags) {
  const Activation& op = flags.op;
  const QuantizationFlags& quantization = flags.quantization;
  return {.x_dtype = op.x_dtype(),
          .cols = op.cols,
          .bias = op.bias,
          .dequant_scales = op.dequant_scales,
          .shift = op.shift,
          .smooth = op.smooth,
          .act_method = "relu",
          .compute_dtype = op.dtype == DType::F32   ? "fp32"
                           : op.dtype == DType::F16 ? "fp16"
                                                    : "bf16",
          .quant_scale = quantization.scale,
          .quant_round_type = quantization.round_type,
          .quant_max_bound = quantization.limits.max_bound.value_or(0),
          .quant_min_bound = quantization.limits.min_bound.value_or(0),
          .rounding = op.rounding};
}

Quantization dynamic(DType dtype, const QuantizationFlags& flags) {
  Quantization quantization{
      .dtype = dtype, .mode = ScaleMode::PerRow, .power_of_two = flags.power_of_two};
  if (dtype == DType::I8 && flags.round_type != 0) quantization.ties = Ties::AwayFromZero;
  if (flags.group != kPerToken) {
    quantization.mode = ScaleMode::PerGroup;
    quantization.group = flags.group;
  }
  return quantization;
}

}  // namespace

std::optional<Formula> resolve(const FormulaFlags& flags) {
  for (const FormulaParameter& parameter : flags.parameters) {
    require(std::ranges::count(flags.parameters, parameter.name, &FormulaParameter::name) == 1,
            "--param sets '{}' more than once", parameter.name);
  }
  if (!flags.act && !flags.expr) {
    require(flags.parameters.empty() && !flags.pairing,
            "--param and --pairing need --act or --expr");
    return std::nullopt;
  }
  Formula formula = flags.act ? adjusted(*flags.act, flags)
                              : Formula::parse(*flags.expr, flags.parameters,
                                               flags.pairing.value_or(Pairing::GateFirst));
  require(formula.gated() || !flags.pairing, "--pairing needs a gated activation, which {} is not",
          formula.name());
  return formula;
}

paddle::Mapping resolve(const ActivationFlags& flags) {
  const std::optional<Formula> formula = resolve(flags.formula);
  require(formula.has_value(), "an activation needs --act or --expr");
  paddle::Mapping mapping = paddle::to_activation(paddle_options(flags));
  mapping.op.formula = *formula;
  if (flags.output_bias) mapping.op.shift = true;
  if (const std::optional<DType> dtype = flags.quantization.dtype) {
    mapping.op.quantization = dynamic(*dtype, flags.quantization);
    mapping.quantization = flags.quantization.limits;
  }
  return mapping;
}

Gemv resolve(const GemvFlags& flags) {
  Gemv op = flags.op;
  op.activation = resolve(flags.formula);
  return op;
}

Operation resolve(const OperationFlags& flags) {
  return std::visit(
      Overloaded{
          [](const ActivationFlags& activation) -> Operation { return resolve(activation).op; },
          [](const Operation& op) { return op; },
          [](const GemvFlags& gemv) { return as_product(resolve(gemv), gemv.is_gemm); },
          [](const DequantizeFlags& dequantize) -> Operation {
            const Gemv gemv = resolve(dequantize.gemv);
            return Dequantize{.gemv = gemv, .dtype = gemv.y_dtype()};
          },
      },
      flags);
}

}  // namespace kiln::cli
