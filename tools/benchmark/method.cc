#include "tools/benchmark/method.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "kiln/error.h"
#include "kiln/timing.h"

namespace kiln::benchmark {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kMostCopies = 4096;
/// Enough to hide the cost of starting a graph.
constexpr std::int64_t kFewestGpuPasses = 48;
constexpr std::int64_t kFewestCpuPasses = 2;
constexpr int kReplays = 9;

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

std::int64_t bytes_to_defeat_caches(const Target& target) {
  if (target.is_gpu()) return std::max(512 * kMiB, 10 * target.gpu().l2_cache);
  return std::max(256 * kMiB, 4 * std::max(target.cpu().l2_cache, target.cpu().l3_cache));
}

Replay record(const Device& device, std::int64_t passes, const Pass& launch) {
  return {device, [passes, &launch](const LaunchOptions& options) {
            for (std::int64_t pass = 0; pass < passes; ++pass) launch(pass, options);
          }};
}

double median(std::array<double, kReplays> times) {
  std::ranges::sort(times);
  return times[kReplays / 2];
}

}  // namespace

void require_measurable(const Device& device, std::span<const std::int64_t> row_counts) {
  if (device.name().starts_with("sim:")) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("the device {} interprets its kernels, so their time means nothing; "
                            "choose the CPU or a GPU",
                            device.name()));
  }
  if (row_counts.empty()) {
    throw Error(ErrorCode::InvalidArgument, "there are no row counts to time; give at least one");
  }
  if (const std::int64_t fewest = std::ranges::min(row_counts); fewest < 1) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a row count is {}, but must be at least 1 to be timed", fewest));
  }
}

std::int64_t copies_to_defeat_caches(const Device& device, std::int64_t bytes) {
  return std::min(ceil_div(bytes_to_defeat_caches(device.target()), bytes), kMostCopies);
}

Times time_passes(const Device& device, std::int64_t copies, const Pass& work,
                  const Pass& read_floor) {
  // Whole turns, so that a replay starts on the copy that has waited longest.
  const std::int64_t fewest = device.target().is_gpu() ? kFewestGpuPasses : kFewestCpuPasses;
  const std::int64_t passes = ceil_div(fewest, copies) * copies;
  const Replay work_replay = record(device, passes, work);
  const Replay read_replay = record(device, passes, read_floor);

  // The first run pays for page faults and for uploading the graph.
  work_replay.run();
  read_replay.run();

  // Alternating shows both the same drift in clocks and load.
  std::array<double, kReplays> work_times{};
  std::array<double, kReplays> read_times{};
  for (int i = 0; i < kReplays; ++i) {
    work_times[i] = work_replay.run() / static_cast<double>(passes);
    read_times[i] = read_replay.run() / static_cast<double>(passes);
  }
  return {median(work_times), median(read_times)};
}

}  // namespace kiln::benchmark
