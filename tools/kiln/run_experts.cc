#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "tools/kiln/run.h"

namespace kiln::cli {
namespace {

struct RunExpertsOptions : RunOptions {
  std::string ids;
  std::string routing;
  std::string weights;
  std::optional<std::string> layer;
  FormulaFlags formula;
  bool routing_on_input = false;
  std::optional<std::string> norm_weight;
  float epsilon = ExpertsArgs{}.epsilon;
  std::optional<std::string> residual;
  std::optional<DType> output_dtype;
  bool int8_activations = false;
  bool gemm = false;
};

std::string chosen_layer(const Checkpoint& model, const RunExpertsOptions& options) {
  if (options.layer) return *options.layer;
  const std::vector<std::string> layers = model.expert_layers();
  require(!layers.empty(), "'{}' has no layer of experts", options.weights);
  require(layers.size() == 1, "'{}' has the layers of experts {}; choose one with --layer",
          options.weights, io::quote_some(layers));
  return layers.front();
}

// `op` is as the checkpoint has it.
Experts complete(Experts op, const RunExpertsOptions& options, const io::Tensor& x) {
  require(is_float(x.dtype()), "--x '{}' is {}, but must be f32, f16 or bf16", options.x,
          to_string(x.dtype()));
  const io::Shape slots = io::read_tensor(options.ids).shape();
  require(!slots.empty(), "--ids '{}' needs an axis for the slots of a token", options.ids);
  const Formula activation = resolve(options.formula).value_or(Formula::named("swiglu"));
  require(activation.gated() == op.activation.gated(),
          "these experts have {} gate, so {} does not suit them; give --act",
          op.activation.gated() ? "a" : "no", activation.name());
  op.top_k = slots.back();
  op.dtype = x.dtype();
  op.activation = activation;
  if (options.formula.pairing) op.pairing = options.formula.pairing;
  op.routing_on_input = options.routing_on_input;
  op.rms_norm = op.x_scale = options.norm_weight.has_value();
  op.residual = options.residual.has_value();
  op.output_dtype = options.output_dtype;
  op.int8_activations = options.int8_activations;
  op.gemm = options.gemm;
  return op;
}

ExitStatus run_experts_command(const RunExpertsOptions& options) {
  check_outputs(options, std::nullopt);
  const Checkpoint model(options.weights, WeightForm::Native);
  const std::string layer = chosen_layer(model, options);
  const io::Tensor x = read_x(options);
  const Experts op = complete(model.experts(layer), options, x);
  const ExpertWeights weights = model.expert_weights(layer);

  Launch launch{.files = {{"ids", {options.ids}},
                          {"routing", {options.routing}},
                          {"x_scale", {options.norm_weight, "--norm-weight"}},
                          {"residual", {options.residual}}},
                .numbers = {{"epsilon", options.epsilon}},
                .weights = {{"up", weights.up}, {"down", weights.down}}};
  if (weights.gate) launch.weights.emplace("gate", *weights.gate);
  for (const auto& [name, bias] : {std::pair("gate_bias", &weights.gate_bias),
                                   {"up_bias", &weights.up_bias},
                                   {"down_bias", &weights.down_bias}}) {
    if (!bias->empty())
      launch.tensors.emplace(name, io::Tensor::from_floats(DType::F32, {std::ssize(*bias)}, *bias));
  }
  io::write_tensor(options.output, run_operation(options, op, x, launch).at("y"));
  return ExitStatus::Success;
}

}  // namespace

void declare_run_experts(const Command& command) {
  RunExpertsOptions& options = command.calls(run_experts_command);
  add_run_options(command, options);
  command.option("--ids", kTensor, options.ids, "The experts of each token, as i32 [..., k]")
      .required();
  command.option("--routing", kTensor, options.routing, "The routing weight of each id, [..., k]")
      .required();
  command
      .option("--weights", kCheckpoint, options.weights,
              "A Kiln file, a Hugging Face directory or a GGUF file")
      .required();
  command.option(
      "--layer", "PREFIX", options.layer,
      "The layer of experts, such as model.layers.0.mlp.experts or blk.0 (default: the only one)");
  add_formula(command, options.formula);
  command.flag("--routing-on-input", options.routing_on_input,
               "Multiply x by the routing weights, instead of the outputs of the experts");
  const Option norm = command.operand("--norm-weight", options.norm_weight, kNormHelp);
  command.option("--epsilon", "NUMBER", options.epsilon, kEpsilonHelp, parse_float).needs(norm);
  command.operand("--residual", options.residual, "A tensor to add to the result");
  add_output_dtype(command, options.output_dtype);
  add_int8_activations(command, options.int8_activations);
  command.flag("--gemm", options.gemm, "Take faster kernels for many tokens; not batch-invariant");
  command.footer(
      "The biases come from the checkpoint, and k from the last axis of --ids. The activation is "
      "swiglu by default.");
}

}  // namespace kiln::cli
