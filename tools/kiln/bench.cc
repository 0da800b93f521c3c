#include <algorithm>
#include <array>
#include <iterator>

#include <nlohmann/json.hpp>

#include "lib/support/error.h"
#include "tools/bench/benchmark.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/print.h"
#include "tools/kiln/weights_flags.h"

namespace kiln::cli {
namespace {

using benchmark::Measurement;

enum class Workload {
  Gemv,
  Gemm,
  Activation,
  Layer,
  FeedForward,
  Host,
  Experts,
  Router,
  Attention
};
enum class Model { Qwen3, GptOss };

constexpr const char* kWorkloadHelp = R"(Workloads, by default with the shapes of Llama-3-8B:
  gemv, gemm  N x K is 6144 x 4096, 4096 x 4096, 28672 x 4096 and 4096 x 14336. If only one of
              --n and --k is given, the other is 4096.
  activation  swiglu, to an output of width 14336.
  layer       The four GEMVs of a layer, in a chain.
  ffn         The feed-forward block in int4. 'bare' is its two plain GEMVs, 'fused' adds the
              norm, swiglu and the residual, and 'fused+add' also a residual before the norm.
  experts     A layer of qwen3-30b-a3b in int4 and of gpt-oss-20b in MXFP4, with a new random
              routing for each launch. Many tokens take GEMM kernels. The plain read is of as
              many experts as a launch touches on average.
  router      The router's product and the choice of experts, for the same two models.
  attention   One new token in each of M sequences. The plain read is of their KV cache.
  host        What the GEMVs of gemv cost the host: to compile, to load from disk, and to launch,
              beside a bare cuLaunchKernelEx. It needs CUDA, and uses a temporary cache.
An option that does not apply to the workload is refused.)";

struct BenchOptions {
  Workload workload = Workload::Gemv;
  std::vector<std::int64_t> rows = {1};
  std::optional<std::int64_t> n;
  std::optional<std::int64_t> k;
  std::optional<std::int64_t> cols;
  std::optional<std::int64_t> context;
  std::optional<Model> model;
  WeightFormat format;
  DType dtype = DType::F16;
  std::optional<Formula> activation;
  bool int8_activations = false;
  bool gather_once = false;
  std::optional<Family> family;
  bool overlap = false;
  std::optional<TuningTable> tuning;
  DeviceFlags device;
  bool json = false;
};

// Ignoring an option would time something other than what was asked for.
void refuse_idle_options(const BenchOptions& options) {
  const Workload workload = options.workload;
  const bool is_product = workload == Workload::Gemv || workload == Workload::Gemm;
  require(is_product || workload == Workload::Host || !(options.n || options.k),
          "--n and --k apply only to 'kiln bench gemv', 'gemm' and 'host'");
  require(workload != Workload::Activation || !options.tuning,
          "--tuning does not apply to 'kiln bench activation', since only a GEMV is tuned");
  require(is_product || workload == Workload::Experts || !options.int8_activations,
          "--int8-activations applies only to 'kiln bench gemv', 'gemm' and 'experts'");
  require(is_product || !options.gather_once,
          "--gather-once applies only to 'kiln bench gemv' and 'gemm'");
  const bool is_mixture = workload == Workload::Experts || workload == Workload::Router;
  require(is_mixture || !options.model,
          "--shape applies only to 'kiln bench experts' and 'kiln bench router'");
  require(!is_mixture || !options.tuning, "--tuning does not apply to a mixture of experts");
  require(workload != Workload::Router || (options.format == WeightFormat{} && !options.activation),
          "a router is a dense matrix; leave out --act and the format options");
  require(workload != Workload::Host || !options.activation,
          "--act does not apply to 'kiln bench host', which times plain GEMVs");
  require(workload == Workload::Activation || !options.cols,
          "--cols applies only to 'kiln bench activation'");
  require(
      workload != Workload::Activation || options.format == WeightFormat{},
      "an activation has no weights; leave out --bits, --group, --zero-point and --scale-dtype");
  require(workload == Workload::Attention || !options.context,
          "--context applies only to 'kiln bench attention' and 'model'");
  require(workload != Workload::Attention ||
              (options.format == WeightFormat{} && !options.activation && !options.tuning),
          "attention has no weights; leave out --act, --tuning and the format options");
  require(workload != Workload::Layer || !options.activation,
          "--act does not apply to 'kiln bench layer', whose activation is fixed");
  require(workload != Workload::FeedForward ||
              (options.format == WeightFormat{} && !options.activation && !options.family &&
               !options.overlap),
          "'kiln bench ffn' times a fixed block; leave out --act, --family, --overlap and the "
          "format options");
}

benchmark::Options method_options(const BenchOptions& options) {
  return {options.family, options.overlap, options.tuning.value_or(TuningTable{}),
          options.workload == Workload::Gemm};
}

std::vector<Measurement> time_gemvs(const Device& device, const BenchOptions& options) {
  std::vector<Measurement> measurements;
  for (const WeightType& matrix : matrices(options.n, options.k, options.format)) {
    const Gemv op{.weights = matrix,
                  .dtype = options.dtype,
                  .activation = options.activation,
                  .int8_activations = options.int8_activations,
                  .gather_once = options.gather_once};
    std::ranges::move(benchmark::time_gemv(device, op, options.rows, method_options(options)),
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

// gpt-oss comes in MXFP4, which it keeps unless another format is asked for.
Experts mixture(Model model, const BenchOptions& options) {
  const bool is_qwen = model == Model::Qwen3;
  const WeightFormat format =
      is_qwen || options.format != WeightFormat{} ? options.format : WeightFormat::named("mxfp4");
  const auto [hidden, width, experts, top_k] = is_qwen
                                                   ? std::array<std::int64_t, 4>{2048, 768, 128, 8}
                                                   : std::array<std::int64_t, 4>{2880, 2880, 32, 4};
  const Formula activation = options.activation.value_or(Formula::named("swiglu"));
  return {.up = {activation.gated() ? 2 * width : width, hidden, format, experts},
          .down = {hidden, width, format, experts},
          .top_k = top_k,
          .dtype = options.dtype,
          .activation = activation,
          .int8_activations = options.int8_activations,
          .gemm = true};
}

std::vector<Measurement> time_mixtures(const Device& device, const BenchOptions& options) {
  const auto time =
      options.workload == Workload::Experts ? benchmark::time_experts : benchmark::time_router;
  std::vector<Measurement> measurements;
  for (const Model model : {Model::Qwen3, Model::GptOss}) {
    if (options.model.value_or(model) != model) continue;
    std::ranges::move(time(device, mixture(model, options), options.rows, method_options(options)),
                      std::back_inserter(measurements));
  }
  return measurements;
}

std::vector<Measurement> measure(const Device& device, const BenchOptions& options) {
  if (options.workload == Workload::Gemv || options.workload == Workload::Gemm)
    return time_gemvs(device, options);
  if (options.workload == Workload::Experts || options.workload == Workload::Router)
    return time_mixtures(device, options);
  if (options.workload == Workload::Activation) {
    return benchmark::time_activation(device, activation(options), options.rows,
                                      method_options(options));
  }
  if (options.workload == Workload::Attention) {
    return benchmark::time_attention(device, options.context.value_or(4096), options.dtype,
                                     options.rows, method_options(options));
  }
  return benchmark::time_layer(device, options.format, options.dtype, options.rows,
                               method_options(options));
}

// What the command prints, in both forms.
struct Report {
  Json json = Json::array();
  Table table = {{"workload", "M", "family", "us", "read us", "GB/s", "of read limit"}};
};

std::vector<std::string> to_row(const std::string& workload, const Measurement& measurement) {
  const std::vector<benchmark::Step>& steps = measurement.steps;
  const bool tuned = std::ranges::count(steps, Tuning::Applied, &benchmark::Step::tuning) > 0;
  return {workload,
          std::to_string(measurement.rows),
          fmt::format("{}{}", to_string(steps.front().family), tuned ? ", tuned" : ""),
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
        to_row(options.workload == Workload::Layer ? "Llama-3-8B layer" : describe(steps.back().op),
               measurement));
  }
  return report;
}

Report report_feed_forward(const Device& device, const BenchOptions& options) {
  Report report;
  for (const auto& [label, block] : benchmark::time_feed_forward(
           device, options.dtype, options.rows, {}, method_options(options).tuning)) {
    Json json = to_json(device, block);
    json["label"] = label;
    report.json.push_back(json);
    report.table.push_back(to_row("Llama-3-8B feed-forward, " + label, block));
  }
  return report;
}

Report report_host(const Device& device, const BenchOptions& options) {
  const auto [family, overlap, tuning, gemm] = method_options(options);
  Report report{.table = {{"workload", "M", "compile ms", "load ms", "launch us", "bare us",
                           "above bare us"}}};
  for (const WeightType& matrix : matrices(options.n, options.k, options.format)) {
    const Gemv op{.weights = matrix, .dtype = options.dtype};
    for (const std::int64_t rows : options.rows) {
      const benchmark::HostCosts costs =
          benchmark::measure_host_costs(device, matrix, op.dtype, {rows, family, overlap, tuning});
      report.json.push_back(to_json(device, op, rows, costs));
      report.table.push_back({describe(op), std::to_string(rows),
                              fmt::format("{:.0f}", costs.compile_milliseconds),
                              fmt::format("{:.2f}", costs.load_milliseconds),
                              fmt::format("{:.2f}", costs.launch_microseconds),
                              fmt::format("{:.2f}", costs.bare_launch_microseconds),
                              fmt::format("{:.2f}", costs.launch_overhead_microseconds)});
    }
  }
  return report;
}

Report report_of(const Device& device, const BenchOptions& options) {
  if (options.workload == Workload::FeedForward) return report_feed_forward(device, options);
  if (options.workload == Workload::Host) return report_host(device, options);
  return report_kernels(device, options);
}

ExitStatus bench_command(const BenchOptions& options) {
  refuse_idle_options(options);
  const Device device = open_device(options.device);
  const auto [json, table] = report_of(device, options);
  print_timings(device, options.json, json, table);
  return ExitStatus::Success;
}

}  // namespace

void declare_bench(const Command& command) {
  BenchOptions& options = command.calls(bench_command);
  declare_bench_model(command.add("model", "Time the prompt and the tokens of a whole model"));
  command.option("workload", "WORKLOAD", options.workload,
                 "gemv (default), gemm, activation, layer, ffn, host, experts, router or attention",
                 one_of<Workload>({{"gemv", Workload::Gemv},
                                   {"gemm", Workload::Gemm},
                                   {"activation", Workload::Activation},
                                   {"layer", Workload::Layer},
                                   {"ffn", Workload::FeedForward},
                                   {"host", Workload::Host},
                                   {"experts", Workload::Experts},
                                   {"router", Workload::Router},
                                   {"attention", Workload::Attention}}));
  command.option("--m", "M,...", options.rows,
                 "The row counts of x, each timed in turn (default 1)", parse_count_list);
  command.option("--n", "N", options.n, "Output channels for gemv, gemm and host", parse_extent);
  command.option("--k", "K", options.k, "Input channels for gemv, gemm and host", parse_extent);
  command.option("--cols", "C", options.cols, "The width of an activation's x", parse_extent);
  command.option("--context", "N", options.context,
                 "The length of attention's sequences (default 4096)", parse_extent);
  command.option("--shape", "NAME", options.model,
                 "The model for experts and router: qwen3-30b-a3b or gpt-oss-20b (default: both)",
                 one_of<Model>({{"qwen3-30b-a3b", Model::Qwen3}, {"gpt-oss-20b", Model::GptOss}}));
  add_format(command, options.format);
  add_dtype(command, options.dtype);
  add_act(command, options.activation);
  add_int8_activations(command, options.int8_activations);
  add_gather_once(command, options.gather_once);
  add_family(command, options.family);
  add_overlap(command, options.overlap);
  add_tuning(command, options.tuning);
  add_device(command, options.device);
  add_json(command, options.json);
  command.footer(kWorkloadHelp);
}

}  // namespace kiln::cli
