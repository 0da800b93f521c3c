#include "lib/ops/definition.h"

#include "lib/ops/experts/mixture.h"
#include "lib/support/error.h"

namespace kiln::ops {
namespace {

std::vector<Field> experts_fields(Experts& op) {
  return {{"dtype", &op.dtype},
          {"top_k", &op.top_k, kTopKHelp},
          {"global_experts", &op.global_experts, kGlobalExpertsHelp},
          {"rms_norm", &op.rms_norm, "Normalise x first"},
          {"x_scale", &op.x_scale},
          {"routing_on_input", &op.routing_on_input, "The routing weights multiply x"},
          {"int8_activations", &op.int8_activations, "Let a CPU round activations to int8"},
          {"gemm", &op.gemm, "Let many tokens take faster kernels, which are not batch-invariant"},
          {"gate", &op.gate, "Its weight type, if up does not hold it", "gate"},
          {"up", &op.up, "Its weight type", "up"},
          {"up_bias", &op.up_bias},
          {"activation", &op.activation, "Between up and down"},
          {"pairing", &op.pairing, "How up holds the gate", "paired"},
          {"down", &op.down, "Its weight type", "down"},
          {"down_bias", &op.down_bias},
          {"residual", &op.residual},
          {"output_dtype", OtherDType{&op.output_dtype, &op.dtype}, "Of y", "to"}};
}

void check_experts(const Experts& op) {
  check_top_k(op.top_k);
  require(op.activation.gated() || (!op.gate && !op.pairing),
          "the experts have a gate, but {} takes none", op.activation.name());
  if (op.gate) {
    require(op.gate->n == op.up.n && op.gate->k == op.up.k && op.gate->experts == op.up.experts,
            "gate is {} and up is {}, but they must have the same shape", to_string(*op.gate),
            to_string(op.up));
  } else {
    check_width(op.activation, "N of up", op.up.n);
  }
  const std::int64_t width = up_projection(op).output_cols();
  require(op.down.k == width && op.down.experts == op.up.experts,
          "down is {}, but must have {} experts and K = {}, the width that {} makes of up",
          to_string(op.down), op.up.experts, width, op.activation.name());
  require(op.top_k * width <= kMaxExtent, "top_k times the width is {}, but may be at most {}",
          op.top_k * width, kMaxExtent);
}

Routing routing_of(const Experts& op) { return {op.top_k, op.up.experts, op.global_experts}; }

// Only the last stage writes y, so it may replace x.
Signature experts_signature(const Experts& op) {
  const ExpertsArgs a;
  const std::int64_t experts = op.up.experts;
  Signature s(a);
  s.input(a.x, {"x", "the input", op.dtype, kEachRow, op.up.k});
  s.output(a.y, {"y", "the result", op.y_dtype(), kEachRow, op.down.n, true, {"residual", "x"}});
  s.stride(a.x_stride, "x_stride", "x");
  s.stride(a.y_stride, "y_stride", "y");
  s.rows(a.rows);
  routing_of(op).declare(s, a);
  s.input(a.routing, {"routing", "the weight of each slot", DType::F32, kEachRow, op.top_k});
  s.stride(a.routing_stride, "routing_stride", "routing");
  s.stack(a.gate, "gate", "the packed weights of a gate that is apart",
          op.gate ? &*op.gate : nullptr);
  s.stack(a.up, "up", "the packed weights before the activation", &op.up);
  s.stack(a.down, "down", "the packed weights after the activation", &op.down);
  s.input(a.gate_bias, {"gate_bias", "a row for each expert", op.dtype, experts, op.up.n,
                        op.gate && op.up_bias});
  s.input(a.up_bias, {"up_bias", "a row for each expert", op.dtype, experts, op.up.n, op.up_bias});
  s.input(a.down_bias,
          {"down_bias", "a row for each expert", op.dtype, experts, op.down.n, op.down_bias});
  s.input(a.x_scale,
          {"x_scale", "one value for each input channel", op.dtype, 1, op.up.k, op.x_scale});
  s.number(a.epsilon, "epsilon", "what the norm adds to the mean square");
  s.input(a.residual, {"residual", "what is added to the result", op.y_dtype(), kEachRow, op.down.n,
                       op.residual});
  s.stride(a.residual_stride, "residual_stride", "residual");
  s.formula(a.parameters, &op.activation);
  if (op.gemm) s.add_peaks();
  s.require_of<ExpertsArgs>([](const ExpertsArgs& args) { check_epsilon(args.epsilon); });
  return s;
}

std::vector<Strategy> experts_strategies(const Experts& op, const Target& target) {
  const SlotTensor x{"x", op.dtype, 0, /*in_workspace=*/false};
  const SlotTensor hidden{"hidden", op.dtype, op.down.k};
  const SlotTensor results{"results", DType::F32, op.down.n};
  Experts invariant = op;
  invariant.gemm = false;
  Mixture mixture{signature_of(invariant), routing_of(op), {}};
  if (op.gemm) mixture.without_gemm = invariant;
  Projection up{up_projection(op), "up", "up_bias", x, hidden, op.routing_on_input};
  if (op.gate) {
    Projection gate{up.gemv,    "gate", "gate_bias", x, {"gate_sums", DType::F32, op.up.n},
                    up.weighs_x};
    gate.gemv.weights = *op.gate;
    up.y = {"up_sums", DType::F32, op.up.n};
    up.then = [=, &target, sums = up.y](bool many) {
      return activating_program(op, gate.y, sums, hidden, many, target);
    };
    mixture.projections.push_back(gate);
  }
  mixture.projections.push_back(up);
  const Gemv down{.weights = op.down,
                  .dtype = op.dtype,
                  .bias = op.down_bias,
                  .output_dtype = results.dtype,
                  .int8_activations = op.int8_activations};
  mixture.projections.push_back(
      {down, "down", "down_bias", hidden, results, false, [=, &target](bool many) {
         return combining_program(op, routing_of(op), results, many, target);
       }});
  return mixture_strategies(mixture, target);
}

}  // namespace

Gemv up_projection(const Experts& op) {
  Gemv up{.weights = op.up,
          .dtype = op.dtype,
          .bias = op.up_bias,
          .x_scale = op.x_scale,
          .rms_norm = op.rms_norm,
          .int8_activations = op.int8_activations};
  const Formula& formula = op.activation;
  if (op.gate) {
    up.output_dtype = DType::F32;
  } else {
    up.activation =
        op.pairing ? Formula::parse(formula.text(), formula.parameters(), *op.pairing) : formula;
  }
  return up;
}

Definition<Experts> definition_of(const Experts& /*op*/) {
  return {.kind = "experts",
          .summary = "The weighted sum of the experts that each token chose",
          .fields = experts_fields,
          .check = check_experts,
          .signature = experts_signature,
          .strategies = experts_strategies};
}

}  // namespace kiln::ops
