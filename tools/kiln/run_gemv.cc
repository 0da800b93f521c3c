#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "tools/kiln/run.h"

namespace kiln::cli {
namespace {

struct RunGemvOptions : RunOptions {
  std::optional<std::string> bias;
  FormulaFlags formula;
  WeightsFlags weights;
  std::optional<std::int64_t> expert;
  float alpha = GemvArgs{}.alpha;
  std::optional<std::string> x_scale;
  std::optional<std::string> norm_weight;
  float epsilon = GemvArgs{}.epsilon;
  std::optional<std::string> x_residual;
  std::optional<std::string> x_sum_output;
  std::optional<std::string> residual;
  std::optional<DType> output_dtype;
  bool int8_activations = false;
  bool gather_once = false;
  TuningTable tuning;
  bool is_gemm = false;
};

Gemv operation_of(const RunGemvOptions& options, const WeightType& type, const io::Tensor& x) {
  require(is_float(x.dtype()), "--x '{}' is {}, but must be f32, f16 or bf16", options.x,
          to_string(x.dtype()));
  require(x.shape().back() == type.k,
          "--x '{}' has the shape {}, but its last axis must be K = {}, as the weights are {} x {}",
          options.x, io::format_shape(x.shape()), type.k, type.n, type.k);
  return {.weights = type,
          .dtype = x.dtype(),
          .bias = options.bias.has_value(),
          .activation = resolve(options.formula),
          .residual = options.residual.has_value(),
          .x_scale = options.x_scale || options.norm_weight,
          .rms_norm = options.norm_weight.has_value(),
          .x_residual = options.x_residual.has_value(),
          .output_dtype = options.output_dtype,
          .int8_activations = options.int8_activations,
          .gather_once = options.gather_once};
}

ExitStatus run_gemv_command(const RunGemvOptions& options) {
  check_outputs(options, options.x_sum_output);
  const Weights weights = load_weights(options.weights);
  const std::int64_t experts = weights.type().experts;
  require(experts == 1 || options.expert, "the weights are a stack of {}; choose one with --expert",
          experts);
  require(options.expert < experts, "--expert must be below {}", experts);
  const io::Tensor x = read_x(options);
  const Gemv op = operation_of(options, weights.type(), x);
  const Results results = run_operation(
      options, as_product(op, options.is_gemm), x,
      {.files = {{"bias", {options.bias}},
                 {"x_scale", op.rms_norm ? OperandFile{options.norm_weight, "--norm-weight"}
                                         : OperandFile{options.x_scale}},
                 {"x_residual", {options.x_residual}},
                 {"residual", {options.residual}}},
       .numbers = {{"alpha", options.alpha},
                   {"epsilon", options.epsilon},
                   {"expert", experts > 1 ? std::optional<float>(options.expert) : std::nullopt}},
       .weights = {{"weights", weights}},
       .tuning = options.tuning});
  if (options.x_sum_output) io::write_tensor(*options.x_sum_output, results.at("x_sum"));
  io::write_tensor(options.output, results.at("y"));
  return ExitStatus::Success;
}

}  // namespace

void declare_run_gemv(const Command& command, bool is_gemm) {
  RunGemvOptions& options = command.calls(run_gemv_command);
  options.is_gemm = is_gemm;
  add_weights(command, options.weights);
  command.option("--expert", "INDEX", options.expert,
                 "Which matrix to take, if the weights are a stack",
                 in_range<std::int64_t>(0, kMaxExperts));
  add_run_options(command, options);
  command.operand("--bias", options.bias, kBiasHelp);
  add_formula(command, options.formula);
  command.option("--alpha", "NUMBER", options.alpha, "A factor of the product (default 1)",
                 parse_float);
  const Option norm = command.operand("--norm-weight", options.norm_weight, kNormHelp);
  command.option("--epsilon", "NUMBER", options.epsilon, kEpsilonHelp, parse_float).needs(norm);
  const Option x_residual = add_gemv_stages(command, options, norm);
  command
      .option("--x-sum-output", kOutputFile, options.x_sum_output, "Receives x plus --x-residual")
      .needs(x_residual);
  add_tuning(command, options.tuning);
  command.footer(
      "The weights w are [N, K], and x is [..., K]. Here norm(x) is x itself, x times --x-scale, "
      "or the RMSNorm of x with --norm-weight. A gated activation halves the last axis of y.");
}

}  // namespace kiln::cli
