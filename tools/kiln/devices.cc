#include <nlohmann/json.hpp>

#include "kiln/device.h"

#include "tools/kiln/commands.h"
#include "tools/kiln/print.h"

namespace kiln::cli {

ExitStatus devices_command(const DevicesOptions& options) {
  Json json = Json::array();
  Table table;
  for (const auto& [name, available, detail] : Device::list()) {
    json.push_back({{"name", name}, {"available", available}, {"detail", detail}});
    table.push_back({name, available ? detail : "unavailable: " + detail});
  }
  options.json ? print_json(json) : print_table(table);
  return ExitStatus::Success;
}

}  // namespace kiln::cli
