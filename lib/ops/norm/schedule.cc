#include "lib/ops/norm/schedule.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "lib/ops/parts/access_sizes.h"
#include "lib/support/math.h"

namespace kiln::ops {

NormSchedule schedule_norm(const Norm& op, const Target& target) {
  const auto dividing = [&](std::int64_t lanes) {
    return static_cast<int>(std::gcd(op.cols, lanes));
  };
  // Several registers of sums, so that an addition need not wait for the one before it.
  if (target.is_cpu()) return {.lanes = dividing(32)};

  constexpr std::int64_t kUsualThreads = 128;
  constexpr std::int64_t kMostThreads = 512;
  constexpr int kUsuallyHeld = 2;
  constexpr int kMostHeld = 8;
  const GpuLimits& gpu = target.gpu();
  const int lanes = dividing(vector_lanes(op.dtype));
  const std::int64_t vectors = op.cols / lanes;
  const auto limit = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
      std::clamp<std::int64_t>(gpu.shared_memory_per_block / std::int64_t{sizeof(float)}, 1,
                               std::min<std::int64_t>(gpu.max_threads_per_block, kMostThreads))));
  const std::int64_t warp = limit >= gpu.warp_size ? gpu.warp_size : 1;

  const std::int64_t wanted = ceil_div(vectors, kUsuallyHeld);
  const std::int64_t team = wanted <= warp
                                ? static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(wanted))
                                : std::min(round_up(wanted, warp), limit);
  const std::int64_t held = ceil_div(vectors, team);
  return {.lanes = lanes,
          .team = static_cast<int>(team),
          .warp = static_cast<int>(std::min(team, warp)),
          .rows = team > warp ? 1 : static_cast<int>(std::clamp(kUsualThreads, warp, limit) / team),
          .held = held <= kMostHeld ? static_cast<int>(held) : 0,
          .needs_alignment = lanes > 1};
}

}  // namespace kiln::ops
