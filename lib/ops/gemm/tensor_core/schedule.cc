#include "lib/ops/gemm/tensor_core/schedule.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "lib/ir/instructions.h"
#include "lib/ops/gemv/tensor_core/schedule.h"

namespace kiln::ops {
namespace {

using S = MatrixSchedule;

// What the system keeps of a block's shared memory, and the signals with their padding.
constexpr int kReservedBytes = 1024;
constexpr int kSignalBytes = ir::kSquareBytes;
constexpr int kMostSplits = 32;
constexpr int kRowsSideBySide = 1024;

int estimate_registers(const S& s) {
  constexpr int kAddresses = 16;
  const WeightLayout& layout = s.layout;
  const int runs = layout.step / layout.run() / (layout.scales_codes() ? 4 : 1);
  const int per_run = 1 + (layout.has_zeros() ? 1 : 0) + (layout.has_offsets() ? 2 : 0);
  const int held = s.slab / layout.step * (layout.step_words() / layout.holders() + runs * per_run);
  const int operands = s.warpgroups ? 4 * (kPendingMultiplies + 2) : 8 * s.tiles + 32;
  return s.tiles * (s.rows / 2 + 2 * held + 4) + operands + kAddresses;
}

// The blocks that fit a multiprocessor.
std::int64_t room_for_blocks(const S& s, const GpuLimits& gpu) {
  const std::int64_t registers = round_up(estimate_registers(s), 8);
  if (registers > 255 || s.threads() > gpu.max_threads_per_block ||
      s.shared_bytes() + kSignalBytes > gpu.shared_memory_per_block_opt_in)
    return 0;
  return std::min<std::int64_t>(
      {gpu.registers_per_multiprocessor / (registers * s.threads()),
       gpu.max_threads_per_multiprocessor / s.threads(),
       gpu.shared_memory_per_multiprocessor / (s.shared_bytes() + kSignalBytes + kReservedBytes)});
}

// The blocks that the busiest multiprocessor gets.
std::int64_t share_of_blocks(const S& s, const GemmDemand& demand, const GpuLimits& gpu) {
  return ceil_div(demand.blocks_of(s.rows) * s.blocks() * s.splits, gpu.multiprocessors);
}

std::string_view broken_rule(const S& s, const Target& target) {
  if (s.warpgroups && !ir::shared_instruction(s.rows, target))
    return "the target has no warpgroup's instruction for so many rows";
  if (s.slab % s.layout.step != 0) return "a slab must be whole steps";
  if (s.splits > s.slabs()) return "K must have a slab for each split";
  if (room_for_blocks(s, target.gpu()) == 0) return "a block must fit in a multiprocessor";
  return "";
}

// In cycles, and good only for comparing schedules. The constants were fitted to the times of int4
// on a Hopper GPU, for the shapes of Llama-3-8B and 32 to 4096 rows.
double cost_of(const S& s, const GemmDemand& demand, const GpuLimits& gpu) {
  constexpr double kPerProduct = 0.00049;
  constexpr int kDecodingRows = 36;  // A weight takes as long to decode as to multiply by so many.
  constexpr double kTurnLatency = 330;
  constexpr std::int64_t kEnoughWarps = 8;  // To hide that latency from each other.
  constexpr double kLoadLatency = 1300;
  constexpr double kWaveLatency = 3600;
  constexpr double kFinishingLatency = 1500;
  constexpr double kPerPartialSum = 0.0025;
  const std::int64_t blocks = share_of_blocks(s, demand, gpu);
  const std::int64_t resident = std::min(blocks, room_for_blocks(s, gpu));
  const auto waves = static_cast<double>(ceil_div(blocks, resident));
  const auto warps = static_cast<double>(std::min(resident * s.teams, kEnoughWarps));
  const auto turns = static_cast<double>(ceil_div(s.slabs(), s.splits));
  const auto products =
      static_cast<double>(blocks * s.slab * s.channels() * (s.rows + kDecodingRows));
  const auto sums = static_cast<double>(demand.padded_rows(s.rows) * s.splits * s.layout.type.n);
  const double turn =
      std::max(products * kPerProduct + waves * kTurnLatency / warps, waves * kLoadLatency);
  return turns * turn + waves * kWaveLatency +
         (s.is_final() ? 0 : kFinishingLatency + sums * kPerPartialSum);
}

// The candidates for the default, which is the cheapest of them.
std::vector<S> usual_schedules(const S& common, const GemmDemand& demand, const Target& target) {
  // At the same cost, the earlier is faster.
  constexpr auto kWarpsAndTiles =
      std::to_array<std::pair<int, int>>({{4, 2}, {8, 2}, {12, 1}, {8, 1}, {4, 1}});
  std::vector<S> all;
  S s = common;
  for (const int rows :
       demand.rows ? std::vector{*demand.rows} : std::vector{256, 128, 96, 64, 32}) {
    // Small blocks would fetch and decode each weight many times.
    if (!demand.rows && rows < 128 && demand.blocks_of(rows) > 2 && !all.empty()) continue;
    s.rows = rows;
    for (s.slab = ir::kSquareDepth; s.slab <= (rows <= 64 ? 256 : 128); s.slab *= 2) {
      for (const auto& [warps, tiles] : kWarpsAndTiles) {
        s.teams = warps;
        s.tiles = tiles;
        for (s.splits = 1; s.splits <= 16; ++s.splits) {
          if (broken_rule(s, target).empty()) all.push_back(s);
        }
      }
    }
  }
  return all;
}

// With overlap, blocks start wherever the launch before first leaves room, and would crowd onto a
// few multiprocessors. So each reserves enough shared memory to keep all but its fair share away.
GemmStage multiplying_stage(const S& s, const GemmDemand& demand, const Target& target) {
  const GpuLimits& gpu = target.gpu();
  const std::int64_t share = share_of_blocks(s, demand, gpu);
  const auto resident = static_cast<int>(std::min(room_for_blocks(s, gpu), share));
  const std::int64_t fair =
      std::min(gpu.shared_memory_per_multiprocessor / (resident + 1) - kReservedBytes,
               gpu.shared_memory_per_block_opt_in - kSignalBytes);
  return {
      .schedule = fmt::format(" buffers={} resident={}{}", s.buffers, resident,
                              s.warpgroups ? " warpgroups" : ""),
      .resident_blocks = resident,
      .dynamic_bytes = std::max(s.shared_bytes(), resident == share ? static_cast<int>(fair) : 0),
      .write = [=](const GemmBlock& block) { write_matrix_gemm(block, s, target); }};
}

ScheduleSpace matrix_space(const Gemv& op, const S& common, const GemmDemand& demand,
                           const Target& target) {
  const auto cost = [=](const S& s) { return cost_of(s, demand, target.gpu()); };
  const S standard = std::ranges::min(usual_schedules(common, demand, target), {}, cost);
  const auto is_promising = [=](const S& s) {
    return s.warpgroups == standard.warpgroups &&
           s.slab == std::min(standard.slab, s.rows <= 64 ? 256 : 128) &&
           s.buffers == standard.buffers && cost(s) <= 1.15 * cost(standard);
  };
  return space_around<S>(
      standard,
      {{&S::rows, {"rows", {32, 48, 64, 96, 128, 256}}},
       {&S::slab, {"slab", {64, 128, 256}}},
       {&S::teams, {"warps", {4, 8, 12, 16}}},
       {&S::tiles, {"tiles", {1, 2, 4}}},
       {&S::splits, {"splits", {1, 2, 3, 4, 5, 6, 8}, kMostSplits}},
       {&S::buffers, {"buffers", {2, 3, 4}}},
       {&S::warpgroups, {"warpgroups", {0}}}},
      [=](const S& s) { return broken_rule(s, target); }, is_promising,
      [=](S s) {
        if (!demand.rows)
          s.neighbours = static_cast<int>(
              std::min<std::int64_t>(kRowsSideBySide / s.rows, demand.blocks_of(s.rows)));
        return gemm_programs(
            op, s, staging_stage(op, s, s.arrangement(), demand.padded_rows(s.rows), target),
            multiplying_stage(s, demand, target), demand, target);
      });
}

// For a small product, doing without staging and finishing is worth more than sharing x.
int most_gemv_rows(const Gemv& op, const GpuLimits& gpu) {
  constexpr std::int64_t kProductsEach = 5 << 20;  // For a multiprocessor.
  const WeightType& type = op.weights;
  int rows = 16;
  while (type.experts == 1 && !has_prologue(op) && rows < 64 &&
         type.n * type.k <= kProductsEach * gpu.multiprocessors / (2 * rows))
    rows *= 2;
  return rows;
}

}  // namespace

int MatrixSchedule::shared_bytes() const {
  return std::max(buffers * rows * slab * 2, is_final() ? rows * sums_pitch() * 4 : 0);
}

std::optional<GemmFamily> tensor_core_gemm(const Gemv& op, const WeightLayout& layout,
                                           const Target& target) {
  S common{{Family::TensorCore, layout}};
  common.warpgroups = target.has(feature::kWarpgroupMatrix);
  const auto fits = [&](int rows) {
    return !usual_schedules(common, {rows, rows, 1}, target).empty();
  };
  if (!target.has(feature::kAsyncCopy) || !fits(32)) return std::nullopt;
  GemmFamily family{
      most_gemv_rows(op, target.gpu()),
      {32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048},
      {32, 48, 96, 128},
      [=](const GemmDemand& demand) { return matrix_space(op, common, demand, target); }};
  std::erase_if(family.group_rows, std::not_fn(fits));
  return family;
}

}  // namespace kiln::ops
