#include "lib/ops/gemv/tensor_core/schedule.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fmt/core.h>

namespace kiln::ops {
namespace {

BlockShape smallest_matrix_shape(const Gemv& op) {
  BlockShape shape = smallest_gpu_shape(op, Family::TensorCore, CodeOrder::Fragments,
                                        ir::instruction_of(ir::kM16N8K16).threads, /*loads=*/2);
  shape.rows = kBatchRows;
  shape.dynamic_sums = true;
  if (is_looked_up(op.weights.format)) shape.table_bytes += kPairTableBytes;
  return shape;
}

bool has_whole_turns(const BlockShape& shape) {
  return shape.layout.type.k % (shape.layout.step * shape.splits) == 0;
}

std::vector<TensorCoreSchedule> shapes_that_fit(const Gemv& op, const TensorCoreSchedule& smallest,
                                                const GpuLimits& gpu) {
  constexpr int kMostBlockRows = 4 * kBatchRows;
  constexpr int kFewestThreads = 128;
  // Each tile adds to the time that compiling takes, and only a prologue pays for many.
  int useful_tiles = has_prologue(op) ? 8 : 4;
  // For a few rows, more would leave too few warps to hide the latency of a gather.
  if (op.weights.format.ordered && smallest.size_class == kBatchRows) useful_tiles = 5;
  const std::int64_t most_tiles = std::min<std::int64_t>(useful_tiles, smallest.layout.tiles());
  // Half the threads can have twice the registers, which many rows need.
  const bool halves = smallest.size_class > 2 * kBatchRows && smallest.splits % 2 == 0 &&
                      smallest.threads() >= 2 * kFewestThreads;
  const int most_passes = halves ? 2 : 1;

  std::vector<TensorCoreSchedule> shapes;
  TensorCoreSchedule shape = smallest;
  for (shape.passes = 1; shape.passes <= most_passes; ++shape.passes) {
    for (shape.rows = kBatchRows; shape.rows <= std::min(shape.size_class, kMostBlockRows);
         shape.rows *= 2) {
      for (shape.tiles = 1; shape.tiles <= most_tiles; ++shape.tiles) {
        if (shape.fits(gpu) && occupancy_of(op, shape, gpu).waves > 0) shapes.push_back(shape);
      }
    }
  }
  return shapes;
}

// Less is better.
std::pair<bool, std::int64_t> rank(const Gemv& op, const TensorCoreSchedule& shape,
                                   const GpuLimits& gpu) {
  const Occupancy occupancy = occupancy_of(op, shape, gpu);
  const bool light = !has_prologue(op) && shape.size_class <= 2 * kBatchRows;
  // A light kernel runs at the speed of memory. There, large blocks lose more to a half-empty last
  // wave than they save by sharing x. Where codes are scaled, they also leave too few warps.
  const bool coarse =
      light && shape.tiles > 2 && (occupancy.waves > 1 || shape.layout.scales_codes());
  // Its arithmetic costs nothing, so the best blocks are the smallest that are all resident at
  // once: they have the most loads in flight.
  if (light && shape.size_class == kBatchRows && occupancy.waves == 1) return {coarse, shape.tiles};
  return {coarse, cost_of(op, shape, occupancy)};
}

// `smallest` has one batch of one tile, and fits.
TensorCoreSchedule shape_blocks(const Gemv& op, const TensorCoreSchedule& smallest,
                                const GpuLimits& gpu) {
  // A product with a residual tends to follow attention, which leaves the memory idle. Scaled codes
  // need their registers even so.
  const int many_turns = op.residual && !smallest.layout.scales_codes() ? 4 : 8;
  const std::vector<TensorCoreSchedule> shapes = shapes_that_fit(op, smallest, gpu);
  TensorCoreSchedule best =
      shapes.empty() ? smallest
                     : std::ranges::min(shapes, {}, [&](const TensorCoreSchedule& shape) {
                         return rank(op, shape, gpu);
                       });

  const bool one_batch = best.size_class == kBatchRows;
  best.x_ahead = best.rows <= 2 * kBatchRows && op.x_scale && has_whole_turns(best);
  // Among the many waves of a stack, other blocks keep the memory busy while one waits.
  best.prefetch = best.matrices > 1 && occupancy_of(op, best, gpu).waves > 1 ? 0 : 1;
  // Spare registers go to a second step in flight, where there are turns enough to use it.
  TensorCoreSchedule deeper = best;
  deeper.depth = 2;
  if (one_batch && !has_prologue(op) && best.turns() >= many_turns &&
      occupancy_of(op, deeper, gpu).waves == 1) {
    best = deeper;
  }
  // Told how many blocks are resident, the compiler uses all the registers that they leave it, and
  // so need not delay loads to save some.
  best.resident_blocks = occupancy_of(op, best, gpu).resident_blocks();
  return best;
}

std::string_view broken_matrix_rule(const TensorCoreSchedule& s, const Target& target) {
  const GpuLimits& gpu = target.gpu();
  if (const std::string_view rule = s.broken_rule(target); !rule.empty()) return rule;
  if (s.resident_blocks * s.threads() > gpu.max_threads_per_multiprocessor ||
      s.resident_blocks > gpu.max_blocks_per_multiprocessor.value_or(s.resident_blocks)) {
    return "resident_blocks must fit in a multiprocessor";
  }
  if (s.x_ahead && (s.depth != 1 || !has_whole_turns(s)))
    return "x_ahead needs a depth of 1, and K to be whole turns";
  return "";
}

bool is_promising(const Gemv& op, const GpuLimits& gpu, const TensorCoreSchedule& standard,
                  const TensorCoreSchedule& s) {
  const bool uses_its_loads = s.depth + s.prefetch <= s.turns() ||
                              (s.depth == standard.depth && s.prefetch == standard.prefetch);
  if (!uses_its_loads || s.rows > s.size_class || (s.x_ahead && !op.x_scale && !op.rms_norm))
    return false;
  const Occupancy occupancy = occupancy_of(op, s, gpu);
  const int excess = s.resident_blocks - occupancy.resident_blocks();
  const bool suits_registers =
      occupancy.waves > 0 && (excess == 0 || (std::abs(excess) == 1 && occupancy.waves > 1));
  return suits_registers && 3 * cost_of(op, s, occupancy) <=
                                4 * cost_of(op, standard, occupancy_of(op, standard, gpu));
}

ScheduleSpace tensor_core_space(const Gemv& op, const Target& target, const GemvDemand& demand) {
  using S = TensorCoreSchedule;
  const S standard = schedule_tensor_core(op, target.gpu(), demand.size_class, demand.matrices);
  return space_around<S>(
      standard,
      {{&S::rows, {"rows", {8, 16, 32}}},
       {&S::tiles, {"tiles", {1, 2, 3, 4, 5, 6, 7, 8}}},
       {&S::passes, {"passes", {1, 2}}},
       {&S::depth, {"depth", {1, 2}}},
       {&S::prefetch, {"prefetch", {0, 1, 2}}},
       {&S::x_ahead, {"x_ahead", {0, 1}}},
       {&S::resident_blocks,
        {"resident_blocks", {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}}}},
      [=](const S& s) { return broken_matrix_rule(s, target); },
      [=](const S& s) { return is_promising(op, target.gpu(), standard, s); },
      [=](const S& s) {
        return demand.make_kernel(
            {s,
             fmt::format(
                 "splits={} passes={} depth={} prefetch={}{} threads={} warp={} resident={}",
                 s.splits, s.passes, s.depth, s.prefetch, s.x_ahead ? " x_ahead" : "", s.threads(),
                 s.warp, s.resident_blocks),
             [=](const GemvBlock& block) { write_tensor_core(block, s); }});
      });
}

std::string_view why_no_tensor_cores(const Gemv& op, const Target& target) {
  if (!target.has(feature::kMatrix16x8x16) || target.gpu().warp_size != 32)
    return "it needs the matrix instruction and warps of 32";
  if (const std::string_view why_not = why_not_in_halves(op); !why_not.empty()) return why_not;
  return smallest_matrix_shape(op).fits(target.gpu()) ? "" : kBlocksTooSmall;
}

}  // namespace

TensorCoreSchedule schedule_tensor_core(const Gemv& op, const GpuLimits& gpu, int size_class,
                                        std::int64_t matrices) {
  TensorCoreSchedule smallest{split_for(smallest_matrix_shape(op), gpu)};
  smallest.size_class = size_class;
  smallest.matrices = matrices;
  return shape_blocks(op, smallest, gpu);
}

GemvFamily tensor_core_family(const Gemv& op, const Target& target) {
  const std::string_view why_not = why_no_tensor_cores(op, target);
  if (!why_not.empty()) return {Family::TensorCore, why_not};
  return {Family::TensorCore,
          "",
          split_for(smallest_matrix_shape(op), target.gpu()).layout,
          {kBatchRows, 2 * kBatchRows, 4 * kBatchRows, 8 * kBatchRows},
          [=](const GemvDemand& demand) { return tensor_core_space(op, target, demand); }};
}

}  // namespace kiln::ops
