#include "lib/schedule/activation.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <fmt/core.h>

#include "lib/support/math.h"

namespace kiln {
namespace {

// One vector for each thread. Its width divides the row, so that dense rows, and both halves of a
// gated one, are all aligned. Short rows share a block.
ActivationSchedule schedule_gpu(const Activation& op, const GpuLimits& gpu) {
  constexpr int kVectorBytes = 16;
  constexpr int kThreads = 256;
  const auto threads = std::bit_floor<std::uint64_t>(std::min(kThreads, gpu.max_threads_per_block));
  const auto lanes = std::gcd(op.output_cols(), kVectorBytes / size_of(op.dtype));
  const auto threads_per_row = std::min(threads, std::bit_ceil(op.output_cols() / lanes));
  return {.family = Family::Portable,
          .lanes = static_cast<int>(lanes),
          .threads_per_row = static_cast<int>(threads_per_row),
          .rows = static_cast<int>(threads / threads_per_row),
          .cols = static_cast<int>(threads_per_row * lanes)};
}

ActivationSchedule schedule_cpu(const CpuLimits& cpu) {
  constexpr int kCols = 16384;  // Enough work to be worth handing to another thread.
  return {.family = Family::CpuVector, .lanes = cpu.vector_bits / 32, .cols = kCols};
}

}  // namespace

ActivationSchedule schedule_activation(const Activation& op, const Target& target) {
  ActivationSchedule schedule =
      target.is_cpu() ? schedule_cpu(target.cpu()) : schedule_gpu(op, target.gpu());
  schedule.blocks = ceil_div(op.output_cols(), schedule.cols);
  return schedule;
}

std::string to_string(const ActivationSchedule& schedule) {
  return fmt::format("rows={} cols={} lanes={} threads={} blocks={}", schedule.rows, schedule.cols,
                     schedule.lanes, schedule.threads(), schedule.blocks);
}

}  // namespace kiln
