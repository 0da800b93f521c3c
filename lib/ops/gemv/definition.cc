#include "lib/ops/definition.h"

#include "lib/ir/instructions.h"
#include "lib/ops/gemm/programs.h"
#include "lib/ops/gemv/block.h"
#include "lib/ops/gemv/cpu/schedule.h"
#include "lib/ops/gemv/portable/schedule.h"
#include "lib/ops/gemv/tensor_core/schedule.h"
#include "lib/support/error.h"

namespace kiln {

std::int64_t Gemv::output_cols() const {
  return activation && activation->gated() ? weights.n / 2 : weights.n;
}

DType Gemv::y_dtype() const { return output_dtype.value_or(dtype); }

namespace ops {
namespace {

std::vector<Field> gemv_fields(Gemv& op) {
  return {{"dtype", &op.dtype},
          {"weights", &op.weights},
          {"x_residual", &op.x_residual},
          {"rms_norm", &op.rms_norm},
          {"x_scale", &op.x_scale},
          {"int8_activations", &op.int8_activations},
          {"gather_once", &op.gather_once},
          {"bias", &op.bias},
          {"activation", &op.activation},
          {"residual", &op.residual},
          {"output_dtype", OtherDType{&op.output_dtype, &op.dtype}, {}, "to"}};
}

void check_gemv(const Gemv& op) {
  if (op.activation) check_width(*op.activation, "N", op.weights.n);
  require(op.rms_norm || !op.x_residual, "x_residual is added before a norm, so it needs rms_norm");
}

// Those before the weights share cache lines with the codes and the scales. A GPU then has them at
// hand when x arrives. No output replaces x, since every block reads all of it while others write.
Signature gemv_signature(const Gemv& op) {
  const GemvArgs a;
  const std::int64_t k = op.weights.k;
  const std::int64_t width = op.output_cols();
  Signature s(a);
  s.input(a.x, {"x", "the input", op.dtype, kEachRow, k});
  s.output(a.y, {"y", "the result", op.y_dtype(), kEachRow, width, true, {"residual"}});
  s.stride(a.x_stride, "x_stride", "x");
  s.stride(a.y_stride, "y_stride", "y");
  s.rows(a.rows);
  s.number(a.alpha, "alpha", "a factor of the product");
  s.weights(a.weights, a.expert, op.weights);
  s.input(a.x_scale, {"x_scale", "one value for each input channel", op.dtype, 1, k, op.x_scale});
  s.input(a.bias,
          {"bias", "one value for each output channel", op.dtype, 1, op.weights.n, op.bias});
  s.input(a.residual,
          {"residual", "what is added to the result", op.y_dtype(), kEachRow, width, op.residual});
  s.stride(a.residual_stride, "residual_stride", "residual");
  s.input(a.x_residual, {"x_residual", "what is added to x", op.dtype, kEachRow, k, op.x_residual});
  s.output(a.x_sum, {"x_sum", "x plus x_residual", op.dtype, kEachRow, k, op.x_residual});
  s.stride(a.x_residual_stride, "x_residual_stride", "x_residual");
  s.stride(a.x_sum_stride, "x_sum_stride", "x_sum");
  s.number(a.epsilon, "epsilon", "what the norm adds to the mean square");
  s.formula(a.parameters, op.activation ? &*op.activation : nullptr);
  if (op.rms_norm)
    s.require_of<GemvArgs>([](const GemvArgs& args) { check_epsilon(args.epsilon); });
  return s;
}

std::vector<Strategy> gemv_strategies(const Gemv& op, const Target& target) {
  std::vector<Strategy> strategies;
  for (const GemvFamily& family : gemv_families(op, target))
    strategies.push_back({family.family, family.why_not,
                          [op, family, &target] { return plan_gemv(op, family, target); }});
  return strategies;
}

}  // namespace

std::vector<GemvFamily> gemv_families(const Gemv& op, const Target& target) {
  if (target.is_cpu()) return {cpu_family(op, target)};
  const auto tensor_cores = ir::wave_instruction(target) ? wave_matrix_family : tensor_core_family;
  return {tensor_cores(op, target), portable_family(op, target)};
}

Plan plan_gemv(const Gemv& op, const GemvFamily& family, const Target& target) {
  const auto make_kernel = [op](const BlockProgram& block) { return gemv_program(op, block); };
  Plan plan{{}, {family.layout}};
  const bool gathers = op.gather_once && can_gather_once(op, family.layout);
  for (const int rows : family.size_classes) {
    plan.classes.push_back(gathers ? gathering_class(op, family.layout, rows, target)
                                   : tunable(family.space({rows, 1, make_kernel}), rows));
  }
  return plan;
}

Definition<Gemv> definition_of(const Gemv& /*op*/) {
  return {.kind = "gemv",
          .summary = "y = act(alpha * norm(x) * transpose(w) + bias) + residual, with quantised w",
          .fields = gemv_fields,
          .check = check_gemv,
          .signature = gemv_signature,
          .strategies = gemv_strategies};
}

}  // namespace ops
}  // namespace kiln
