// The grammar of the command line. CLI11 is slow to compile, so no other file includes it.

#include "tools/kiln/command_line.h"

#include <memory>
#include <sstream>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "lib/support/error.h"
#include "tools/kiln/values.h"

namespace kiln::cli {
namespace {

// A command, or a group of them, while its options are declared.
class Command {
 public:
  Command(CLI::App& app, Invocation& invocation) : app_(app), invocation_(invocation) {}

  Command add(const std::string& name, const std::string& description) const {
    return {*app_.add_subcommand(name, description), invocation_};
  }

  // Makes `function` the work of this command. Returns the options that it will be given.
  template <typename Options>
  Options& calls(ExitStatus (*function)(const Options&)) const {
    const auto options = std::make_shared<Options>();
    app_.callback([=, &invocation = invocation_] {
      invocation.command = [=] { return function(*options); };
    });
    return *options;
  }

  void flag(const std::string& name, bool& field, const std::string& description) const {
    app_.add_flag_callback(name, [&field] { field = true; }, description);
  }

  // An option, or without dashes in its name a positional argument, that sets `field` to
  // `parse(text)`. `kind` stands for the value in the help.
  template <typename Field, typename Parse = std::identity>
  CLI::Option* option(const std::string& name, const std::string& kind, Field& field,
                      const std::string& description, Parse parse = {}) const {
    return on_text(name, kind, description,
                   [&field, parse](const std::string& text) { field = parse(text); });
  }

 private:
  CLI::Option* on_text(const std::string& name, const std::string& kind,
                       const std::string& description,
                       const std::function<void(const std::string&)>& take) const {
    const auto naming_option = [=](const std::string& text) {
      try {
        take(text);
      } catch (const Error& error) {
        throw CLI::ValidationError(name.substr(0, name.find(',')), error.what());
      }
    };
    return app_.add_option_function<std::string>(name, naming_option, description)->type_name(kind);
  }

