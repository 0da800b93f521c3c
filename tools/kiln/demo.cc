#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "tools/bench/benchmark.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/print.h"

namespace kiln::cli {
namespace {

using benchmark::FeedForwardReport;

struct DemoOptions {
  DeviceFlags device;
  bool json = false;
};

bool accurate(const FeedForwardReport& report) {
  return report.relative_l2_error <= report.error_limit;
}

std::uint64_t cache_hits(const FeedForwardReport& report) {
  return report.cache.memory_hits + report.cache.disk_hits;
}

Json report_json(const Device& device, const FeedForwardReport& report) {
  Json json = to_json(device, report.block);
  json.update({{"relative_l2_error", report.relative_l2_error},
               {"error_limit", report.error_limit},
               {"passed", accurate(report)},
               {"cache_hits", cache_hits(report)},
               {"compilations", report.cache.compilations}});
  return json;
}

Table report_table(const Device& device, const FeedForwardReport& report) {
  const benchmark::Measurement& block = report.block;
  Table table = {{"device", fmt::format("{} ({})", device.name(), device.target().device_name)}};
  for (const benchmark::Step& step : block.steps) {
    table.push_back({"kernel", fmt::format("{} ({})", describe(step.op), to_string(step.family))});
  }
  table.push_back(
      {"error",
       fmt::format("{:.1e} relative to float64, {} the limit of {:.1e}", report.relative_l2_error,
                   accurate(report) ? "within" : "ABOVE", report.error_limit)});
  table.push_back(
      {"time", fmt::format("{:.1f} us for {:.1f} MB of weights, {:.1f} GB/s", block.microseconds,
                           static_cast<double>(block.bytes) / 1e6, gigabytes_per_second(block))});
  table.push_back(
      {"speed", fmt::format("{:.0f}% of the read limit; a plain read takes {:.1f} us",
                            100 * share_of_read_limit(block), block.read_floor_microseconds)});
  table.push_back({"cache", fmt::format("{} hits, {} compiled", cache_hits(report),
                                        report.cache.compilations)});
  return table;
}

ExitStatus demo_command(const DemoOptions& options) {
  const Device device = open_device(options.device);
  const FeedForwardReport report = benchmark::run_feed_forward(device);
  if (options.json) {
    print_json(report_json(device, report));
  } else {
    fmt::print(
        "A feed-forward block of Llama-3-8B's size, with random weights, on one token:\n"
        "two launches, from the norm to the residual\n");
    print_table(report_table(device, report));
  }
  return accurate(report) ? ExitStatus::Success : ExitStatus::Failed;
}

}  // namespace

void declare_demo(const Command& command) {
  DemoOptions& options = command.calls(demo_command);
  add_device(command, options.device);
  add_json(command, options.json);
  command.footer(
      "Runs the block on random weights, in two launches from the norm to the residual. Prints its "
      "error, its time, its share of the read limit and the cache hits.");
}

}  // namespace kiln::cli
