#include <algorithm>

#include "lib/checkpoint/catalog.h"
#include "lib/support/error.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/name_filter.h"

namespace kiln::cli {
namespace {

using checkpoint::Catalog;

struct ConvertOptions {
  WeightsFlags source;
  NameFilter filter;
  std::string output;
};

Catalog chosen_entries(const ConvertOptions& options) {
  const Catalog source = checkpoint::open_catalog(options.source.path);
  const std::optional<std::string>& layer = options.source.layer;
  Catalog catalog(source.path());
  catalog.metadata = source.metadata;
  std::vector<std::string> experts;
  if (layer) experts = source.experts_of(*layer);
  for (const std::string& name :
       options.filter.select(experts.empty() ? source.names() : experts)) {
    const checkpoint::Entry& entry = source.find(name);
    if (!layer || !experts.empty() || &entry == &source.find(*layer)) catalog.add(name, entry);
  }
  require(!catalog.entries().empty(), "'{}' has no layer to write", source.path().string());
  return catalog;
}

void convert_checkpoint(const ConvertOptions& options) {
  const Catalog catalog = chosen_entries(options);
  const std::size_t total = catalog.entries().size();
  {
    const ProgressLine progress("Converting " + options.source.path);
    checkpoint::convert(catalog, options.output,
                        [&](std::size_t done) { progress.show("layers", done, total); });
  }
  const std::size_t quantised = std::ranges::count_if(catalog.entries(), [](const auto& entry) {
    return std::holds_alternative<checkpoint::Layer>(entry.second);
  });
  fmt::print("{}: {} quantised, {} not quantised\n", options.output, quantised, total - quantised);
}

ExitStatus convert_command(const ConvertOptions& options) {
  check_weights_output(options.output, options.source.path);
  if (options.source.buffer.layout) {
    const Weights weights = load_weights(options.source);
    weights.save(options.output);
    fmt::print("{}: {}\n", options.output, describe(weights.type()));
  } else {
    convert_checkpoint(options);
  }
  return ExitStatus::Success;
}

}  // namespace

void declare_convert(const Command& command) {
  ConvertOptions& options = command.calls(convert_command);
  WeightsFlags& source = options.source;
  command.option("checkpoint", kTensorOrCheckpoint, source.path, kCheckpointHelp).required();
  const Option layer = add_layer(command, source.layer);
  const Option layout = add_buffer(command, source.buffer).excludes(layer);
  for (const Option filter :
       {command.repeated("--include", "GLOB", options.filter.include, "Write only these layers"),
        command.repeated("--exclude", "GLOB", options.filter.exclude, "Leave these layers out")}) {
    filter.excludes(layer).excludes(layout);
  }
  command.option("-o,--output", kOutputFile, options.output, "A .safetensors file").required();
  command.footer(
      "Writes all layers by default, and nothing if a chosen one is unsupported. Plain tensors "
      "keep their bytes and the metadata are kept, but no other file is copied. A tensor with "
      "--layout is named 'weight'.\n"
      "A GLOB matches a whole name, with or without '.weight', and must match something.");
}

}  // namespace kiln::cli
