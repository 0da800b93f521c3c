#include "lib/ops/definition.h"

#include <fmt/core.h>

#include "lib/ops/gemm/shape.h"
#include "lib/ops/gemv/block.h"

namespace kiln::ops {
namespace {

using namespace ir;

// More rows are launched in slices, which bounds the workspace.
constexpr int kSliceRows = 4096;

Signature gemm_signature(const Gemm& op) {
  Signature signature = signature_of(Gemv(op));
  signature.add_peaks();
  return signature;
}

StageSignature stage_signature(const Gemm& op, const GemmStage& stage) {
  std::vector<std::string_view> operands = {"rows", "weights", "expert"};
  if (stage.reads_x)
    operands.insert(operands.end(), {"x", "x_scale", "x_residual", "x_sum", "epsilon"});
  if (stage.writes_y)
    operands.insert(operands.end(), {"y", "alpha", "bias", "residual", "parameters"});
  return {gemm_signature(op).only(operands), stage.reads, stage.writes};
}

Program program_of(const Gemm& op, const GemmShape& shape, const GemmStage& stage) {
  const std::string entry = fmt::format("kiln_{}", stage.name);
  const StageSignature signature = stage_signature(op, stage);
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

// Each block of a GEMV would gather all of x for itself. Here staging does it once.
SizeClass gathering_class(const Gemm& op, const WeightLayout& layout, int rows,
                          const Target& target) {
  const GemmShape shape{Family::TensorCore, layout, rows};
  GemmStage staging = staging_stage(op, shape, Arrangement::Rows, rows, target);
  // With overlap, its blocks would all crowd onto the few multiprocessors that have room first.
  if (target.has(feature::kDependentLaunch)) {
    staging.dynamic_bytes =
        static_cast<int>(std::min(target.gpu().shared_memory_per_multiprocessor / 4,
                                  target.gpu().shared_memory_per_block_opt_in));
  }
  Gemv plain = op;
  plain.weights.format.ordered = plain.x_residual = plain.rms_norm = plain.x_scale = false;
  const StageSignature signature = stage_signature(op, {.writes_y = true, .reads = staging.writes});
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
  space.stages = [first = program_of(op, shape, staging), rest = space.stages](
                     const Choices& choices) { return std::vector{first, rest(choices).front()}; };
  return tunable(space, rows);
}

// The classes for a few rows are those of the GEMV, down to their entries in the cache.
Plan plan_gemm(const Gemm& op, const GemvFamily& gemv, const Target& target) {
  const std::optional<GemmFamily> gemm = gemm_family(op, gemv, target);
  Plan plan = plan_gemv(op, gemv);
  if (gemm) plan.keep_classes(gemm->gemv_rows);
  for (SizeClass& each : plan.classes) {
    each.borrowed_from = Gemv(op);
    if (gemm && op.weights.format.ordered && gemv.layout.order == CodeOrder::Fragments)
      each = gathering_class(op, gemv.layout, each.size_class, target);
  }
  if (!gemm) return plan;
  plan.classes.back().size_class = gemm->gemv_rows;
  const auto make_kernel = [op](const GemmShape& shape, const GemmStage& stage) {
    return program_of(op, shape, stage);
  };
  for (const int rows : gemm->size_classes) {
    if (rows <= gemm->gemv_rows) continue;
    plan.classes.push_back(
        tunable(gemm->space({.size_class = rows, .make_kernel = make_kernel}), rows));
    plan.classes.back().slice_rows = kSliceRows;
  }
  return plan;
}

std::vector<Strategy> gemm_strategies(const Gemm& op, const Target& target) {
  std::vector<Strategy> strategies;
  for (const GemvFamily& gemv : gemv_families(op, target))
    strategies.push_back(
        {gemv.family, gemv.why_not, [op, gemv, &target] { return plan_gemm(op, gemv, target); }});
  return strategies;
}

}  // namespace

Definition<Gemm> definition_of(const Gemm& /*op*/) {
  return {.kind = "gemm",
          .summary = "A gemv for any number of rows, which is faster and not batch-invariant",
          .fields = [](Gemm& op) { return definition_of(Gemv()).fields(op); },
          .check = [](const Gemm& op) { definition_of(Gemv()).check(op); },
          .signature = gemm_signature,
          .strategies = gemm_strategies};
}

}  // namespace kiln::ops
