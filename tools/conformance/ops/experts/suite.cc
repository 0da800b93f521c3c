#include <array>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "tools/conformance/ops/experts/reference.h"
#include "tools/conformance/ops/gemv/builders.h"

namespace kiln::conformance {
namespace {

Experts mixture(const WeightFormat& up, const WeightFormat& down, DType dtype, std::int64_t hidden,
                std::int64_t width, std::int64_t experts, std::int64_t top_k,
                std::string_view activation = "swiglu") {
  const Formula formula = labelled_formula(activation);
  return {{formula.gated() ? 2 * width : width, hidden, up, experts},
          {hidden, width, down, experts},
          top_k,
          dtype,
          formula};
}

Experts having(std::initializer_list<bool Experts::*> parts, Experts op) {
  for (const auto part : parts) op.*part = true;
  return op;
}

void add_mixtures(CaseList& list) {
  const WeightFormat int4 = symmetric(4, 128);
  // Every size class, slices of the last, and groups that overflow.
  add(list, mixture(int4, symmetric(4, 32), F16, 128, 32, 12, 4),
      {{0}, {1}, invariant(19), extreme(1), extreme(9), extreme(35)});
  add(list, mixture(int4, int4, BF16, 16, 16, 3, 16), {{1}, invariant(35)});
  add(list, mixture(int4, int4, F16, 16, 8, 1100, 16), {{1}, {3}});

  // gpt-oss, whose gate and up alternate in one kind of file and not in another.
  Experts oss =
      having({&Experts::up_bias, &Experts::down_bias},
             mixture(named("mxfp4"), named("mxfp4"), BF16, 96, 96, 4, 2, "swigluoai_and_mul"));
  add(list, oss, {{1}, {.rows = 3, .parameters = {1, 2}}});
  oss.pairing = Pairing::GateFirst;
  add(list, oss, {{1, Strided}});

  const Experts fused =
      having({&Experts::rms_norm, &Experts::x_scale, &Experts::residual},
             mixture(zero_point(4, 64), fp8(32), F16, 200, 43, 5, 3, "geglu_tanh"));
  add(list, fused,
      {invariant(5),
       {.rows = 1, .layout = Misaligned, .numbers = {{"epsilon", 0.5F}}, .in_place = true}});

  Experts mixed = having({&Experts::up_bias},
                         mixture(named("q4_k"), named("q6_k"), F16, 256, 256, 2, 2, "clamped"));
  mixed.up.n /= 2;
  mixed.gate = WeightType{mixed.up.n, mixed.up.k, named("q5_k"), 2};
  add(list, mixed, {{1}, {2}});

  Experts rank = having({&Experts::routing_on_input, &Experts::up_bias},
                        mixture(ordered(int4), named("nvfp4"), BF16, 160, 48, 3, 2, "relu2"));
  rank.global_experts = 7;
  rank.output_dtype = F32;
  add(list, rank, {{1}, {6, Misaligned}});

  // Prompts, in groups that overflow.
  add(list, having({&Experts::gemm}, mixture(int4, symmetric(4, 32), F16, 128, 32, 3, 4)),
      {invariant(17), extreme(24), {70, Misaligned}});
  add(list, having({&Experts::gemm}, fused), {{.rows = 35, .in_place = true}});
  add(list, having({&Experts::gemm}, rank), {{70}});
  add(list, having({&Experts::gemm}, mixed), {{17}});

  add(list, mixture(named("f32"), table(1, 16), F32, 33, 17, 1, 1), {{4}});
  add(list,
      having({&Experts::int8_activations},
             mixture(symmetric(4, 32), symmetric(8, 32), F32, 128, 64, 6, 2)),
      {{1}, {7}});
  add(list,
      having({&Experts::int8_activations, &Experts::gemm},
             mixture(symmetric(4, 32), symmetric(8, 32), F32, 128, 64, 3, 2)),
      {{20}, {70}});
}

void add_expert_gemvs(CaseList& list) {
  add(list, ExpertGemv{{40, 256, symmetric(4, 128), 6}, 3}, {{1}, invariant(9), extreme(11)});
  add(list, ExpertGemv{{21, 77, zero_point(8, 64), 3}, 2, BF16, /*x_per_slot=*/true, /*bias=*/true},
      {{1}, {5, Misaligned}});
  add(list,
      ExpertGemv{{36, 64, named("f16"), 2}, 2, F16, true, false, labelled_formula("geglu"), 5, F32},
      {{1}, {4, Strided}});
}

std::string spell_experts(const Experts& op, const Case& test) {
  return fmt::format("experts/{}/{}/m{}_e{}_top{}_{}", spell_format(op.up.format),
                     to_string(op.dtype), test.rows, op.up.experts, op.top_k,
                     label_of(op.activation)) +
         flag(op.gate.has_value(), "gate") + flag(op.pairing.has_value(), "paired") +
         flag(op.rms_norm, "norm") + flag(op.global_experts.has_value(), "mapped") +
         flag(op.int8_activations, "int8x") + flag(op.gemm, "gemm");
}

std::string spell_expert_gemv(const ExpertGemv& op, const Case& test) {
  return fmt::format("expert-gemv/{}/{}/m{}_e{}_top{}", spell_format(op.weights.format),
                     to_string(op.dtype), test.rows, op.weights.experts, op.top_k) +
         flag(op.x_per_slot, "per_slot") + flag(op.global_experts.has_value(), "mapped");
}

// Experts repeat within a token. Every fifth slot has none, nor has any slot of the third token.
void draw_routing(Inputs& inputs, const Case& test, std::int64_t top_k, std::int64_t experts,
                  std::optional<std::int64_t> global, Random& random) {
  const auto named_experts = static_cast<double>(global.value_or(experts));
  const std::array<double, 4> outside = {-1, named_experts, 0x1p31 - 1, -0x1p31};
  Matrix ids = random.matrix(test.rows, top_k, F32, 1e5);
  Matrix routing = random.matrix(test.rows, top_k, F32);
  for (std::int64_t slot = 0; slot < test.rows * top_k; ++slot) {
    double& id = ids.values[slot];
    id = test.values == Extreme || slot == 0 ? named_experts - 1
                                             : std::floor(std::fmod(std::abs(id), named_experts));
    if (test.values == Extreme || (slot % 5 != 2 && slot / top_k != 2)) continue;
    id = outside.at(slot % outside.size());
    routing.values[slot] = std::numeric_limits<double>::quiet_NaN();
  }
  inputs.tensors["ids"] = ids;
  inputs.tensors["routing"] = routing;
  if (!global) return;
  // From the end, it names each expert of the stack, one past them, and then none.
  Matrix& map = inputs.tensors["expert_map"] = Matrix::zeros(1, *global);
  for (std::int64_t i = 0; i < *global; ++i)
    map(0, *global - 1 - i) = static_cast<double>(i <= experts ? i : -1);
}

Inputs experts_inputs(const Experts& op, const Case& test, Random& random) {
  const std::int64_t experts = op.up.experts;
  Inputs inputs{.tensors = {{"x", random.matrix(test.rows, op.up.k, op.dtype)}},
                .weights = {{"up", random.weights(op.up)}, {"down", random.weights(op.down)}}};
  draw_routing(inputs, test, op.top_k, experts, op.global_experts, random);
  if (op.gate) inputs.weights.emplace("gate", random.weights(*op.gate));
  if (op.gate && op.up_bias)
    inputs.tensors["gate_bias"] = random.matrix(experts, op.up.n, op.dtype);
  if (op.up_bias) inputs.tensors["up_bias"] = random.matrix(experts, op.up.n, op.dtype);
  if (op.down_bias) inputs.tensors["down_bias"] = random.matrix(experts, op.down.n, op.dtype);
  if (op.x_scale) inputs.tensors["x_scale"] = random.matrix(1, op.up.k, op.dtype);
  if (op.residual) inputs.tensors["residual"] = random.matrix(test.rows, op.down.n, op.y_dtype());
  return inputs;
}

Inputs expert_gemv_inputs(const ExpertGemv& op, const Case& test, Random& random) {
  const WeightType& type = op.weights;
  Inputs inputs{.tensors = {{"x", random.matrix(test.rows, (op.x_per_slot ? op.top_k : 1) * type.k,
                                                op.dtype)}},
                .weights = {{"weights", random.weights(type)}}};
  draw_routing(inputs, test, op.top_k, type.experts, op.global_experts, random);
  if (op.bias) inputs.tensors["bias"] = random.matrix(type.experts, type.n, op.dtype);
  return inputs;
}

}  // namespace

Suite<Experts> suite_of(const Experts& /*op*/) {
  return {add_mixtures, spell_experts, experts_inputs, experts_reference};
}

Suite<ExpertGemv> suite_of(const ExpertGemv& /*op*/) {
  return {add_expert_gemvs, spell_expert_gemv, expert_gemv_inputs, expert_gemv_reference};
}

}  // namespace kiln::conformance
