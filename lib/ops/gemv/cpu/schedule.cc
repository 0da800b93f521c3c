#include "lib/ops/gemv/cpu/schedule.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <fmt/core.h>

#include "lib/support/math.h"

namespace kiln::ops {
namespace {

using ir::Op;

constexpr int kMostCpuChannels = 512;  // Of a block. Its sums live on the stack.

// The larger a block, the more channels share its work on x. Each core gets a few, so that one that
// is held up delays little. Among many cores, one nearly always is.
int choose_tiles(const CpuSchedule& schedule, const CpuLimits& cpu) {
  constexpr int kFewChannels = 112;
  const WeightLayout& layout = schedule.layout;
  const std::int64_t affordable = schedule.matrices * layout.type.n / kFewChannels / cpu.cores;
  const auto per_core = std::clamp<std::int64_t>(affordable, 2, std::clamp(cpu.cores / 2, 2, 8));
  const std::int64_t blocks = round_up(ceil_div(layout.type.n, kMostCpuChannels),
                                       ceil_div(per_core * cpu.cores, schedule.matrices));
  const std::int64_t passes = std::min(ceil_div(layout.tiles(), blocks * schedule.streams),
                                       layout.tiles() / schedule.streams);
  return static_cast<int>(passes * schedule.streams);
}

// Even chunks, as long as leave room in the nearest cache for the weights that pass through it.
int choose_chunk(const CpuSchedule& schedule) {
  constexpr int kStagedBytes = 20 << 10;
  const WeightLayout& layout = schedule.layout;
  int step_bytes = layout.step * 4;
  if (schedule.dots) {
    const int sums = layout.has_offsets() ? 2 : 1;
    const int scale_and_sum = layout.step / rounded_stretch(layout) * 4 * (1 + sums);
    step_bytes = layout.step * (schedule.dots->dot() == Op::DotShorts ? 2 : 1) + scale_and_sum;
  }
  const std::int64_t chunks = ceil_div(layout.steps(), kStagedBytes / (schedule.rows * step_bytes));
  return static_cast<int>(ceil_div(layout.steps(), chunks));
}

// A processor that does best without software prefetching still loses track among the many planes
// of super-groups, so it gets prefetches and fewer streams. With narrower codes or a table,
// arithmetic sets the pace instead.
bool has_too_many_planes(const WeightFormat& format, const CpuLimits& cpu) {
  return !cpu.software_prefetch && format.super_group > 0 && format.bits >= 4 &&
         code_of(format).is_integer;
}

CpuSchedule shape_blocks(CpuSchedule schedule, const GemvDemand& demand, const CpuLimits& cpu) {
  const int most_streams = has_too_many_planes(schedule.layout.type.format, cpu) ? 2 : 4;
  schedule.size_class = schedule.rows = demand.size_class;
  schedule.matrices = demand.matrices;
  // Half of the registers hold sums.
  const auto streams = std::min<std::int64_t>(
      {cpu.vector_registers / 2 / schedule.rows, schedule.layout.tiles(), most_streams});
  schedule.streams = static_cast<int>(std::bit_floor<std::uint64_t>(streams));
  schedule.tiles = choose_tiles(schedule, cpu);
  schedule.chunk = choose_chunk(schedule);
  return schedule;
}

ScheduleSpace cpu_space(const Target& target, const CpuSchedule& common, const GemvDemand& demand) {
  using S = CpuSchedule;
  // An entry may hold the default tiles of another number of threads, which its key omits.
  return space_around<S>(
      shape_blocks(common, demand, target.cpu()),
      {{&S::tiles, {"tiles", {4, 16, 64}, kMostCpuChannels}},
       {&S::streams, {"streams", {1, 2, 4, 8}}}},
      [=](const S& s) -> std::string_view {
        if (const std::string_view rule = s.broken_rule(target); !rule.empty()) return rule;
        if (s.tiles % s.streams != 0) return "the streams must divide the tiles";
        return s.channels() > kMostCpuChannels ? "the sums must fit on the stack" : "";
      },
      [](const S&) { return true; },
      [=](const S& s) {
        return demand.make_kernel({s,
                                   fmt::format("{}{}streams={} chunk={} prefetch={}",
                                               s.dots ? to_string(s.dots->dot()) : "",
                                               s.dots ? " " : "", s.streams, s.chunk, s.prefetch),
                                   [=](const GemvBlock& block) { write_cpu(block, s); }});
      });
}

// What all size classes have in common.
CpuSchedule common_schedule(const Gemv& op, const Target& target) {
  constexpr int kLongestRun = 128;
  const CpuLimits& cpu = target.cpu();
  // A tile is one vector of channels. A step is a single run, unless a packet is longer.
  const WeightFormat& format = op.weights.format;
  const int step = std::max(static_cast<int>(std::gcd(format.group, kLongestRun)),
                            format.bits < field_bits(format) ? 32 : 16);
  const WeightLayout layout = layout_of(op, CodeOrder::ByChannel, cpu.vector_bits / 32, step, 1);
  const int prefetch_words = cpu.software_prefetch              ? 512
                             : has_too_many_planes(format, cpu) ? 1024
                                                                : 0;
  return {{Family::CpuVector, layout},
          IntegerDots::choose(op, layout, target),
          static_cast<int>(ceil_div(prefetch_words, layout.step_words()))};
}

}  // namespace

GemvFamily cpu_family(const Gemv& op, const Target& target) {
  const CpuSchedule common = common_schedule(op, target);
  return {Family::CpuVector, "", common.layout, {1, 2, 4}, [=](const GemvDemand& demand) {
            return cpu_space(target, common, demand);
          }};
}

}  // namespace kiln::ops
