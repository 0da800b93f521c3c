#include <algorithm>
#include <cstdlib>

#include <glog/logging.h>
#include <nlohmann/json.hpp>

#include "lib/support/error.h"
#include "lib/tuning/entry.h"
#include "tools/bench/method.h"
#include "tools/bench/search.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/tuning_file.h"

namespace kiln::cli {
namespace {

struct TuneOptions {
  GemvFlags gemv;  // Its shape comes from the members below.
  std::optional<std::int64_t> n;
  std::optional<std::int64_t> k;
  std::vector<std::string> weights;  // Checkpoints that give shapes and formats instead.
  std::optional<std::string> layer;
  std::vector<std::int64_t> rows = {1};
  std::optional<Family> family;
  bool overlap = false;
  DeviceFlags device;
  std::string output;
  bool json = false;
};

// One size class of one operation.
struct Job {
  tuning::Key key;
  ops::ScheduleSpace space;
  std::int64_t rows;  // To time it at.
};

struct Finding {
  Job job;
  std::size_t candidates;
  Choices choices;  // The winner's, or else the default's.
  benchmark::SearchResult result;
};

// Without these variables there is no disk cache for the candidates to fill, even if the search is
// interrupted, and no bundle whose kernel would be loaded in place of each candidate.
void cache_in_memory_only() {
  for (const char* variable : {"KILN_CACHE_DIR", "XDG_CACHE_HOME", "HOME", "KILN_BUNDLE_PATH"})
    unsetenv(variable);
}

std::vector<WeightType> matrices_of(const TuneOptions& options) {
  const WeightFormat& format = options.gemv.op.weights.format;
  if (options.weights.empty()) return matrices(options.n, options.k, format);
  require(!options.n && !options.k && format == WeightFormat{},
          "--weights gives the shape and the format; leave out --n, --k and the format options");
  std::vector<WeightType> types;
  for (const std::string& file : options.weights) {
    for (const WeightType& type : layer_types(file, options.layer)) {
      if (std::ranges::count(types, type) == 0) types.push_back(type);
    }
  }
  return types;
}

// A job for each size class that serves any of the row counts, timed at the largest of those.
void add_jobs(const Operation& op, const Target& target, const TuneOptions& options,
              std::vector<Job>& jobs) {
  const Support support = supports(op, target, {.family = options.family});
  require(support.family.has_value(), "{}", support.reason);
  const std::vector<ops::SizeClass> classes =
      ops::plan(op, target, {.family = support.family}).classes;
  std::int64_t served = 0;
  for (const ops::SizeClass& each : classes) {
    std::int64_t most = 0;
    for (const std::int64_t rows : options.rows) {
      if (rows <= each.size_class || &each == &classes.back()) most = std::max(most, rows);
    }
    const tuning::Key key{target.device_name, each.borrowed_from.value_or(op), *support.family,
                          options.overlap, each.size_class};
    if (most > served) jobs.push_back({key, each.space, most});
    served = each.size_class;
  }
}

std::vector<Job> jobs_of(const TuneOptions& options, const Target& target) {
  std::vector<Job> jobs;
  Gemv op = resolve(options.gemv);
  for (const WeightType& matrix : matrices_of(options)) {
    op.weights = matrix;
    add_jobs(as_product(op, options.gemv.is_gemm), target, options, jobs);
  }
  return jobs;
}

// A candidate reaches its kernel in the way that a stored entry does.
benchmark::Search search_of(const Job& job, const std::vector<Choices>& candidates) {
  const tuning::Key& key = job.key;
  const auto* const gemm = std::get_if<Gemm>(&key.op);
  benchmark::Search search{.op = gemm != nullptr ? *gemm : std::get<Gemv>(key.op),
                           .gemm = gemm != nullptr,
                           .family = key.family,
                           .overlap = key.overlap,
                           .timed_rows = job.rows,
                           .checked_rows = gemm != nullptr ? job.rows : key.size_class};
  for (const Choices& choices : candidates) {
    search.candidates.push_back(TuningTable::from_json(tuning::to_json({{key, choices}})));
  }
  return search;
}

benchmark::SearchResult search_with_progress(const Device& device, const benchmark::Search& search,
                                             const std::string& title) {
  const ProgressLine line(title);
  return benchmark::find_fastest(device, search, std::bind_front(&ProgressLine::show, &line));
}

Finding tune(const Device& device, const Job& job, const TuneOptions& options,
             const std::string& title) {
  const std::vector<Choices> candidates = job.space.candidates();
  const benchmark::SearchResult result =
      search_with_progress(device, search_of(job, candidates), title);
  for (const auto& [index, reason] : result.uncompiled) {
    LOG(WARNING) << to_string(candidates[index]) << " does not compile: " << reason;
  }
  for (const auto& [index, reason] : result.wrong) {
    LOG(ERROR) << to_string(candidates[index]) << " is wrong, which is a fault in Kiln: " << reason;
  }

  std::optional<Choices> winner;
  if (result.winner) winner = candidates[*result.winner];
  update_tuning_file(options.output, [&](tuning::Entries& entries) {
    tuning::record(entries, job.key, job.space, winner);
  });
  return {job, candidates.size(), winner.value_or(job.space.defaults), result};
}

Json json_of(const Device& device, const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const auto& [job, candidates, choices, result] : findings) {
    Json json = to_json(benchmark::Step{job.key.op, job.key.family,
                                        ops::schedule_of(job.space.stages(choices)),
                                        result.winner ? Tuning::Applied : Tuning::None});
    json.update({{"device", device.name()},
                 {"device_name", device.target().device_name},
                 {"m", job.rows},
                 {"size_class", job.key.size_class},
                 {"overlap", job.key.overlap},
                 {"candidates", candidates},
                 {"uncompiled", result.uncompiled.size()},
                 {"wrong", result.wrong.size()},
                 {"recorded", result.winner.has_value()},
                 {"choices", choices},
                 {"default_choices", job.space.defaults},
                 {"microseconds", result.microseconds},
                 {"default_microseconds", result.default_microseconds}});
    list.push_back(json);
  }
  return list;
}

Table table_of(const std::vector<Finding>& findings) {
  Table table = {{"workload", "M", "candidates", "default us", "tuned us", "saved", "recorded"}};
  for (const auto& [job, candidates, choices, result] : findings) {
    table.push_back(
        {describe(job.key.op), std::to_string(job.rows), std::to_string(candidates),
         fmt::format("{:.2f}", result.default_microseconds),
         fmt::format("{:.2f}", result.microseconds),
         fmt::format("{:.1f}%", 100 * (1 - result.microseconds / result.default_microseconds)),
         result.winner ? to_string(choices) : "nothing clearly beat the default"});
  }
  return table;
}

ExitStatus tune_command(const TuneOptions& options) {
  cache_in_memory_only();
  const Device device = open_device(options.device);
  benchmark::require_measurable(device, options.rows);
  const std::vector<Job> jobs = jobs_of(options, device.target());
  // Writing is the one sure test that the results can be saved.
  update_tuning_file(options.output, [](tuning::Entries& /*entries*/) {});

  std::vector<Finding> findings;
  findings.reserve(jobs.size());
  for (const Job& job : jobs) {
    const std::string title = fmt::format("[{}/{}] {}, M = {}", findings.size() + 1, jobs.size(),
                                          describe(job.key.op), job.rows);
    findings.push_back(tune(device, job, options, title));
  }
  print_timings(device, options.json, json_of(device, findings), table_of(findings));
  const bool all_correct =
      std::ranges::all_of(findings, [](const Finding& each) { return each.result.wrong.empty(); });
  return all_correct ? ExitStatus::Success : ExitStatus::Failed;
}

}  // namespace

