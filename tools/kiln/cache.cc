#include "kiln/cache.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

void print_count(std::string_view prefix, std::uint64_t count) {
  const auto directory = cache::directory();
  fmt::print("{}{} {} {}\n", prefix, count, count == 1 ? "kernel" : "kernels",
             directory ? "in " + directory->string() : "on disk; set KILN_CACHE_DIR to keep them");
}

ExitStatus cache_list_command(const bool& as_json) {
  const std::vector<cache::Entry> entries = cache::list();
  Json json = Json::array();
  Table table = {{"device", "key", "bytes", "kernel"}};
  for (const auto& [device_name, key, description, bytes] : entries) {
    json.push_back({{"device_name", device_name},
                    {"key", key},
                    {"bytes", bytes},
                    {"description", description}});
    table.push_back(
        {device_name, key, std::to_string(bytes), description.empty() ? "(damaged)" : description});
  }
  if (as_json) {
    print_json(json);
  } else {
    if (!entries.empty()) print_table(table);
    print_count("", entries.size());
  }
  return ExitStatus::Success;
}

ExitStatus cache_verify_command(const bool& as_json) {
  const std::vector<cache::Entry> entries = cache::list();
  std::vector<std::string> damaged;
  for (const cache::Entry& entry : entries) {
    if (entry.description.empty()) damaged.push_back(entry.device_name + '/' + entry.key);
  }
  if (as_json) {
    print_json({{"entries", entries.size()}, {"damaged", damaged}});
  } else {
    for (const std::string& name : damaged) fmt::print("{} is damaged\n", name);
    print_count(fmt::format("{} damaged of ", damaged.size()), entries.size());
  }
  return damaged.empty() ? ExitStatus::Success : ExitStatus::Failed;
}

ExitStatus cache_clear_command(const bool& as_json) {
  const std::uint64_t deleted = cache::clear();
  as_json ? print_json({{"deleted", deleted}}) : print_count("deleted ", deleted);
  return ExitStatus::Success;
}

}  // namespace

void declare_cache(const Command& group) {
  const auto add = [&](const char* name, const char* summary, ExitStatus (*function)(const bool&)) {
    const Command command = group.add(name, summary);
    add_json(command, command.calls(function));
  };
  add("list", "List the kernels on disk", cache_list_command);
  add("verify", "Name the damaged kernels on disk, and exit with 1 if there are any",
      cache_verify_command);
  add("clear", "Delete the kernels on disk", cache_clear_command);
  declare_export(group.add("export", "Compile all kernels of a model into a bundle"));
  declare_export_model(
      group.add("export-model", "Compile the reference decoder's kernels into a bundle"));
  declare_import(group.add("import", "Copy a bundle into the cache"));
}

}  // namespace kiln::cli
