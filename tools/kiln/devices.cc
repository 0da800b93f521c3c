#include <nlohmann/json.hpp>

#include "kiln/device.h"

#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

struct TargetOptions {
  std::string target = "auto";
  bool json = false;
};

ExitStatus devices_command(const bool& as_json) {
  Json json = Json::array();
  Table table;
  for (const auto& [name, available, detail] : Device::list()) {
    json.push_back({{"name", name}, {"available", available}, {"detail", detail}});
    table.push_back({name, available ? detail : "unavailable: " + detail});
  }
  as_json ? print_json(json) : print_table(table);
  return ExitStatus::Success;
}

std::string to_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null() || value.empty()) return "-";
  if (!value.is_array()) return value.dump();
  std::string text;
  for (const Json& element : value) text += (text.empty() ? "" : ", ") + to_text(element);
  return text;
}

ExitStatus target_command(const TargetOptions& options) {
  const Target target = resolve_target(options.target);
  const Json json = Json::parse(target.to_json());
  Table table = {{"target", target.to_string()}};
  for (const auto& field : json.items()) table.push_back({field.key(), to_text(field.value())});
  options.json ? print_json(json) : print_table(table);
  return ExitStatus::Success;
}

}  // namespace

void declare_devices(const Command& command) { add_json(command, command.calls(devices_command)); }

void declare_target(const Command& command) {
  TargetOptions& options = command.calls(target_command);
  add_target(command, "target", options.target);
  add_json(command, options.json);
  command.footer("The output of --json can be edited, saved, and given back as a TARGET.");
}

}  // namespace kiln::cli
