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
  return {
      op.weights,
      order,
      tile_channels,
      step,
      load_words,
      op.activation && op.activation->gated() && op.activation->pairing() != Pairing::Interleaved};
}

// Shared memory holds the sums, and the squares that a norm needs.
bool fits(const GemvSchedule& schedule, const GpuLimits& gpu) {
  return schedule.threads() <= gpu.max_threads_per_block &&
         (schedule.sums_size() + schedule.splits * schedule.rows) * std::int64_t{sizeof(float)} <=
             gpu.shared_memory_per_block;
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

// The threads that each multiprocessor gets if every tile has a block.
std::int64_t threads_per_multiprocessor(const GemvSchedule& schedule, const GpuLimits& gpu) {
  return schedule.layout.tiles() * schedule.threads() / gpu.multiprocessors;
}

// Splits K until the grid has enough threads to keep the memory busy. Teams that would take many
// turns are split once more, since each turn waits for its loads.
int choose_splits(GemvSchedule schedule, const GpuLimits& gpu) {
  constexpr int kFewestThreads = 128;
  constexpr int kMostThreads = 512;  // More would leave each too few registers.
  constexpr int kFewTurns = 8;
  const int busy = gpu.max_threads_per_multiprocessor / 5;
  while (schedule.threads() < kFewestThreads || threads_per_multiprocessor(schedule, gpu) <
                                                    (schedule.turns() > kFewTurns ? 2 : 1) * busy) {
    GemvSchedule wider = schedule;
    wider.splits *= 2;
    if (wider.splits > schedule.layout.steps() || wider.threads() > kMostThreads) break;
    if (!fits(wider, gpu)) break;
    schedule = wider;
  }
  return schedule.splits;
}

// The tensor-core blocks whose threads and estimated registers fit a multiprocessor.
std::int64_t room_for_blocks(const Gemv& op, const GemvSchedule& schedule, const GpuLimits& gpu) {
  constexpr int kAddressesAndOperands = 22;
  constexpr int kLeastPerBatch = 64;
  const WeightLayout& layout = schedule.layout;
  const int batches = schedule.rows / kMatrixRows;
  const int x = layout.step / 8 * (batches + (op.x_residual ? 1 : 0));
  const int per_run = 1 + (layout.has_zeros() ? 1 : 0) + (layout.has_offsets() ? 2 : 0);
  const int slot = layout.step_words() / schedule.team + layout.step / layout.run() * per_run;
  const int registers =
      std::max(kLeastPerBatch * batches,
               kAddressesAndOperands + x + schedule.tiles * (schedule.depth * slot + 4 * batches));
  const int threads =
      std::min(gpu.registers_per_multiprocessor / registers, gpu.max_threads_per_multiprocessor);
  return std::min(threads / schedule.threads(),
                  gpu.max_blocks_per_multiprocessor.value_or(threads));
}

// A grid is fastest when all its blocks are resident at once, so a block takes the fewest tiles
// that achieve this. Saying how many blocks that is lets the compiler spend the registers that are
// left on keeping loads early.
void fill_multiprocessors(const Gemv& op, GemvSchedule& schedule, const GpuLimits& gpu) {
  const auto wanted = [&](const GemvSchedule& each) {
    return ceil_div(each.blocks(), gpu.multiprocessors);
  };
  const auto one_wave = [&](const GemvSchedule& each) {
    return wanted(each) <= room_for_blocks(op, each, gpu);
  };
  for (const int tiles : {2, 4}) {
    GemvSchedule wider = schedule;
    wider.tiles = tiles;
    // Where no number makes one wave, two tiles still share their x.
    const bool better = tiles == 2 || (schedule.rows == kMatrixRows && one_wave(wider));
    if (!one_wave(schedule) && better && fits(wider, gpu)) schedule = wider;
  }
  schedule.resident_blocks = static_cast<int>(
      std::max<std::int64_t>(std::min(wanted(schedule), room_for_blocks(op, schedule, gpu)), 1));
}

std::vector<GemvSchedule> schedule_gpu(const Gemv& op, const GpuLimits& gpu, Family family) {
  GemvSchedule base = smallest_gpu_schedule(op, family);
  base.splits = choose_splits(base, gpu);
  base.warp = base.threads() % gpu.warp_size == 0 ? gpu.warp_size : 1;

  const bool matrix = family == Family::TensorCore;
  std::vector<GemvSchedule> classes;
  for (const int multiple : matrix ? std::vector{1, 2, 4} : std::vector{1, 4}) {
    GemvSchedule schedule = base;
    schedule.rows *= multiple;
    schedule.depth = schedule.rows == 1 ? 2 : 1;
    // With a residual as well, there are not the registers for it.
    schedule.x_ahead = matrix && op.x_scale && !op.x_residual &&
                       op.weights.k % (base.layout.step * base.splits) == 0;
    if (!fits(schedule, gpu)) break;
    if (matrix) fill_multiprocessors(op, schedule, gpu);
    classes.push_back(schedule);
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
  return fmt::format(
      "rows={} tiles={}x{} step={} splits={} depth={}{} threads={} warp={} blocks={} resident={}",
      schedule.rows, schedule.tiles, schedule.layout.tile_channels, schedule.layout.step,
      schedule.splits, schedule.depth, schedule.x_ahead ? " x_ahead" : "", schedule.threads(),
      schedule.warp, schedule.blocks(), schedule.resident_blocks);
}

}  // namespace kiln
