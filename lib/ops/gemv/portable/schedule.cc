#include "lib/ops/gemv/portable/schedule.h"

#include <algorithm>

#include <fmt/core.h>

#include "lib/ir/instructions.h"

namespace kiln::ops {
namespace {

bool has_exact_f16_factors(const Gemv& op) {
  const WeightFormat& format = op.weights.format;
  return op.dtype == DType::F16 && !op.x_scale && !format.offset_dtype && !is_looked_up(format) &&
         code_of(format).dense.value_or(DType::F16) == DType::F16;
}

ScheduleSpace portable_space(const Target& target, PortableSchedule standard,
                             const GemvDemand& demand) {
  using S = PortableSchedule;
  const int fewest_rows = standard.matrix ? ir::instruction_of(*standard.matrix).c_lanes() : 1;
  // A mixture gives all its products the classes of the first, which may have no matrices.
  standard.size_class = standard.rows = std::max(demand.size_class, fewest_rows);
  standard.depth = standard.rows == fewest_rows ? 2 : 1;
  return space_around<S>(
      standard, {{&S::tiles, {"tiles", {1, 2, 4}}}, {&S::depth, {"depth", {1, 2, 3, 4}}}},
      [=](const S& s) { return s.broken_rule(target); },
      [=](const S& s) { return s.depth <= s.turns() || s.depth == standard.depth; },
      [=](const S& s) {
        return demand.make_kernel({s,
                                   fmt::format("{}splits={} depth={} threads={} warp={}",
                                               s.matrix    ? "matrices "
                                               : s.dot_f16 ? "dot_f16 "
                                                           : "",
                                               s.splits, s.depth, s.threads(), s.warp),
                                   [=](const GemvBlock& block) { write_portable(block, s); }});
      });
}

GemvFamily family_of(Family family, const Gemv& op, const Target& target,
                     std::optional<ir::MatrixRef> matrix) {
  const BlockShape smallest =
      smallest_gpu_shape(op, family, CodeOrder::ByChannel, /*team=*/16, /*loads=*/1);
  if (!smallest.fits(target.gpu())) return {family, kBlocksTooSmall};
  PortableSchedule schedule{split_for(smallest, target.gpu()),
                            target.has(feature::kDotProductF16) && has_exact_f16_factors(op)};
  const auto fits = [&](int rows) {
    BlockShape taller = schedule;
    taller.rows = rows;
    return taller.fits(target.gpu());
  };
  std::vector classes = {1, 4};
  if (matrix) {
    const ir::MatrixInstruction& instruction = ir::instruction_of(*matrix);
    if (schedule.threads() % instruction.threads == 0 && fits(instruction.c_lanes())) {
      schedule.matrix = matrix;
      classes = {instruction.c_lanes(), 2 * instruction.c_lanes()};
    }
  }
  if (!fits(classes.back())) classes.pop_back();
  return {family, "", schedule.layout, classes,
          [=](const GemvDemand& demand) { return portable_space(target, schedule, demand); }};
}

}  // namespace

GemvFamily portable_family(const Gemv& op, const Target& target) {
  return family_of(Family::Portable, op, target, std::nullopt);
}

// This kernel cannot bring x into the range of f16, so where that is needed it multiplies in f32.
GemvFamily wave_matrix_family(const Gemv& op, const Target& target) {
  if (const std::string_view why_not = why_not_in_halves(op); !why_not.empty())
    return {Family::TensorCore, why_not};
  return family_of(Family::TensorCore, op, target,
                   can_leave_range(op) ? std::nullopt : ir::wave_instruction(target));
}

}  // namespace kiln::ops
