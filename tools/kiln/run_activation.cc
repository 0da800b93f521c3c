#include "lib/io/safetensors.h"
#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "tools/kiln/run.h"

namespace kiln::cli {
namespace {

struct RunActivationOptions : RunOptions {
  std::optional<std::string> bias;
  FormulaFlags formula;
  std::optional<std::string> dequant_scales;
  std::optional<std::string> shift;
  std::optional<std::string> smooth;
  std::optional<std::string> output_bias;
  Rounding rounding = Rounding::Once;
  QuantizationFlags quantization;
  std::optional<std::string> scales_output;
};

bool scales_go_beside_y(const RunActivationOptions& options) {
  return options.quantization.dtype && !options.scales_output;
}

DType compute_dtype(const RunActivationOptions& options, DType x) {
  if (x == DType::I32) {
    require(options.dtype && options.dequant_scales,
            "--x '{}' is i32, which needs --dtype and --dequant-scales", options.x);
    return *options.dtype;
  }
  require(is_float(x), "--x '{}' is {}, but must be f32, f16, bf16 or i32", options.x,
          to_string(x));
  require(!options.dequant_scales, "--dequant-scales goes only with an x of i32, which '{}' is not",
          options.x);
  return x;
}

ActivationFlags flags_of(const RunActivationOptions& options, const io::Tensor& x) {
  return {.op = {.cols = x.shape().back(),
                 .dtype = compute_dtype(options, x.dtype()),
                 .bias = options.bias.has_value(),
                 .dequant_scales = options.dequant_scales.has_value(),
                 .shift = options.shift.has_value(),
                 .smooth = options.smooth.has_value(),
                 .rounding = options.rounding},
          .formula = options.formula,
          .output_bias = options.output_bias.has_value(),
          .quantization = options.quantization};
}

ExitStatus run_activation_command(const RunActivationOptions& options) {
  check_outputs(options, options.scales_output);
  require(!scales_go_beside_y(options) ||
              io::output_format(options.output) == io::TensorFormat::Safetensors,
          "'{}' cannot hold the scales as well; add --scales-output, or write a .safetensors file",
          options.output);
  const io::Tensor x = read_x(options);
  const auto [op, limits] = resolve(flags_of(options, x));
  const Results results = run_operation(
      options, op, x,
      {.files = {{"bias", {options.bias}},
                 {"dequant_scales", {options.dequant_scales}},
                 {"shift", options.output_bias ? OperandFile{options.output_bias, "--output-bias"}
                                               : OperandFile{options.shift}},
                 {"smooth", {options.smooth}}},
       .numbers = {{"multiplier", limits.multiplier},
                   {"min_bound", limits.min_bound},
                   {"max_bound", limits.max_bound},
                   {"max_amax", limits.max_amax},
                   {"max_scale", limits.max_scale},
                   {"min_scale", limits.min_scale}}});
  if (scales_go_beside_y(options)) {
    io::write_safetensors(options.output,
                          {{"y", results.at("y")}, {"scales", results.at("scales")}});
  } else {
    if (options.scales_output) io::write_tensor(*options.scales_output, results.at("scales"));
    io::write_tensor(options.output, results.at("y"));
  }
  return ExitStatus::Success;
}

}  // namespace

void declare_run_activation(const Command& command) {
  RunActivationOptions& options = command.calls(run_activation_command);
  add_run_options(command, options);
  command.operand("--bias", options.bias, kBiasHelp);
  add_formula(command, options.formula);
  add_activation_stages(command, options, options.output_bias);
  const Option dynamic = add_quantization(command, options.quantization);
  command
      .option("--scales-output", kOutputFile, options.scales_output,
              "Receives the f32 scales, [..., groups]. Without it, -o must be a .safetensors file, "
              "which gets them as 'scales'")
      .needs(dynamic);
  command.footer(
      "y = (act(x * dequant_scales + bias) + shift) * smooth\n"
      "Give --act or --expr. A gated activation halves the last axis. The vectors before the "
      "activation are as wide as x, and those after it as wide as y. The options that Paddle's "
      "fused_bias_act has mean the same here, and follow its rules.");
}

}  // namespace kiln::cli
