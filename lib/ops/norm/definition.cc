#include "lib/ops/definition.h"

#include "lib/ops/norm/schedule.h"

namespace kiln::ops {
namespace {

std::vector<Field> norm_fields(Norm& op) {
  return {{"dtype", &op.dtype},
          {"cols", &op.cols, "The width of a row"},
          {"x_residual", &op.x_residual},
          {"x_scale", &op.x_scale}};
}

Signature norm_signature(const Norm& op) {
  const NormArgs a;
  Signature s(a);
  s.input(a.x, {"x", "the input", op.dtype, kEachRow, op.cols});
  s.output(a.y, {"y", "the result", op.dtype, kEachRow, op.cols, true, {"x", "x_residual"}});
  s.stride(a.x_stride, "x_stride", "x");
  s.stride(a.y_stride, "y_stride", "y");
  s.rows(a.rows);
  s.number(a.epsilon, "epsilon", "what is added to the mean square");
  s.input(a.x_scale, {"x_scale", "a weight for each column", op.dtype, 1, op.cols, op.x_scale});
  s.input(a.x_residual,
          {"x_residual", "what is added to x", op.dtype, kEachRow, op.cols, op.x_residual});
  OperandInfo sum{"x_sum", "x plus x_residual", op.dtype, kEachRow, op.cols, op.x_residual};
  sum.may_replace = {"x_residual", "x"};
  s.output(a.x_sum, sum);
  s.stride(a.x_residual_stride, "x_residual_stride", "x_residual");
  s.stride(a.x_sum_stride, "x_sum_stride", "x_sum");
  s.require_of<NormArgs>([](const NormArgs& args) { check_epsilon(args.epsilon); });
  return s;
}

std::vector<Strategy> norm_strategies(const Norm& op, const Target& target) {
  const auto plan = [&] { return Plan{{untuned(norm_program(op, schedule_norm(op, target)))}}; };
  return {{plain_family(target), "", plan}};
}

}  // namespace

Definition<Norm> definition_of(const Norm& /*op*/) {
  return {.kind = "norm",
          .summary = "RMSNorm of x, or of x plus a residual",
          .fields = norm_fields,
          .check = nullptr,
          .signature = norm_signature,
          .strategies = norm_strategies};
}

}  // namespace kiln::ops
