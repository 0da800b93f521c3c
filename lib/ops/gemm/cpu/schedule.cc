#include "lib/ops/gemm/cpu/schedule.h"

#include <algorithm>

#include <fmt/core.h>

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kRoundedScalars = static_cast<int>(RoundedScalar::Count);
// Both stay in the nearest cache.
constexpr int kPanelBytes = 16 << 10;
constexpr int kSumsBytes = 16 << 10;
// Tiles of bytes need each stretch scaled apart, and those of bf16 take longer to decode.
constexpr int kByteTileRows = 32;

void choose_arithmetic(PanelSchedule& s, const Gemv& op, std::int64_t rows, const Target& target) {
  const auto has = [&](MatrixRef matrix) { return instruction_of(matrix).is_on(target); };
  const auto suits = [&](MatrixRef matrix) {
    return has(matrix) && instruction_of(matrix).n == s.layout.tile_channels;
  };
  s.dots = IntegerDots::choose(op, s.layout, target);
  const auto is_dot = [&](Op dot) { return s.dots && s.dots->dot() == dot; };
  const bool is_bf16 =
      op.dtype == DType::BF16 && code_of(op.weights.format).dense.value_or(op.dtype) == op.dtype;
  if (suits(kByteTiles) && is_dot(Op::DotBytes) && rows <= kByteTileRows &&
      rounded_stretch(s.layout) == instruction_of(kByteTiles).k) {
    s.matrix = kByteTiles;
  } else if (suits(kBf16Tiles) && (s.dots || is_bf16)) {
    s.matrix = kBf16Tiles;
    s.dots.reset();
  } else if (has(kByteBlocks) && is_dot(Op::DotSignedBytes)) {
    s.matrix = kByteBlocks;
  }
}

// Even slabs, since the last is padded. Short ones spread the prefetches, which a few rows wait
// for.
int choose_slab(const PanelSchedule& s) {
  const int unit = std::max(s.layout.step, 32);
  const int fitting = kPanelBytes / (4 * s.stretch_words() * s.width()) * rounded_stretch(s.layout);
  const std::int64_t units = ceil_div(s.layout.type.k, unit);
  const int most = std::max(std::min(fitting, s.matrix == kByteTiles ? 64 : 256), unit);
  return unit * static_cast<int>(ceil_div(units, ceil_div(units, most / unit)));
}

PanelSchedule schedule_panels(const Gemv& op, const WeightLayout& layout, const GemmDemand& demand,
                              const Target& target) {
  constexpr int kBlocksPerCore = 4;
  constexpr int kMostChannels = 256;
  const CpuLimits& cpu = target.cpu();
  PanelSchedule s{{Family::CpuVector, layout}};
  choose_arithmetic(s, op, demand.size_class, target);
  const bool has_tiles = s.group() > PanelSchedule::kVectorRows;
  s.side_by_side = has_tiles ? 2 : cpu.vector_registers >= 32 ? 4 : 2;
  s.tiles = std::max(s.side_by_side, 32 / layout.tile_channels);
  s.rows = demand.rows.value_or(
      static_cast<int>(std::min<std::int64_t>(demand.size_class, kSumsBytes / 4 / s.width())));
  s.slab = choose_slab(s);
  s.teams = static_cast<int>(
      std::clamp<std::int64_t>(s.blocks() * demand.blocks_of(s.rows) / (kBlocksPerCore * cpu.cores),
                               1, kMostChannels / s.width()));
  return s;
}

ScheduleSpace panel_space(const Gemv& op, const WeightLayout& layout, const GemmDemand& demand,
                          const Target& target) {
  using S = PanelSchedule;
  // An entry may hold the default of another number of threads, which its key omits.
  return space_around<S>(
      schedule_panels(op, layout, demand, target), {{&S::teams, {"panels", {1, 4, 16}, 64}}},
      [](const S&) { return ""; }, [](const S&) { return true; },
      [=](const S& s) {
        const std::string arithmetic =
            fmt::format("{} group={}", s.dots ? to_string(s.dots->dot()) : "floats", s.group());
        GemmStage staging{.name = "staging",
                          .schedule = fmt::format("rows={} slab={} {}", s.rows, s.slab, arithmetic),
                          .blocks = s.rows / S::kVectorRows,
                          .reads_x = true,
                          .writes = {s.records()},
                          .write = [=](const GemmBlock& block) { write_cpu_staging(block, s); }};
        if (s.has_row_factors(op)) staging.writes.push_back(S::kRowFactors);
        return gemm_programs(
            op, s, staging,
            {.schedule = fmt::format(" {} {}", arithmetic,
                                     s.matrix ? instruction_of(*s.matrix).feature : "vectors"),
             .write = [=](const GemmBlock& block) { write_cpu_gemm(block, s); }},
            demand, target);
      });
}

}  // namespace

int PanelSchedule::stretch_words() const {
  return dots ? dots->words() : rounded_stretch(layout) / (matrix ? 2 : 1);
}

// An odd number of lines, so that the rows of a tile fall into different sets of the cache.
int PanelSchedule::record() const {
  return static_cast<int>(
      round_up(stretches() * (stretch_words() + (dots ? kRoundedScalars : 0)), 16) | 16);
}

Value PanelSchedule::place_of(Value stretch, RoundedScalar scalar) const {
  return stretch * kRoundedScalars + (stretches() * stretch_words() + static_cast<int>(scalar));
}

GemmFamily cpu_gemm(const Gemv& op, const WeightLayout& layout, const Target& target) {
  return {
      PanelSchedule::kVectorRows, {kByteTileRows, 512}, {32, 64}, [=](const GemmDemand& demand) {
        return panel_space(op, layout, demand, target);
      }};
}

}  // namespace kiln::ops
