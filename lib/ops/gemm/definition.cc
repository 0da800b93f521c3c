#include "lib/ops/definition.h"

#include "lib/ops/gemm/programs.h"

namespace kiln::ops {
namespace {

Signature gemm_signature(const Gemm& op) {
  Signature signature = signature_of(Gemv(op));
  signature.add_peaks();
  return signature;
}

// The classes for a few rows are those of the GEMV, down to their entries in the cache.
Plan plan_gemm(const Gemm& op, const GemvFamily& gemv, const Target& target) {
  const std::optional<GemmFamily> gemm = gemm_family(op, gemv, target);
  Gemv few = op;
  few.gather_once = gemm && can_gather_once(op, gemv.layout);
  Plan plan = plan_gemv(few, gemv, target);
  for (SizeClass& each : plan.classes) each.borrowed_from = few;
  if (!gemm) return plan;
  plan.keep_classes(gemm->gemv_rows);
  plan.classes.back().size_class = gemm->gemv_rows;
  const auto make_kernel = [op](const GemmShape& shape, const GemmStage& stage) {
    return stage_program(op, gemm_signature(op), shape, stage);
  };
  for (const int rows : gemm->size_classes) {
    if (rows <= gemm->gemv_rows) continue;
    plan.classes.push_back(
        tunable(gemm->space({.size_class = rows, .make_kernel = make_kernel}), rows));
    plan.classes.back().slice_rows = kGemmSliceRows;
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
