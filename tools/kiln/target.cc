#include <nlohmann/json.hpp>

#include "tools/kiln/commands.h"
#include "tools/kiln/print.h"
#include "tools/kiln/resolve.h"

namespace kiln::cli {
namespace {

std::string to_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null() || value.empty()) return "-";
  if (!value.is_array()) return value.dump();
  std::string text;
  for (const Json& element : value) text += (text.empty() ? "" : ", ") + to_text(element);
  return text;
}

}  // namespace

ExitStatus target_command(const TargetOptions& options) {
  const Target target = resolve_target(options.target);
  const Json json = Json::parse(target.to_json());
  Table table = {{"target", target.to_string()}};
  for (const auto& field : json.items()) table.push_back({field.key(), to_text(field.value())});
  options.json ? print_json(json) : print_table(table);
  return ExitStatus::Success;
}

}  // namespace kiln::cli
