#include "lib/ops/activation/schedule.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <optional>

#include <fmt/core.h>

#include "lib/formula/evaluate.h"
#include "lib/ops/parts/access_sizes.h"
#include "lib/support/math.h"

namespace kiln::ops {
namespace {

// The outputs that share a dynamic scale, if there is one.
std::optional<std::int64_t> scaled_span(const Activation& op) {
  if (op.scales_per_row() == 0) return std::nullopt;
  return op.scales_per_row() == 1 ? op.output_cols() : op.quantization->group;
}

int bit_ceil(std::int64_t count) { return static_cast<int>(std::bit_ceil<std::uint64_t>(count)); }

// On a GPU each lane has its own copy of the formula, and a compiler's time grows with the square
// of their total length. A long formula is bound by arithmetic, so it gains nothing from wide
// loads.
int affordable_lanes(const Formula& formula) {
  constexpr unsigned kMostOperations = 96;
  const unsigned operations = std::max(ops::costly_operations(formula), 1);
  return static_cast<int>(std::bit_floor(std::max(kMostOperations / operations, 1U)));
}

// A vector's width divides the row, so that dense rows, and both halves of a gated one, are all
// aligned. A thread computes one vector, unless a span has more than a block has threads.
ActivationSchedule schedule_gpu(const Activation& op, const GpuLimits& gpu, int most_lanes,
                                int usual_threads) {
  constexpr int kMostThreads = 1024;
  const std::int64_t width = op.output_cols();
  const std::optional<std::int64_t> span = scaled_span(op);
  const int widest =
      std::min({most_lanes, affordable_lanes(op.formula), vector_lanes(op.x_dtype())});
  const auto lanes = static_cast<int>(std::gcd(std::gcd(width, span.value_or(0)), widest));
  const auto limit = static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(
      gpu.shared_memory_per_block / std::int64_t{sizeof(float)}, 1, gpu.max_threads_per_block)));

  const int team = std::min(
      {limit, span ? kMostThreads : usual_threads, bit_ceil(span.value_or(width) / lanes)});
  const int cols = static_cast<int>(span.value_or(team * lanes));
  const int teams = std::max(std::min(limit, usual_threads) / team, 1);
  const int spans = std::min(teams, bit_ceil(ceil_div(width, cols)));
  return {.family = Family::Portable,
          .lanes = lanes,
          .team = team,
          .warp = team * teams % gpu.warp_size == 0 ? std::min(team, gpu.warp_size) : 1,
          .cols = cols,
          .spans = spans,
          .rows = teams / spans};
}

// Short vectors finish soonest. Bytes take longer ones to store efficiently, which pays once the
// rows fill the device a few times over, or where a team has a whole span to walk.
std::vector<ActivationSchedule> classes_on_gpu(const Activation& op, const GpuLimits& gpu) {
  constexpr int kShort = 4;
  constexpr int kLong = 8;
  constexpr int kThreads = 256;  // Smaller blocks start too slowly when launches overlap.
  constexpr int kFewWaves = 2;
  const ActivationSchedule many = schedule_gpu(op, gpu, op.quantization ? kLong : kShort, kThreads);
  if (many.lanes <= kShort || scaled_span(op)) return {many};
  ActivationSchedule few = schedule_gpu(op, gpu, kShort, kThreads / 2);
  const std::int64_t resident =
      std::int64_t{gpu.multiprocessors} * gpu.max_threads_per_multiprocessor;
  few.size_class = static_cast<int>(std::clamp<std::int64_t>(
      kFewWaves * resident * kShort / op.output_cols(), 1, std::numeric_limits<int>::max()));
  return {few, many};
}

ActivationSchedule schedule_cpu(const Activation& op, const CpuLimits& cpu) {
  constexpr int kCols = 16384;  // Enough work to be worth handing to another thread.
  constexpr int kPrefetch = 512;
  // The chain of an exponential is longer than a processor looks ahead, so several run side by
  // side.
  const int vector = cpu.vector_bits / 32;
  const int most = std::min(vector * std::min(affordable_lanes(op.formula), 8), ir::kMaxLanes);
  const auto lanes = static_cast<int>(std::gcd(scaled_span(op).value_or(op.output_cols()), most));
  return {.family = Family::CpuVector,
          .lanes = std::max(lanes, vector),
          .cols = static_cast<int>(scaled_span(op).value_or(kCols)),
          .prefetch = cpu.software_prefetch ? kPrefetch : 0};
}

}  // namespace

std::vector<ActivationSchedule> schedule_activation(const Activation& op, const Target& target) {
  std::vector<ActivationSchedule> classes = target.is_cpu()
                                                ? std::vector{schedule_cpu(op, target.cpu())}
                                                : classes_on_gpu(op, target.gpu());
  for (ActivationSchedule& schedule : classes) {
    schedule.blocks = ceil_div(ceil_div(op.output_cols(), schedule.cols), schedule.spans);
  }
  return classes;
}

std::string to_string(const ActivationSchedule& schedule) {
  const std::string prefetch =
      schedule.prefetch > 0 ? fmt::format(" prefetch={}", schedule.prefetch) : "";
  return fmt::format("rows={} spans={}x{} lanes={}{} threads={} warp={} blocks={}", schedule.rows,
                     schedule.spans, schedule.cols, schedule.lanes, prefetch, schedule.threads(),
                     schedule.warp, schedule.blocks);
}

}  // namespace kiln::ops
