#include <nlohmann/json.hpp>

#include "kiln/by_name.h"
#include "kiln/cache.h"

#include "lib/support/error.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/model_operations.h"

namespace kiln::cli {
namespace {

struct ExportOptions {
  std::vector<std::string> checkpoints;
  ModelUse use;
  std::vector<Operation> operations;
  std::string target = "auto";
  CompileOptions compile;
  std::string output;
  bool json = false;
};

struct ImportOptions {
  std::string bundle;
  bool json = false;
};

ExitStatus report(const Bundle& bundle, const std::string& place, bool json) {
  const std::string architecture = bundle.target().arch_name();
  const std::vector<std::string> operations = bundle.operations();
  if (json) {
    print_json({{"architecture", architecture}, {"operations", operations}});
  } else {
    fmt::print("{} operations for {} in {}\n", operations.size(), architecture, place);
  }
  return ExitStatus::Success;
}

ExitStatus cache_export_command(const ExportOptions& options) {
  const Target target = resolve_target(options.target);
  std::vector<Operation> ops = options.operations;
  require(!ops.empty() || !options.checkpoints.empty(), "--weights or --operation is required");
  for (const std::string& path : options.checkpoints) {
    // A host may open it in either form.
    for (const WeightForm form : {WeightForm::Native, WeightForm::Widened}) {
      const std::vector<Operation> found = operations_of(Checkpoint(path, form), options.use);
      require(!found.empty(), "'{}' has no quantised layer; run 'kiln quantize' on it first", path);
      ops.insert(ops.end(), found.begin(), found.end());
    }
  }
  const Bundle bundle = compile_bundle(ops, target, options.compile);
  bundle.save(options.output);
  return report(bundle, options.output, options.json);
}

ExitStatus cache_import_command(const ImportOptions& options) {
  const Bundle bundle = Bundle::load(options.bundle);
  cache::import_bundle(bundle);
  return report(bundle, *cache::directory(), options.json);
}

}  // namespace

void declare_export(const Command& command) {
  ExportOptions& options = command.calls(cache_export_command);
  command.repeated("--weights", kCheckpoint, options.checkpoints,
                   "A quantised model. It may be left out if --operation is given");
  command.repeated("--operation", "JSON", options.operations,
                   "Add this operation, described in JSON", operation_from_json);
  add_target(command, "--target", options.target);
  add_dtype(command, options.use.dtype);
  add_act(command, options.use.activation);
  add_int8_activations(command, options.use.int8_activations);
  command.option("--top-k", "K", options.use.top_k,
                 "How many experts a token takes (default: as the model's config says)",
                 parse_extent);
  command.option("--ranks", "R,...", options.use.ranks,
                 "Add the kernels of the shards for these numbers of ranks", parse_count_list);
  command.option("--m", "M", options.compile.max_rows,
                 "Leave out the size classes for more than M rows", parse_rows);
  add_compile_options(command, options.compile);
  command.option("-o,--output", kOutputFile, options.output, "The bundle to write").required();
  add_json(command, options.json);
  command.footer(
      "--act is the activation of the model's gated blocks. By default the bundle has swiglu, "
      "geglu and geglu_tanh. --weights and --operation may be repeated.");
}

void declare_import(const Command& command) {
  ImportOptions& options = command.calls(cache_import_command);
  command.option("bundle", kInputFile, options.bundle, "A bundle from 'kiln cache export'")
      .required();
  add_json(command, options.json);
}

}  // namespace kiln::cli
