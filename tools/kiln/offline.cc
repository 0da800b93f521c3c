// The commands that describe a kernel for a target, whose device need not be present.

#include "kiln/offline.h"

#include <array>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "kiln/schedule.h"

#include "lib/io/file.h"
#include "lib/ops/json.h"
#include "lib/ops/plan.h"
#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

struct KernelOptions {
  OperationFlags op;
  std::string target = "auto";
  CompileOptions compile{.max_rows = 1};
  Stage stage = Stage::Source;
  std::optional<std::string> output;
  bool json = false;
};

ExitStatus emit_command(const KernelOptions& options) {
  const std::string text =
      emit(resolve(options.op), resolve_target(options.target), options.stage, options.compile);
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
  return ExitStatus::Success;
}

std::string cache_outcome(const KernelInfo& info) {
  return fmt::format("{}, {:.1f} ms", info.origin == Origin::Compiled ? "miss" : "hit",
                     info.milliseconds);
}

// For a size class whose kernels cannot be exported as one binary.
ExitStatus compile_stages(const Operation& op, const Target& target, const KernelOptions& options) {
  const std::vector<KernelInfo> kernels = warm_cache(op, target, options.compile);
  Table table = {{"schedule", "cache"}};
  for (const KernelInfo& each : kernels) table.push_back({each.schedule, cache_outcome(each)});
  if (options.json) {
    print_json(ops::report_of(kernels, target));
  } else {
    print_table(table);
  }
  return ExitStatus::Success;
}

ExitStatus compile_command(const KernelOptions& options) {
  const Operation op = resolve(options.op);
  const Target target = resolve_target(options.target);
  if (!options.output && !ops::plan(op, target, options.compile).classes.back().is_one_binary())
    return compile_stages(op, target, options);
  const Binary binary = compile(op, target, options.compile);
  const KernelInfo& info = binary.info;
  const std::vector<std::byte>& code = binary.code;
  if (options.output) io::write_atomically(*options.output, std::array{std::span(code)});

  if (options.json) {
    print_json(ops::report_of(binary, target));
    return ExitStatus::Success;
  }
  Table table = {{"kernel", info.name},
                 {"device", target.device_name},
                 {"family", std::string(to_string(info.family))},
                 {"schedule", info.schedule},
                 {"tuning", std::string(to_string(info.tuning))},
                 {"binary", fmt::format("{} bytes", code.size())},
                 {"cache", cache_outcome(info)}};
  if (const std::optional<Resources>& used = info.resources) {
    table.push_back(
        {"resources", fmt::format("{} registers, {} bytes spilled, {} shared, occupancy {:.0f}%",
                                  used->registers, used->spill_bytes, used->shared_bytes,
                                  100 * used->occupancy)});
  }
  print_table(table);
  return ExitStatus::Success;
}

ExitStatus supports_command(const KernelOptions& options) {
  const Operation op = resolve(options.op);
  const Target target = resolve_target(options.target);
  const auto [family, reason] = supports(op, target, options.compile);
  if (options.json) {
    print_json(ops::report_of({family, reason}, target));
  } else if (family) {
    fmt::print("supported on {}, by the {} family\n", target.device_name, to_string(*family));
  } else {
    fmt::print("not supported on {}: {}\n", target.device_name, reason);
  }
  return family ? ExitStatus::Success : ExitStatus::Failed;
}

// Gives `group` a command for each operation.
void add_kernel_commands(const Command& group, ExitStatus (*function)(const KernelOptions&)) {
  group.footer(
      "The kernel is the one that serves --m rows. With a spec or a file as the target, no device "
      "is needed. An option that names a tensor in 'kiln run' is a switch here. The options of "
      "dequantize describe the GEMV whose packed weights it reads.");
  const auto add = [&]<typename Op>(const Command& command, void (*add_op)(const Command&, Op&),
                                    const Op& defaults = {}) {
    KernelOptions& options = command.calls(function);
    add_op(command, options.op.emplace<Op>(defaults));
    command.option("--m", "M", options.compile.max_rows,
                   "The most rows of x, which picks the size class (default 1)", parse_rows);
    add_target(command, "--target", options.target);
    add_compile_options(command, options.compile);
    if (function == compile_command)
      command.option("-o,--output", kOutputFile, options.output, "Also write the binary here");
    if (function != emit_command) return add_json(command, options.json);
    command.option(
        "--stage", "STAGE", options.stage, "What to print: ir, source (default) or asm",
        one_of<Stage>({{"ir", Stage::Ir}, {"source", Stage::Source}, {"asm", Stage::Assembly}}));
  };
  add(add_kind(group, Gemv{}), add_gemv);
  add(add_kind(group, Gemm{}), add_gemv, GemvFlags{{}, {}, /*is_gemm=*/true});
  add(add_kind(group, Activation{}), add_activation);
  add(add_kind(group, Dequantize{}), add_dequantize);
  for (const Operation& op : kinds_with_derived_options()) add(add_kind(group, op), add_fields, op);
}

}  // namespace

void declare_offline(const Command& kiln) {
  add_kernel_commands(kiln.add("emit", "Print a kernel's IR, source or assembly"), emit_command);
  add_kernel_commands(kiln.add("compile", "Compile a kernel into the cache"), compile_command);
  add_kernel_commands(
      kiln.add("supports", "Name a kernel's family, or say why there is none and exit with 1"),
      supports_command);
}

}  // namespace kiln::cli
