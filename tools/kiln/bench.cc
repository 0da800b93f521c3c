#include <algorithm>
#include <iterator>

#include <nlohmann/json.hpp>

#include "lib/support/error.h"
#include "tools/benchmark/benchmark.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/measurement.h"
#include "tools/kiln/print.h"
#include "tools/kiln/resolve.h"

namespace kiln::cli {
namespace {

using benchmark::Measurement;

// The widths of Llama-3-8B.
constexpr std::int64_t kHidden = 4096;
constexpr std::int64_t kQueryKeyValue = 6144;
constexpr std::int64_t kIntermediate = 14336;

// Ignoring an option would time something other than what was asked for.
void refuse_idle_options(const BenchOptions& options) {
  const Workload workload = options.workload;
  require(workload == Workload::Gemv || !(options.n || options.k),
          "--n and --k apply only to 'kiln bench gemv'");
  require(workload == Workload::Activation || !options.cols,
          "--cols applies only to 'kiln bench activation'");
  require(
      workload != Workload::Activation || options.format == WeightFormat{},
      "an activation has no weights; leave out --bits, --group, --zero-point and --scale-dtype");
  require(workload != Workload::Layer || !options.activation,
          "--act does not apply to 'kiln bench layer', whose activation is fixed");
  require(workload != Workload::FeedForward ||
              (options.format == WeightFormat{} && !options.activation && !options.family &&
               !options.overlap),
          "'kiln bench ffn' times a fixed block; leave out --act, --family, --overlap and the "
          "format options");
}

std::vector<WeightType> matrices(const BenchOptions& options) {
  const WeightFormat& format = options.format;
  if (options.n || options.k) {
    return {{options.n.value_or(kHidden), options.k.value_or(kHidden), format}};
  }
  return {{kQueryKeyValue, kHidden, format},
          {kHidden, kHidden, format},
          {2 * kIntermediate, kHidden, format},
          {kHidden, kIntermediate, format}};
}

std::vector<Measurement> time_gemvs(const Device& device, const BenchOptions& options) {
  std::vector<Measurement> measurements;
  for (const WeightType& matrix : matrices(options)) {
    const Gemv op{.weights = matrix, .dtype = options.dtype, .activation = options.activation};
    std::ranges::move(
        benchmark::time_gemv(device, op, options.rows, {options.family, options.overlap}),
        std::back_inserter(measurements));
  }
  return measurements;
}

Activation activation(const BenchOptions& options) {
  const Formula formula = options.activation.value_or(Formula::named("swiglu"));
  return {.formula = formula,
          .cols = options.cols.value_or(formula.gated() ? 2 * kIntermediate : kIntermediate),
          .dtype = options.dtype};
}

std::vector<Measurement> measure(const Device& device, const BenchOptions& options) {
  if (options.workload == Workload::Gemv) return time_gemvs(device, options);
  if (options.workload == Workload::Activation) {
    return benchmark::time_activation(device, activation(options), options.rows,
                                      {options.family, options.overlap});
  }
  return benchmark::time_layer(device, options.format, options.dtype, options.rows,
                               {options.family, options.overlap});
}

// What the command prints, in both forms.
struct Report {
  Json json = Json::array();
  Table table = {{"workload", "M", "family", "us", "read us", "GB/s", "of read limit"}};
};

std::vector<std::string> to_row(const std::string& workload, const Measurement& measurement) {
  const benchmark::Step& first = measurement.steps.front();
  return {workload,
          std::to_string(measurement.rows),
          std::string(to_string(first.family)),
          fmt::format("{:.1f}", measurement.microseconds),
          fmt::format("{:.1f}", measurement.read_floor_microseconds),
          fmt::format("{:.1f}", gigabytes_per_second(measurement)),
          fmt::format("{:.0f}%", 100 * share_of_read_limit(measurement))};
}

Report report_kernels(const Device& device, const BenchOptions& options) {
  Report report;
  for (const Measurement& measurement : measure(device, options)) {
    const std::vector<benchmark::Step>& steps = measurement.steps;
    report.json.push_back(to_json(device, measurement));
    report.table.push_back(
        to_row(steps.size() == 1 ? describe(steps.front().op) : "Llama-3-8B layer", measurement));
  }
  return report;
}

Report report_feed_forward(const Device& device, const BenchOptions& options) {
  Report report;
  for (const auto& [label, block] :
       benchmark::time_feed_forward(device, options.dtype, options.rows)) {
    Json json = to_json(device, block);
    json["label"] = label;
    report.json.push_back(json);
    report.table.push_back(to_row("Llama-3-8B feed-forward, " + label, block));
  }
  return report;
}

}  // namespace

ExitStatus bench_command(const BenchOptions& options) {
  refuse_idle_options(options);
  const Device device = open_device(options.device);
  const auto [json, table] = options.workload == Workload::FeedForward
                                 ? report_feed_forward(device, options)
                                 : report_kernels(device, options);
  if (options.json) {
    print_json(json);
  } else {
    fmt::print("{} ({})\n", device.name(), device.target().device_name);
    print_table(table);
  }
  return ExitStatus::Success;
}

}  // namespace kiln::cli
