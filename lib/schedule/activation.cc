#include "lib/schedule/activation.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include <fmt/core.h>

#include "lib/support/math.h"

namespace kiln {
namespace {

// The outputs that share a dynamic scale, if there is one.
std::optional<std::int64_t> scaled_span(const Activation& op) {
  if (op.scales_per_row() == 0) return std::nullopt;
  return op.scales_per_row() == 1 ? op.output_cols() : op.quantization->group;
}

int bit_ceil(std::int64_t count) { return static_cast<int>(std::bit_ceil<std::uint64_t>(count)); }

// A vector's width divides the row, so that dense rows, and both halves of a gated one, are all
// aligned. A thread computes one vector, unless a span has more than a block has threads.
ActivationSchedule schedule_gpu(const Activation& op, const GpuLimits& gpu) {
  constexpr int kVectorBytes = 16;
  constexpr int kUsualThreads = 256;
  constexpr int kMostThreads = 1024;
  const std::int64_t width = op.output_cols();
  const std::optional<std::int64_t> span = scaled_span(op);
  const auto lanes = static_cast<int>(
      std::gcd(std::gcd(width, span.value_or(0)), kVectorBytes / size_of(op.x_dtype())));
  const auto limit = static_cast<int>(std::bit_floor<std::uint64_t>(std::min<std::int64_t>(
      gpu.max_threads_per_block, gpu.shared_memory_per_block / std::int64_t{sizeof(float)})));

  const int team = std::min(
      {limit, span ? kMostThreads : kUsualThreads, bit_ceil(span.value_or(width) / lanes)});
  const int cols = static_cast<int>(span.value_or(team * lanes));
  const int teams = std::max(std::min(limit, kUsualThreads) / team, 1);
  const int spans = std::min(teams, bit_ceil(ceil_div(width, cols)));
  return {.family = Family::Portable,
          .lanes = lanes,
          .team = team,
          .warp = team * teams % gpu.warp_size == 0 ? std::min(team, gpu.warp_size) : 1,
          .cols = cols,
          .spans = spans,
          .rows = teams / spans};
}

ActivationSchedule schedule_cpu(const Activation& op, const CpuLimits& cpu) {
  constexpr int kCols = 16384;  // Enough work to be worth handing to another thread.
  return {.family = Family::CpuVector,
          .lanes = cpu.vector_bits / 32,
          .cols = static_cast<int>(scaled_span(op).value_or(kCols))};
}

}  // namespace

ActivationSchedule schedule_activation(const Activation& op, const Target& target) {
  ActivationSchedule schedule =
      target.is_cpu() ? schedule_cpu(op, target.cpu()) : schedule_gpu(op, target.gpu());
  schedule.blocks = ceil_div(ceil_div(op.output_cols(), schedule.cols), schedule.spans);
  return schedule;
}

std::string to_string(const ActivationSchedule& schedule) {
  return fmt::format("rows={} spans={}x{} lanes={} threads={} warp={} blocks={}", schedule.rows,
                     schedule.spans, schedule.cols, schedule.lanes, schedule.threads(),
                     schedule.warp, schedule.blocks);
}

}  // namespace kiln