  CLI::App& app_;
  Invocation& invocation_;
};

// Options that several commands have.

void add_json(const Command& command, bool& json) {
  command.flag("--json", json, "Print one JSON value");
}

void add_device(const Command& command, DeviceChoice& device) {
  command.option("--device", "DEVICE", device.name, "auto (default), cpu, cuda:N or sim:TARGET");
  command.option("--threads", "COUNT", device.threads,
                 "Threads on the CPU (default 0: one per core)", parse_threads);
}

void add_target(const Command& command, const std::string& name, std::string& target) {
  command.option(name, "TARGET", target,
                 "A device (default auto), a spec such as cuda:sm_90 or h100, or a JSON file");
}

void add_family(const Command& command, std::optional<Family>& family) {
  command.option("--family", "FAMILY", family,
                 "tensor-core, portable or cpu-vector (default: the best)", parse_family);
}

// `Format` is `WeightFormat` or `QuantizeOptions`.
template <typename Format>
void add_format(const Command& command, Format& format) {
  command.option("--bits", "4|8", format.bits, "Bits of a code (default 4)", parse_bits);
  command.option("--group", "G|channel", format.group, "Weights that share a scale (default 128)",
                 parse_group);
  command.flag("--zero-point", format.zero_point, "Give each group a zero point");
  command.option("--scale-dtype", "DTYPE", format.scale_dtype, "f32, f16 (default) or bf16",
                 parse_float_dtype);
}

void add_dtype(const Command& command, DType& dtype) {
  command.option("--dtype", "DTYPE", dtype, "Of x and y: f32, f16 (default) or bf16",
                 parse_float_dtype);
}

template <typename Field>
CLI::Option* add_act(const Command& command, Field& formula) {
  return command.option("--act", "NAME", formula,
                        fmt::format("The activation: {}", fmt::join(Formula::names(), ", ")),
                        Formula::named);
}

void add_weights(const Command& command, std::string& weights) {
  command.option("--weights", "FILE", weights, "A file from 'kiln quantize'")->required();
}

void add_tensor_output(const Command& command, std::string& output) {
  command.option("-o,--output", "FILE", output, "An .npy or .safetensors file")->required();
}

void add_run_options(const Command& command, RunOptions& options) {
  command.option("--x", "TENSOR", options.x, "The input, [..., columns]")->required();
  command.option("--bias", "TENSOR", options.bias, "A vector to add before the activation");
  command.option("--dtype", "DTYPE", options.dtype, "f32, f16 or bf16 (default: that of x)",
                 parse_float_dtype);
  add_family(command, options.family);
  add_device(command, options.device);
  add_tensor_output(command, options.output);
}

void add_gemv(const Command& command, Gemv& op) {
  command.option("--n", "N", op.weights.n, "Output channels", parse_extent)->required();
  command.option("--k", "K", op.weights.k, "Input channels", parse_extent)->required();
  add_format(command, op.weights.format);
  add_act(command, op.activation);
  add_dtype(command, op.dtype);
  command.flag("--bias", op.bias, "Add a bias");
}

void add_activation(const Command& command, Activation& op) {
  add_act(command, op.formula)->required();
  command.option("--cols", "C", op.cols, "The width of x", parse_extent)->required();
  add_dtype(command, op.dtype);
  command.flag("--bias", op.bias, "Add a bias");
}

constexpr const char* kGemvSummary = "y = act(x * transpose(w) + bias), with quantised w";
constexpr const char* kActivationSummary = "y = act(x + bias)";

// Gives `group` a command for each operation, with the options of `add_more` as well.
template <typename Options>
void add_kernel_commands(const Command& group, ExitStatus (*function)(const Options&),
                         void (*add_more)(const Command&, Options&)) {
  const auto add = [&]<typename Op>(const Command& command, void (*add_op)(const Command&, Op&)) {
    Options& options = command.calls(function);
    KernelChoice& kernel = options.kernel;
    add_op(command, kernel.op.emplace<Op>());
    command.option("--m,--rows", "M", kernel.compile.max_rows,
                   "The most rows of x, which picks the size class (default 1)", parse_rows);
    add_target(command, "--target", kernel.target);
    add_family(command, kernel.compile.family);
    add_more(command, options);
  };
  add(group.add("gemv", kGemvSummary), add_gemv);
  add(group.add("activation", kActivationSummary), add_activation);
}

// The commands.

void declare_devices(const Command& command) {
  add_json(command, command.calls(devices_command).json);
}

void declare_target(const Command& command) {
  TargetOptions& options = command.calls(target_command);
  add_target(command, "target", options.target);
  add_json(command, options.json);
}

void declare_quantize(const Command& command) {
  QuantizeFileOptions& options = command.calls(quantize_command);
  command
      .option("matrix", "TENSOR", options.matrix, "[N, K], as FILE.npy or FILE.safetensors:NAME")
      ->required();
  command.flag("--transpose", options.transpose, "The matrix is [K, N]");
  add_format(command, options.format);
  command.option("-o,--output", "FILE", options.output, "A .safetensors file")->required();
}

void declare_dequantize(const Command& command) {
  DequantizeOptions& options = command.calls(dequantize_command);
  add_weights(command, options.weights);
  add_tensor_output(command, options.output);
}

void declare_run(const Command& group) {
  const Command gemv = group.add("gemv", kGemvSummary);
  RunOptions& gemv_options = gemv.calls(run_gemv_command);
  add_weights(gemv, gemv_options.weights);
  add_act(gemv, gemv_options.activation);
  add_run_options(gemv, gemv_options);

  const Command activation = group.add("activation", kActivationSummary);
  RunOptions& activation_options = activation.calls(run_activation_command);
  add_act(activation, activation_options.activation)->required();
  add_run_options(activation, activation_options);
}

void add_emit_options(const Command& command, EmitOptions& options) {
  command.option("--stage", "STAGE", options.stage, "ir, source (default) or asm", parse_stage);
}

void add_compile_options(const Command& command, CompileKernelOptions& options) {
  command.option("-o,--output", "FILE", options.output, "Also write the binary here");
  add_json(command, options.json);
}

void declare_cache(const Command& group) {
  const Command list = group.add("list", "List the kernels on disk");
  add_json(list, list.calls(cache_list_command).json);
  const Command clear = group.add("clear", "Delete the kernels on disk");
  add_json(clear, clear.calls(cache_clear_command).json);
}

void declare_test(const Command& command) {
  TestOptions& options = command.calls(test_command);
  add_device(command, options.device);
  command.option("--filter", "GLOB", options.filter, "Run only the cases whose names match");
  command.option("--seed", "SEED", options.seed, "Of the cases' data", parse_seed);
  add_json(command, options.json);
}

void declare_bench(const Command& command) {
  BenchOptions& options = command.calls(bench_command);
  command.option("workload", "WORKLOAD", options.workload, "gemv (default), activation or layer",
                 parse_workload);
  command.option("--m,--rows", "M,...", options.rows, "Rows of x (default 1)", parse_row_list);
  command.option("--n", "N", options.n, "Output channels of a gemv", parse_extent);
  command.option("--k", "K", options.k, "Input channels of a gemv", parse_extent);
  command.option("--cols", "C", options.cols, "The width of an activation's x", parse_extent);
  add_format(command, options.format);
  add_dtype(command, options.dtype);
  add_act(command, options.activation);
  add_family(command, options.family);
  add_device(command, options.device);
  add_json(command, options.json);
}

void declare_demo(const Command& command) {
  DemoOptions& options = command.calls(demo_command);
  add_device(command, options.device);
  add_json(command, options.json);
}

void declare_commands(const Command& kiln) {
  declare_devices(kiln.add("devices", "List the devices, and say why a backend has none"));
  declare_target(kiln.add("target", "Describe a target"));
  declare_quantize(kiln.add("quantize", "Quantise a matrix to a weights file"));
  declare_dequantize(kiln.add("dequantize", "Write the f32 matrix that a weights file stands for"));
  declare_run(kiln.add("run", "Run a kernel on tensors from files"));
  add_kernel_commands(kiln.add("emit", "Print a kernel's IR, source or assembly"), emit_command,
                      add_emit_options);
  add_kernel_commands(kiln.add("compile", "Compile a kernel into the cache"), compile_command,
                      add_compile_options);
  declare_cache(kiln.add("cache", "Inspect or empty the kernel cache"));
  declare_test(kiln.add("test", "Check a device's kernels against float64"));
  declare_bench(kiln.add("bench", "Time kernels against a plain read of the same bytes"));
  declare_demo(kiln.add("demo", "Quantise, check and time a feed-forward block of Llama-3-8B"));
}

// How far the arguments led into the tree of commands.
struct Reached {
  const CLI::App* app;
  std::string words;
};

Reached innermost(const CLI::App& root) {
  Reached reached{&root, root.get_name()};
  while (!reached.app->get_subcommands().empty()) {
    reached.app = reached.app->get_subcommands().front();
    reached.words += " " + reached.app->get_name();
  }
  return reached;
}

[[noreturn]] void refuse_missing_command(const Reached& reached) {
  std::vector<std::string> names;
  for (const CLI::App* command : reached.app->get_subcommands({})) {
    names.push_back(command->get_name());
  }
  fail(ErrorCode::InvalidArgument, "'{0}' needs one of the commands {1}; see '{0} --help'",
       reached.words, fmt::join(names, ", "));
}

}  // namespace

Invocation parse_command_line(int argc, const char* const* argv) {
  Invocation invocation;
  CLI::App app("Kiln compiles and runs kernels for LLM decoding.", "kiln");
  // Commands inherit these: at most one command follows, and -v may come after it.
  app.require_subcommand(0, 1)->fallthrough();
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.add_flag("-v,--verbose", invocation.verbosity, "Log to stderr; twice for more detail");
  declare_commands({app, invocation});

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    invocation.command = [help = text.str()] {
      fmt::print("{}", help);
      return ExitStatus::Success;
    };
  } catch (const CLI::ParseError& error) {
    fail(ErrorCode::InvalidArgument, "{}; see '{} --help'", error.what(), innermost(app).words);
  }
  if (!invocation.command) refuse_missing_command(innermost(app));
  return invocation;
}

}  // namespace kiln::cli
