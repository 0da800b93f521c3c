#include "tools/bench/search.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "kiln/error.h"

#include "tools/bench/chain.h"
#include "tools/conformance/harness.h"

namespace kiln::benchmark {
namespace {

constexpr std::size_t kHeatSize = 8;  // Bounds the replays that are alive at once.
constexpr std::size_t kFinalists = 4;
// Noise alone wins all of them once in 128 times, and must then also reach the margin.
constexpr std::size_t kRounds = 7;
constexpr double kMargin = 0.01;

struct Contender {
  std::size_t candidate;
  ProductKernel kernel;
  double ratio = 1;  // Its time over the default's.
};

CompileOptions options_for(const Search& search, const TuningTable& tuning) {
  return {.max_rows = std::max(search.timed_rows, search.checked_rows),
          .family = search.family,
          .overlap = search.overlap,
          .tuning = tuning};
}

std::vector<Contender> compile_all(const Device& device, const Search& search,
                                   const Progress& progress, std::vector<Rejection>& uncompiled) {
  std::vector<std::packaged_task<ProductKernel()>> tasks;
  std::vector<std::future<ProductKernel>> kernels;
  for (const TuningTable& table : search.candidates) {
    tasks.emplace_back(
        [&] { return ProductKernel(device, search.op, search.gemm, options_for(search, table)); });
    kernels.push_back(tasks.back().get_future());
  }
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> workers(
      std::min<std::size_t>(Target::host().cpu().cores, tasks.size()));
  for (std::jthread& worker : workers) {
    worker = std::jthread([&](const std::stop_token& stop) {
      for (std::size_t i = next++; i < tasks.size() && !stop.stop_requested(); i = next++) {
        tasks[i]();
      }
    });
  }

  std::vector<Contender> contenders;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    progress("compiling", i, kernels.size());
    try {
      contenders.push_back({i, kernels[i].get()});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Compilation) throw;
      uncompiled.push_back({i, error.what()});
    }
  }
  progress("compiling", kernels.size(), kernels.size());
  return contenders;
}

std::vector<Contender> keep_correct(const std::vector<Contender>& contenders,
                                    conformance::Baseline& baseline, const Progress& progress,
                                    std::vector<Rejection>& wrong) {
  std::vector<Contender> correct;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    progress("checking", i, contenders.size());
    try {
      baseline.check(contenders[i].kernel);
      correct.push_back(contenders[i]);
    } catch (const conformance::Violation& violation) {
      wrong.push_back({contenders[i].candidate, violation.what()});
    }
  }
  progress("checking", contenders.size(), contenders.size());
  return correct;
}

// Times contenders in turns with the default, on the same memory.
class Race {
 public:
  Race(const Device& device, const Search& search, const Weights& weights)
      : device_(device),
        rows_(search.timed_rows),
        chain_(device, {search.op}, std::array{rows_},
               {.kernels = {
                    .family = search.family, .overlap = search.overlap, .gemm = search.gemm}}) {
    chain_.load(0, weights);
  }

  // Sets the ratio of each contender, and returns the default's microseconds.
  double run(std::span<Contender> contenders) const {
    std::vector<Workload> workloads = {chain_.workload(0)};
    for (const Contender& each : contenders) {
      workloads.push_back(chain_.workload(rows_, {each.kernel}));
    }
    for (Workload& workload : workloads) workload.read_floor = nullptr;
    const std::vector<Times> times = time_passes(device_, workloads);
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      contenders[i].ratio = times[i + 1].work / times.front().work;
    }
    return times.front().work;
  }

 private:
  Device device_;
  std::int64_t rows_;
  Chain chain_;
};

// Heats are compared by their ratios, which a drift in the clocks between them leaves alone.
Contender& fastest_of(std::span<Contender> contenders, const Race& race, const Progress& progress) {
  for (std::size_t first = 0; first < contenders.size(); first += kHeatSize) {
    progress("timing", first, contenders.size());
    race.run(contenders.subspan(first, std::min(kHeatSize, contenders.size() - first)));
  }
  std::ranges::sort(contenders, {}, &Contender::ratio);
  const std::span<Contender> finalists = contenders.first(std::min(kFinalists, contenders.size()));
  race.run(finalists);
  progress("timing", contenders.size(), contenders.size());
  return *std::ranges::min_element(finalists, {}, &Contender::ratio);
}

// The fastest of many was also the luckiest, so it is judged on new measurements alone.
void confirm(Contender& fastest, const Race& race, const Progress& progress, SearchResult& result) {
  std::vector<double> defaults;
  std::vector<double> ratios;
  for (std::size_t round = 0; round < kRounds; ++round) {
    progress("confirming", round, kRounds);
    defaults.push_back(race.run({&fastest, 1}));
    ratios.push_back(fastest.ratio);
  }
  progress("confirming", kRounds, kRounds);
  result.microseconds = result.default_microseconds = median(defaults);
  if (!is_clear_win(ratios)) return;
  result.winner = fastest.candidate;
  result.microseconds *= median(ratios);
}

}  // namespace

SearchResult find_fastest(const Device& device, const Search& search, const Progress& progress) {
  require_measurable(device, std::array{search.timed_rows});
  progress("checking the default", 0, 1);
  // Compiling comes first because it refuses a bad operation before memory is sized by it.
  const ProductKernel standard(device, search.op, search.gemm, options_for(search, {}));
  conformance::Baseline baseline(device, standard.operation(), search.family, search.checked_rows);
  baseline.check(standard);
  const Race race(device, search, baseline.weights());
  progress("checking the default", 1, 1);

  SearchResult result;
  std::vector<Contender> contenders = keep_correct(
      compile_all(device, search, progress, result.uncompiled), baseline, progress, result.wrong);
  if (contenders.empty()) {
    result.microseconds = result.default_microseconds = race.run({});
  } else {
    confirm(fastest_of(contenders, race, progress), race, progress, result);
  }
  return result;
}

bool is_clear_win(std::span<const double> ratios) {
  return std::ranges::max(ratios) < 1 && median({ratios.begin(), ratios.end()}) <= 1 - kMargin;
}

}  // namespace kiln::benchmark
