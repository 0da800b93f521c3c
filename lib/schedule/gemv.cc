#include "lib/schedule/gemv.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "lib/support/math.h"

namespace kiln {
namespace {

constexpr int kGpuTileChannels = 16;
constexpr int kGpuLoadWords = 4;
constexpr int kMatrixRows = 8;  // Rows of x in one matrix multiply.
constexpr int kLongestRun = 128;

WeightLayout layout_of(const Gemv& op, CodeOrder order, int tile_channels, int step,
                       int load_words) {
  return {op.weights, order,      tile_channels,
          step,       load_words, op.activation && op.activation->gated()};
}

bool fits(const GemvSchedule& schedule, const GpuLimits& gpu) {
  return schedule.threads() <= gpu.max_threads_per_block &&
         schedule.sums_size() * std::int64_t{sizeof(float)} <= gpu.shared_memory_per_block;
}

// The least schedule of a GPU family. A team loads 16 bytes a thread, once or twice in a step.
GemvSchedule smallest_gpu_schedule(const Gemv& op, Family family) {
  const bool matrix = family == Family::TensorCore;
  const int team = matrix ? 32 : kGpuTileChannels;
  const int step_bits = (matrix ? 2 : 1) * team * kGpuLoadWords * 32;
  const int step = step_bits / kGpuTileChannels / op.weights.format.bits;
  return {.family = family,
          .layout = layout_of(op, matrix ? CodeOrder::Fragments : CodeOrder::ByChannel,
                              kGpuTileChannels, step, kGpuLoadWords),
          .team = team,
          .rows = matrix ? kMatrixRows : 1};
}

// Splits K until the grid has enough threads to keep the memory busy.
int choose_splits(GemvSchedule schedule, const GpuLimits& gpu) {
  constexpr int kUsualThreads = 256;
  constexpr int kMostThreads = 512;  // More would leave each too few registers.
  const std::int64_t busy_threads =
      std::int64_t{gpu.multiprocessors} * gpu.max_threads_per_multiprocessor / 3;
  while (schedule.threads() < kUsualThreads ||
         schedule.layout.tiles() * schedule.threads() < busy_threads) {
    GemvSchedule wider = schedule;
    wider.splits *= 2;
    if (wider.splits > schedule.layout.steps() || wider.threads() > kMostThreads) break;
    if (!fits(wider, gpu)) break;
    schedule = wider;
  }
  return schedule.splits;
}

std::vector<GemvSchedule> schedule_gpu(const Gemv& op, const GpuLimits& gpu, Family family) {
  GemvSchedule base = smallest_gpu_schedule(op, family);
  base.splits = choose_splits(base, gpu);

  std::vector<GemvSchedule> classes;
  const auto add_class = [&](int rows, int tiles, int depth) {
    GemvSchedule schedule = base;
    schedule.rows = rows;
    schedule.depth = depth;
    // Tiles share their loads of x, but must leave each multiprocessor a few blocks.
    const bool enough_blocks = base.layout.tiles() >= std::int64_t{3} * tiles * gpu.multiprocessors;
    schedule.tiles = enough_blocks ? tiles : 1;
    if (!fits(schedule, gpu)) schedule.tiles = 1;
    if (fits(schedule, gpu)) classes.push_back(schedule);
  };
  if (family == Family::TensorCore) {
    add_class(kMatrixRows, 1, 2);
    add_class(2 * kMatrixRows, 2, 2);
    add_class(4 * kMatrixRows, 2, 1);
  } else {
    add_class(1, 1, 2);
    add_class(4, 1, 1);
  }
  return classes;
}

// A tile is one vector of channels. Half of the registers hold sums, and each tile is a stream for
// the prefetcher.
std::vector<GemvSchedule> schedule_cpu(const Gemv& op, const CpuLimits& cpu) {
  constexpr int kMostStreams = 4;
  const int step = static_cast<int>(std::gcd(op.weights.format.group, kLongestRun));
  const WeightLayout layout = layout_of(op, CodeOrder::ByChannel, cpu.vector_bits / 32, step, 1);

  std::vector<GemvSchedule> classes;
  for (const int rows : {1, 4}) {
    const std::int64_t tiles =
        std::min<std::int64_t>(cpu.vector_registers / 2 / rows, layout.tiles() / cpu.cores);
    classes.push_back(
        {.family = Family::CpuVector,
         .layout = layout,
         .rows = rows,
         .tiles = static_cast<int>(std::clamp<std::int64_t>(tiles, 1, kMostStreams))});
  }
  return classes;
}

}  // namespace

std::int64_t GemvSchedule::turns() const { return ceil_div(layout.steps(), splits); }

std::int64_t GemvSchedule::blocks() const { return ceil_div(layout.tiles(), tiles); }

std::vector<Family> gemv_families(const Gemv& op, const Target& target) {
  if (target.is_cpu()) return {Family::CpuVector};
  std::vector<Family> families;
  const auto offer = [&](Family family) {
    if (fits(smallest_gpu_schedule(op, family), target.gpu())) families.push_back(family);
  };
  // Rounding f32 activations to a matrix operand would break the accuracy promise.
  if (target.has(feature::kMatrix16x8x16) && target.gpu().warp_size == 32 &&
      op.dtype != DType::F32) {
    offer(Family::TensorCore);
  }
  offer(Family::Portable);
  return families;
}

std::vector<GemvSchedule> schedule_gemv(const Gemv& op, const Target& target, Family family) {
  return family == Family::CpuVector ? schedule_cpu(op, target.cpu())
                                     : schedule_gpu(op, target.gpu(), family);
}

std::string to_string(const GemvSchedule& schedule) {
  return fmt::format("rows={} tiles={}x{} step={} splits={} depth={} threads={} blocks={}",
                     schedule.rows, schedule.tiles, schedule.layout.tile_channels,
                     schedule.layout.step, schedule.splits, schedule.depth, schedule.threads(),
                     schedule.blocks());
}

}  // namespace kiln
