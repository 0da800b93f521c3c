#include "tools/kiln/grammar/operations.h"

#include "lib/ops/json.h"

namespace kiln::cli {
namespace {

void add_shape(const Command& command, WeightType& weights) {
  command.option("--n", "N", weights.n, "Output channels", parse_extent).required();
  command.option("--k", "K", weights.k, "Input channels", parse_extent).required();
}

std::string help_for(const ops::Field& field, const ops::Signature& signature) {
  if (!field.help.empty()) return std::string(field.help);
  if (std::holds_alternative<DType*>(field.value)) return "f32, f16 or bf16";
  const auto operand = std::ranges::find(signature.operands(), field.name, &OperandInfo::name);
  return operand != signature.operands().end() ? fmt::format("With {}", operand->summary) : "";
}

}  // namespace

Option add_quantization(const Command& command, QuantizationFlags& flags) {
  const auto number = [&](const std::string& name, auto& field, const std::string& description) {
    return command.option(name, "NUMBER", field, description, parse_float);
  };
  QuantizationArgs& limits = flags.limits;
  const Option scale = number("--quant-scale", flags.scale,
                              "If positive, store y times this times --quant-max-bound: as f8e4m3 "
                              "if that bound is 448, else as i8. It needs the bounds");
  command.option("--quant-round-type", "R", flags.round_type,
                 "Ties in i8 go to even for 0 (default), else away from zero",
                 in_range(std::numeric_limits<int>::min()));
  number("--quant-max-bound", limits.max_bound,
         "The largest quantised output (default 0; with --quant-dtype, 127 or 448)");
  number("--quant-min-bound", limits.min_bound,
         "The smallest quantised output (default 0; with --quant-dtype, -127 or -448)");

  const Option dynamic =
      command.option("--quant-dtype", "i8|f8e4m3", flags.dtype,
                     "Store y / s. The kernel finds each scale s from the largest magnitude amax: "
                     "s = max(min(min(amax, max_amax) / max_bound, max_scale), min_scale)",
                     one_of<DType>({{"i8", DType::I8}, {"f8e4m3", DType::F8E4M3}}));
  dynamic.excludes(scale);
  for (const Option option :
       {command.option("--quant-per", "token|GROUP", flags.group,
                       "One scale for each token (default), or for each GROUP outputs",
                       parse_scale_group),
        command.flag("--quant-power-of-two", flags.power_of_two, "Round scales up to powers of 2"),
        number("--quant-max-amax", limits.max_amax, "The largest amax that counts towards a scale"),
        number("--quant-max-scale", limits.max_scale, "The largest scale"),
        number("--quant-min-scale", limits.min_scale, "The smallest scale")}) {
    option.needs(dynamic);
  }
  return dynamic;
}

void add_int8_activations(const Command& command, bool& allowed) {
  command.flag("--int8-activations", allowed, "Let a CPU round x to int8: faster, and coarser");
}

void add_gather_once(const Command& command, bool& allowed) {
  command.flag("--gather-once", allowed,
               "Let a gemv apply an activation order to x in a workspace: faster on NVIDIA");
}

void add_packing(const Command& command, GemvFlags& flags) {
  add_format(command, flags.op.weights.format);
  add_formula(command, flags.formula);
  add_dtype(command, flags.op.dtype);
}

void add_fusions(const Command& command, Gemv& op) {
  command.operand("--bias", op.bias, kBiasHelp);
  const Option norm =
      command.flag("--norm-weight", kNormHelp, [&op] { op.rms_norm = op.x_scale = true; });
  add_gemv_stages(command, op, norm);
}

void add_gemv(const Command& command, GemvFlags& flags) {
  add_shape(command, flags.op.weights);
  add_packing(command, flags);
  add_fusions(command, flags.op);
}

void add_dequantize(const Command& command, DequantizeFlags& flags) {
  add_shape(command, flags.gemv.op.weights);
  add_packing(command, flags.gemv);
  add_output_dtype(command, flags.gemv.op.output_dtype);
}

void add_activation(const Command& command, ActivationFlags& flags) {
  Activation& op = flags.op;
  add_formula(command, flags.formula);
  command.option("--cols", "C", op.cols, "The width of x", parse_extent).required();
  add_dtype(command, op.dtype);
  command.operand("--bias", op.bias, kBiasHelp);
  add_activation_stages(command, op, flags.output_bias);
  add_quantization(command, flags.quantization);
}

Command add_kind(const Command& group, const Operation& op) {
  return group.add(std::string(ops::kind_of(op)), std::string(ops::summary_of(op)));
}

std::vector<Operation> kinds_with_derived_options() {
  std::vector<Operation> kinds = ops::every_kind();
  std::erase_if(kinds, [](const Operation& op) {
    return std::holds_alternative<Activation>(op) || std::holds_alternative<Gemv>(op) ||
           std::holds_alternative<Gemm>(op) || std::holds_alternative<Dequantize>(op);
  });
  return kinds;
}

std::string option_for(std::string_view name) {
  std::string option = fmt::format("--{}", name);
  std::ranges::replace(option, '_', '-');
  return option;
}

void add_field(const Command& command, const ops::Field& field, const ops::Signature& signature) {
  const std::string help = help_for(field, signature);
  if (const auto* const flag = std::get_if<bool*>(&field.value)) {
    command.flag(option_for(field.name), **flag, help);
  } else if (const auto* const extent = std::get_if<std::int64_t*>(&field.value)) {
    const bool has_default = **extent > 0;
    const Option option =
        command.option(option_for(field.name), "COUNT", **extent, help, parse_extent);
    if (!has_default) option.required();
  } else if (const auto* const count = std::get_if<std::optional<std::int64_t>*>(&field.value)) {
    command.option(option_for(field.name), "COUNT", **count, help, parse_extent);
  } else {
    command.add_option(option_for(field.name), "NAME|JSON", help, [field](const std::string& text) {
      const io::Json value =
          text.starts_with('{') ? io::parse_json_object("it", text) : io::Json(text);
      ops::read_field({value, "it"}, field);
    });
  }
}

void add_fields(const Command& command, Operation& op) {
  const ops::Signature signature = ops::signature_of(op);
  for (const ops::Field& field : ops::fields_of(op)) add_field(command, field, signature);
}

}  // namespace kiln::cli
