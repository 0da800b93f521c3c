#include <nlohmann/json.hpp>

#include "lib/checkpoint/catalog.h"
#include "lib/io/diagnostics.h"
#include "lib/io/tensor.h"
#include "lib/ops/json.h"
#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

struct InspectOptions {
  std::string checkpoint;
  bool json = false;
};

std::string support_of(const LayerInfo& info) {
  if (info.dtype) return "yes: not quantised";
  if (!info.type) return "no: " + info.reason;
  return fmt::format("yes: {}, {:.2f} bits per weight", describe(info.type->format),
                     bits_per_weight(*info.type));
}

std::size_t stored_bytes(const checkpoint::Entry& entry, const LayerInfo& info) {
  if (const auto* const part = std::get_if<checkpoint::Part>(&entry))
    return part->tensor.location.size();
  if (const auto* const tensor = std::get_if<io::StoredTensor>(&entry))
    return tensor->location.size();
  const std::size_t bytes = std::get<checkpoint::Layer>(entry).bytes;
  return bytes == 0 && info.type ? info.type->bytes() : bytes;
}

// "weights" is the widened form, with float scales, and "native" the form that Kiln runs.
Json json_of(const std::string& name, const LayerInfo& info, std::size_t bytes, bool widens) {
  const std::optional<WeightType>& type = info.type;
  return {
      {"name", name},
      {"shape", info.shape},
      {"format", info.format},
      {"supported", info.reason.empty()},
      {"reason", info.reason.empty() ? Json() : Json(info.reason)},
      {"weights", type ? json_with_size(widens ? widened(*type).value_or(*type) : *type) : Json()},
      {"dtype", info.dtype ? Json(to_string(*info.dtype)) : Json()},
      {"bytes", bytes},
      {"native", type ? ops::json_of(*type) : Json()},
      {"bits_per_weight", type ? Json(bits_per_weight(*type)) : Json()}};
}

ExitStatus inspect_command(const InspectOptions& options) {
  const checkpoint::Catalog catalog = checkpoint::open_catalog(options.checkpoint);
  Json json = Json::array();
  Table table = {{"layer", "shape", "format", "supported"}};
  int quantised = 0;
  int plain = 0;
  int unsupported = 0;
  std::size_t all_bytes = 0;
  std::size_t usable_bytes = 0;
  std::size_t loaded_bytes = 0;
  for (const auto& [name, entry] : catalog.entries()) {
    const LayerInfo info = catalog.info(name);
    const std::size_t bytes = stored_bytes(entry, info);
    ++(info.type ? quantised : info.dtype ? plain : unsupported);
    all_bytes += bytes;
    usable_bytes += info.reason.empty() ? bytes : 0;
    loaded_bytes += info.type ? info.type->bytes() : info.dtype ? bytes : 0;
    json.push_back(json_of(name, info, bytes, catalog.may_hold_ggml_types));
    table.push_back({io::printable(name), io::format_shape(info.shape), io::printable(info.format),
                     support_of(info)});
  }
  if (options.json) {
    print_json(json);
  } else {
    print_table(table);
    // Rounded down, so that 100% means all.
    const std::size_t permille = all_bytes == 0 ? 1000 : 1000 * usable_bytes / all_bytes;
    fmt::print("{} bytes in all; Kiln runs {}.{}% of them, which take {} bytes once loaded\n",
               all_bytes, permille / 10, permille % 10, loaded_bytes);
    fmt::print("{} quantised, {} not quantised, {} unsupported\n", quantised, plain, unsupported);
  }
  return ExitStatus::Success;
}

}  // namespace

void declare_inspect(const Command& command) {
  InspectOptions& options = command.calls(inspect_command);
  command.option("checkpoint", kCheckpoint, options.checkpoint, kCheckpointHelp).required();
  add_json(command, options.json);
  command.footer(
      "Lists each layer's shape and format, and what Kiln makes of it or why it cannot. "
      "Unsupported layers do not change the exit status.");
}

}  // namespace kiln::cli
