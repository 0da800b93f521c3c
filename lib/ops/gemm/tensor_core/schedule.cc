#include "lib/ops/gemm/tensor_core/schedule.h"

#include <algorithm>

#include <fmt/core.h>

#include "lib/ir/instructions.h"

namespace kiln::ops {
namespace {

using S = MatrixSchedule;

// What the system keeps of a block's shared memory, and the signals with their padding.
constexpr int kReservedBytes = 1024;
constexpr int kSignalBytes = ir::kSquareBytes;

int estimate_registers(const S& s) {
  const WeightLayout& layout = s.layout;
  const int runs = layout.step / layout.run() / (layout.scales_codes() ? 4 : 1);
  const int per_run = 1 + (layout.has_zeros() ? 1 : 0) + (layout.has_offsets() ? 2 : 0);
  const int held = s.slab() / layout.step * (layout.step_words() / layout.holders() + runs * per_run);
  const int operands = s.warpgroups ? 4 * (s.pending + 2) : 8 * s.tiles + 8;
  return s.tiles * (s.rows / 2 + 2 * held + 4) + operands + 24;
}

// The blocks that fit a multiprocessor.
int room_for_blocks(const S& s, const GpuLimits& gpu) {
  const auto registers = static_cast<int>(round_up(estimate_registers(s), 8));
  if (registers > 255 || s.threads() > gpu.max_threads_per_block ||
      s.shared_bytes() + kSignalBytes > gpu.shared_memory_per_block_opt_in)
    return 0;
  return static_cast<int>(std::min<std::int64_t>(
      {gpu.registers_per_multiprocessor / (registers * s.threads()),
       gpu.max_threads_per_multiprocessor / s.threads(),
       gpu.shared_memory_per_multiprocessor / (s.shared_bytes() + kSignalBytes + kReservedBytes)}));
}

std::string_view broken_rule(const S& s, const Target& target) {
  if (s.warpgroups && (!ir::shared_instruction(s.rows, target) || s.teams % 4 != 0))
    return "warpgroups need their matrix instruction, and four warps each";
  if (s.splits > s.slabs()) return "K must have a slab for each split";
  if (s.pending >= s.tiles * s.slab() / 16) return "a turn must have more multiplies than are pending";
  if (room_for_blocks(s, target.gpu()) == 0) return "a block must fit in a multiprocessor";
  return "";
}

std::int64_t row_blocks_of(const S& s, const GemmDemand& demand) {
  return demand.rows ? demand.row_blocks : ceil_div(demand.size_class, s.rows);
}

double cost_of(const S& s, const GemmDemand& demand, const GpuLimits& gpu) {
  const std::int64_t blocks = ceil_div(row_blocks_of(s, demand) * s.blocks() * s.splits, gpu.multiprocessors);
  const double turn = s.slab() * std::max(s.channels() * (s.rows + 16) / 2048.0, (2.0 * s.rows + s.channels() / 2.0) / 24);
  const double sums = s.is_final() ? 0 : 2000 + 8.0 * s.splits * demand.size_class * s.layout.type.n / 3000;
  return blocks * (ceil_div(s.slabs(), s.splits) * turn + 3000) + sums;
}

// With the buffers that fit.
std::vector<S> shapes_that_fit(const S& common, const GemmDemand& demand, const Target& target) {
  std::vector<S> shapes;
  S s = common;
  for (s.rows = demand.rows.value_or(32); s.rows <= demand.rows.value_or(std::min<std::int64_t>(128, demand.size_class)); s.rows *= 2) {
    for (const auto& [teams, tiles] : {std::pair{4, 1}, {8, 1}, {12, 1}, {8, 2}}) {
      for (s.splits = 1; s.splits <= 8; ++s.splits) {
        s.teams = teams;
        s.tiles = tiles;
        s.neighbours = demand.rows ? 1 : static_cast<int>(std::min<std::int64_t>(8, row_blocks_of(s, demand)));
        for (s.buffers = 4; s.buffers > 2 && !broken_rule(s, target).empty();) --s.buffers;
        if (broken_rule(s, target).empty()) shapes.push_back(s);
      }
    }
  }
  return shapes;
}

ScheduleSpace matrix_space(const Gemv& op, const S& common, const GemmDemand& demand, const Target& target) {
  const auto cost = [=](const S& s) { return cost_of(s, demand, target.gpu()); };
  const S standard = std::ranges::min(shapes_that_fit(common, demand, target), {}, cost);
  return space_around<S>(
      standard,
      {{&S::rows, {"rows", {16, 32, 48, 64, 96, 128, 256}}},
       {&S::teams, {"warps", {4, 8, 12, 16}}},
       {&S::tiles, {"tiles", {1, 2, 3, 4}}},
       {&S::splits, {"splits", {1, 2, 3, 4, 5, 6, 8}, 32}},
       {&S::neighbours, {"neighbours", {}, 32}},
       {&S::buffers, {"buffers", {}, 16}},
       {&S::prefetch, {"prefetch", {0, 1, 2, 3, 4}}},
       {&S::hook, {"hook", {0,1,2,3}}},
       {&S::lead, {"lead", {0, 1, 2, 3, 4, 6, 8}}},
       {&S::pending, {"pending", {}, 7}},
       {&S::warpgroups, {"warpgroups", {0}}}},
      [=](const S& s) { return broken_rule(s, target); },
      [=](const S& s) { return s.warpgroups == standard.warpgroups && cost(s) <= 1.25 * cost(standard); },
      [=](const S& s) {
        const int resident = room_for_blocks(s, target.gpu());
        return gemm_programs(
            op, s, s.arrangement(),
            {.schedule = fmt::format("buffers={} prefetch={} lead={} hook={} resident={}{}", s.buffers, s.prefetch, s.lead, s.hook, resident,
                                     s.warpgroups ? fmt::format(" warpgroups pending={}", s.pending) : ""),
             .resident_blocks = resident,
             .dynamic_bytes = s.shared_bytes(),
             .write = [=](const GemmBlock& block) { write_matrix_gemm(block, s, target); }},
            demand, target);
      });
}

}  // namespace

int MatrixSchedule::shared_bytes() const {
  return std::max(buffers * rows * slab() * 2, is_final() ? rows * sums_pitch() * 4 : 0);
}

std::optional<GemmFamily> tensor_core_gemm(const Gemv& op, const WeightLayout& layout, const Target& target) {
  S common{{Family::TensorCore, layout}};
  common.warpgroups = target.has(feature::kWarpgroupMatrix);
  if (!target.has(feature::kAsyncCopy) || shapes_that_fit(common, {.size_class = 32, .make_kernel = {}}, target).empty())
    return std::nullopt;
  return GemmFamily{16, {32, 64, 128, 256, 512, 1024, 2048}, {32, 48, 96, 128}, [=](const GemmDemand& demand) {
                      return matrix_space(op, common, demand, target);
                    }};
}

}  // namespace kiln::ops
