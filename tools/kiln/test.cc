#include <cstdio>

#include <nlohmann/json.hpp>

#include "lib/support/error.h"
#include "tools/conformance/conformance.h"
#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

struct TestOptions {
  DeviceFlags device;
  std::string filter = "*";
  std::uint64_t seed = conformance::kDefaultSeed;
  bool json = false;
};

Json result_to_json(const conformance::Result& result) {
  return {{"name", result.name},
          {"family", result.family ? Json(to_string(*result.family)) : Json()},
          {"passed", result.passed()},
          {"failure", result.passed() ? Json() : Json(result.failure)},
          {"tolerance_used", result.tolerance_used},
          {"relative_l2_error", result.relative_l2_error},
          {"milliseconds", result.milliseconds}};
}

void print_result(const conformance::Result& result) {
  fmt::print("{:<4}  {:<11}  {:<56}  {}\n", result.passed() ? "ok" : "FAIL",
             result.family ? to_string(*result.family) : "-", result.name,
             result.passed() ? fmt::format("{:3.0f}% of the tolerance", 100 * result.tolerance_used)
                             : result.failure);
  std::fflush(stdout);  // A run is long, so show its progress even through a pipe.
}

ExitStatus test_command(const TestOptions& options) {
  const std::vector<conformance::Case> cases = conformance::cases(options.filter);
  require(!cases.empty(), "--filter '{}' matches no case; it must match a whole name, such as '{}'",
          options.filter, conformance::cases().front().name);
  const Device device = open_device(options.device);
  if (!options.json) {
    fmt::print("{} ({}), seed {}\n", device.name(), device.target().device_name, options.seed);
  }

  Json results = Json::array();
  int passed = 0;
  int failed = 0;
  for (const conformance::Case& test : cases) {
    for (const conformance::Result& result : conformance::run(device, test, options.seed)) {
      ++(result.passed() ? passed : failed);
      options.json ? results.push_back(result_to_json(result)) : print_result(result);
    }
  }

  if (options.json) {
    print_json({{"device", device.name()},
                {"device_name", device.target().device_name},
                {"seed", options.seed},
                {"passed", passed},
                {"failed", failed},
                {"cases", results}});
  } else {
    fmt::print("{} passed, {} failed\n", passed, failed);
  }
  return failed == 0 ? ExitStatus::Success : ExitStatus::Failed;
}

}  // namespace

void declare_test(const Command& command) {
  TestOptions& options = command.calls(test_command);
  add_device(command, options.device);
  command.option("--filter", "GLOB", options.filter,
                 "Run only the cases whose whole names match, as in 'gemv/int4*'");
  command.option("--seed", "SEED", options.seed, "The seed of the cases' random data",
                 in_range<std::uint64_t>(0));
  add_json(command, options.json);
  command.footer("Runs each conformance case in every kernel family that the device has for it.");
}

}  // namespace kiln::cli