void declare_tune(const Command& command) {
  TuneOptions& options = command.calls(tune_command);
  command.option("operation", "OPERATION", options.gemv.is_gemm, "gemv (default) or gemm",
                 one_of<bool>({{"gemv", false}, {"gemm", true}}));
  command.option("--m", "M,...", options.rows, "The row counts of x to tune for (default 1)",
                 parse_count_list);
  command.option("--n", "N", options.n, "Output channels", parse_extent);
  command.option("--k", "K", options.k, "Input channels", parse_extent);
  const Option weights =
      command.repeated("--weights", kCheckpoint, options.weights,
                       "Take the shapes and formats of this checkpoint's quantised layers");
  add_layer(command, options.layer).needs(weights);
  add_packing(command, options.gemv);
  add_fusions(command, options.gemv.op);
  add_family(command, options.family);
  add_overlap(command, options.overlap);
  add_device(command, options.device);
  command.option("-o,--output", kOutputFile, options.output, "The table to create or add to")
      .required();
  add_json(command, options.json);
  command.footer(
      "Without --n, --k or --weights, it tunes the four shapes of Llama-3-8B that 'kiln bench "
      "gemv' times. If only one of --n and --k is given, the other is 4096. The other options "
      "describe the operation as they do for 'kiln compile gemv', and hold for every shape. Give "
      "the table to other commands with --tuning.");
}

}  // namespace kiln::cli
