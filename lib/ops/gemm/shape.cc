#include "lib/ops/gemm/shape.h"

#include <fmt/core.h>

namespace kiln::ops {

using namespace ir;

WorkArray GemmShape::staged(const Gemv& op) const {
  return {"staged", family == Family::TensorCore ? op.dtype : DType::F32, slabs() * slab};
}

// Where x times its scale is rounded to f16, each row is first brought into its range.
bool GemmShape::has_row_factors(const Gemv& op) const {
  return op.rms_norm || (op.x_scale && staged(op).dtype == DType::F16);
}

Value GemmBlock::start_in(const WorkArray& array) const {
  return convert(row_block, Scalar::I64) * (shape.rows * array.cols);
}

Value GemmBlock::sum_index(const Operand& split, Value place, Value channel) const {
  const Value row = b.constant(Scalar::I32, split) * shape.rows + place;
  return start_in(shape.partial_sums()) +
         convert(row, Scalar::I64) * (shape.blocks() * shape.channels()) + channel;
}

Value GemmBlock::row_factor(Value place) const {
  if (!shape.has_row_factors(op)) return rows.alpha(place);
  const WorkArray& factors = GemmShape::kRowFactors;
  return rows.alpha(place) * parameters.array(factors.name).load(start_in(factors) + place);
}

void GemmBlock::write_y(const OutputPart& part, const LoadSums& load) const {
  ops::write_y(*this, part, load, [&](Value place) { return row_factor(place); });
}

std::optional<GemmFamily> gemm_family(const Gemv& op, const GemvFamily& gemv,
                                      const Target& target) {
  if (gemv.family == Family::CpuVector) return cpu_gemm(op, gemv.layout, target);
  if (gemv.layout.order == CodeOrder::Fragments) return tensor_core_gemm(op, gemv.layout, target);
  if (gemv.family == Family::TensorCore) return wave_gemm(op, gemv.layout, target);
  return portable_gemm(op, gemv.layout, target);
}

std::vector<Program> gemm_programs(const Gemv& op, const GemmShape& shape, const GemmStage& staging,
                                   GemmStage multiplying, const GemmDemand& demand,
                                   const Target& target) {
  multiplying.name = "multiplying";
  multiplying.schedule =
      fmt::format("rows={} slab={} tiles={}x{}x{} band={} splits={} neighbours={}{}", shape.rows,
                  shape.slab, shape.teams, shape.tiles, shape.layout.tile_channels,
                  shape.layout.band, shape.splits, shape.neighbours, multiplying.schedule);
  multiplying.threads = shape.threads();
  multiplying.blocks = shape.blocks() * shape.splits;
  multiplying.neighbours = shape.neighbours;
  multiplying.reads = {staging.writes.front()};
  std::vector stages = {staging, std::move(multiplying)};
  if (!shape.is_final()) {
    stages.back().writes = {shape.partial_sums()};
    stages.push_back(finishing_stage(op, shape, target));
  }
  stages.back().writes_y = true;
  if (shape.has_row_factors(op)) stages.back().reads.push_back(GemmShape::kRowFactors);
  std::vector<Program> programs;
  programs.reserve(stages.size());
  for (const GemmStage& stage : stages) programs.push_back(demand.make_kernel(shape, stage));
  return programs;
}

}  // namespace kiln::ops
