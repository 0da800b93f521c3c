#include "lib/io/tensor_file.h"
#include "lib/ops/definition.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "tools/kiln/run.h"

namespace kiln::cli {
namespace {

// For an operation whose options follow from its definition.
struct RunAnyOptions : RunOptions {
  Operation op;  // The tensors settle some of its fields later.
  WeightsFlags weights;
  // By operand.
  std::map<std::string_view, std::optional<std::string>> inputs;
  std::map<std::string_view, std::optional<std::string>> outputs;
  std::map<std::string_view, std::optional<float>> numbers;
};

bool is_width_of_x(std::string_view field) { return field == "cols" || field == "experts"; }

// The one that `-o` receives.
std::string_view first_output(std::span<const OperandInfo> operands) {
  return std::ranges::find(operands, OperandKind::Output, &OperandInfo::kind)->name;
}

ExitStatus run_any_command(const RunAnyOptions& options) {
  check_outputs(options, std::nullopt);
  for (const auto& [name, file] : options.outputs) check_outputs(options, file);
  Launch launch{.numbers = options.numbers};
  for (const auto& [name, file] : options.inputs) launch.files[name] = {file};
  const io::Tensor x = read_x(options);

  Operation op = options.op;
  for (const auto& [name, value, help, label] : ops::fields_of(op)) {
    if (is_width_of_x(name)) *std::get<std::int64_t*>(value) = x.shape().back();
    if (name == "dtype")
      *std::get<DType*>(value) =
          is_float(x.dtype()) ? x.dtype() : options.dtype.value_or(DType::F16);
    if (name == "weights")
      *std::get<WeightType*>(value) =
          launch.weights.emplace(name, load_weights(options.weights)).first->second.type();
    if (options.inputs.contains(name))
      *std::get<bool*>(value) = options.inputs.at(name).has_value();
  }
  for (const OperandInfo& operand : operands_of(op)) {
    const auto output = options.outputs.find(operand.name);
    require(operand.present || output == options.outputs.end() || !output->second,
            "{}-output is given, but with these options there is no {}", option_for(operand.name),
            operand.name);
  }

  const Results results = run_operation(options, op, x, launch);
  for (const auto& [name, file] : options.outputs) {
    if (file) io::write_tensor(*file, results.at(name));
  }
  io::write_tensor(options.output, results.at(first_output(operands_of(op))));
  return ExitStatus::Success;
}

// A further name of an input's option, with the comma that joins it to the first.
const char* alias_of(const Operation& op, std::string_view input) {
  if (!std::holds_alternative<Norm>(op)) return "";
  return input == "x_scale" ? ",--norm-weight" : input == "x_residual" ? ",--residual" : "";
}

// An option for each operand but x and the first output, and for each field that the tensors do not
// settle.
void add_operands(const Command& command, RunAnyOptions& options) {
  const ops::Signature signature = ops::signature_of(options.op);
  for (const OperandInfo& operand : signature.operands()) {
    if (operand.name == "x" || operand.name == first_output(signature.operands())) continue;
    const std::string name = option_for(operand.name);
    const std::string help(operand.summary);
    switch (operand.kind) {
      case OperandKind::Input:
        command.operand(name + alias_of(options.op, operand.name), options.inputs[operand.name],
                        help);
        break;
      case OperandKind::Output:
        command.option(name + "-output", kOutputFile, options.outputs[operand.name],
                       "receives " + help);
        break;
      case OperandKind::Weights: add_weights(command, options.weights); break;
      case OperandKind::Number:
        command.option(name, "NUMBER", options.numbers[operand.name],
                       fmt::format("{} (default {})", help, operand.value), parse_float);
    }
  }
  for (const ops::Field& field : ops::fields_of(options.op)) {
    const bool settled = is_width_of_x(field.name) || field.name == "dtype" ||
                         field.name == "weights" || options.inputs.contains(field.name);
    if (!settled) add_field(command, field, signature);
  }
}

}  // namespace

void declare_run(const Command& group) {
  declare_run_gemv(add_kind(group, Gemv{}), /*is_gemm=*/false);
  declare_run_activation(add_kind(group, Activation{}));
  declare_run_gemv(add_kind(group, Gemm{}), /*is_gemm=*/true);
  declare_run_experts(add_kind(group, Experts{}));
  declare_run_model(
      group.add("model", "Feed tokens to a whole model, and print the likeliest that follow"));
  for (const Operation& op : kinds_with_derived_options()) {
    // Attention has a cache, and so is run through `kiln run model`.
    if (std::holds_alternative<Experts>(op) || std::holds_alternative<Attention>(op)) continue;
    const Command command = add_kind(group, op);
    RunAnyOptions& options = command.calls(run_any_command);
    options.op = op;
    add_run_options(command, options);
    add_operands(command, options);
  }
}

}  // namespace kiln::cli
