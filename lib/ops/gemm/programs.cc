#include "lib/ops/gemm/programs.h"

#include <algorithm>

#include <fmt/core.h>

#include "lib/ops/gemv/block.h"

namespace kiln::ops {
namespace {

using namespace ir;

StageSignature stage_signature(const Signature& all, const GemmStage& stage) {
  std::vector<std::string_view> operands = {"rows", "weights", "expert"};
  if (stage.reads_x)
    operands.insert(operands.end(), {"x", "x_scale", "x_residual", "x_sum", "epsilon"});
  if (stage.writes_y)
    operands.insert(operands.end(), {"y", "alpha", "bias", "residual", "parameters"});
  return {all.only(operands), stage.reads, stage.writes};
}

// The rows of a GEMV whose x is staged, as one block of them.
class StagedRows final : public AdjacentRows {
 public:
  StagedRows(Parameters& parameters, const WorkArray& staged, int per_block, Value index)
      : AdjacentRows(parameters, per_block, index), parameters_(parameters) {
    parameters.bind("x", parameters.array(staged.name));
    parameters.bind("x_stride", index.builder->constant(Scalar::I64, staged.cols));
  }

  Value alpha(Value place) const override {
    const std::string_view name = GemmShape::kRowFactors.name;
    const Value alpha = AdjacentRows::alpha(place);
    return parameters_.has_array(name) ? alpha * parameters_.array(name).load(at(place)) : alpha;
  }

 private:
  const Parameters& parameters_;
};

}  // namespace

Program stage_program(const Gemv& op, const Signature& operands, const GemmShape& shape,
                      const GemmStage& stage) {
  const std::string entry = fmt::format("kiln_{}", stage.name);
  const StageSignature signature = stage_signature(operands, stage);
  const auto build = [=] {
    Builder b({entry, stage.threads, stage.resident_blocks});
    const Parameters parameters = signature.declare(b, &shape.layout);
    const Value x = b.block_index(Axis::X);
    const Value row_block = b.block_index(Axis::Y) * stage.neighbours + x % stage.neighbours;
    const AdjacentRows rows(parameters, shape.rows, row_block);
    const GemmBlock block{{b, op, shape.family, shape.layout, parameters, rows},
                          shape,
                          x / stage.neighbours,
                          row_block};
    b.when(rows.count() > 0, [&] { stage.write(block); }, [&] { rows.await(); });
    return std::move(b).finish();
  };
  Program program{.entry = entry,
                  .schedule = stage.schedule,
                  .geometry = {stage.threads, stage.blocks * stage.neighbours,
                               shape.rows * stage.neighbours, stage.dynamic_bytes},
                  .build = build,
                  .parameters = signature.names()};
  for (const WorkArray& array : stage.writes)
    program.scratch.push_back(
        {std::string(array.name), array.row_bytes(), (shape.rows - 1) * array.row_bytes()});
  return program;
}

SizeClass gathering_class(const Gemv& op, const WeightLayout& layout, int rows,
                          const Target& target) {
  const GemmShape shape{Family::TensorCore, layout, rows};
  GemmStage staging = staging_stage(op, shape, Arrangement::Rows, rows, target);
  // With overlap, its blocks would all crowd onto the few multiprocessors that have room first.
  if (target.has(feature::kDependentLaunch)) {
    staging.dynamic_bytes =
        static_cast<int>(std::min(target.gpu().shared_memory_per_multiprocessor / 4,
                                  target.gpu().shared_memory_per_block_opt_in));
  }
  const Signature operands = signature_of(op);
  Gemv plain = op;
  plain.weights.format.ordered = plain.x_residual = plain.rms_norm = plain.x_scale = false;
  const StageSignature signature =
      stage_signature(operands, {.writes_y = true, .reads = staging.writes});
  const auto make_kernel = [=](const BlockProgram& block) {
    Program program = block.program("kiln_gemv", [=](Builder& b) {
      Parameters parameters = signature.declare(b, &layout);
      const StagedRows staged(parameters, shape.staged(op), block.shape.rows,
                              b.block_index(Axis::Y));
      block.write({b, plain, block.shape, parameters, staged, b.block_index(Axis::X)});
    });
    program.parameters = signature.names();
    return program;
  };
  ScheduleSpace space = gemv_families(plain, target).front().space({rows, 1, make_kernel});
  space.stages = [first = stage_program(op, operands, shape, staging), rest = space.stages](
                     const Choices& choices) { return std::vector{first, rest(choices).front()}; };
  SizeClass size_class = tunable(space, rows);
  size_class.slice_rows = kGemmSliceRows;
  return size_class;
}

}  // namespace kiln::ops
