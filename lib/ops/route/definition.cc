#include "lib/ops/definition.h"

#include "lib/ops/experts/mixture.h"
#include "lib/ops/route/kernel.h"
#include "lib/support/error.h"

namespace kiln::ops {
namespace {

std::vector<Field> route_fields(Route& op) {
  return {{"dtype", &op.dtype},
          {"experts", &op.experts, "The number of logits in a row"},
          {"top_k", &op.top_k, kTopKHelp},
          {"score", &op.score, "softmax (the default), sigmoid or sqrt-softplus"},
          {"bias", &op.bias},
          {"renormalize", &op.renormalize, "Divide the weights by their sum"},
          {"groups", &op.groups, "Equal runs into which the experts fall"},
          {"top_groups", &op.top_groups, "How many of those compete"}};
}

void check_route(const Route& op) {
  constexpr std::int64_t kMostScores = 4096;  // A thread may have to hold them all.
  require(op.experts <= kMostScores, "experts is {}, but a router may have at most {}", op.experts,
          kMostScores);
  require(op.experts % op.groups == 0 && (op.groups == 1 || op.groups < op.experts),
          "groups is {}, but must divide the {} experts into runs of two or more", op.groups,
          op.experts);
  require(op.top_groups <= op.groups, "top_groups is {}, but there are only {} groups",
          op.top_groups, op.groups);
  const std::int64_t rivals = op.experts / op.groups * op.top_groups;
  check_top_k(op.top_k);
  require(op.top_k <= rivals, "top_k is {}, but only {} experts compete", op.top_k, rivals);
}

Signature route_signature(const Route& op) {
  const RouteArgs a;
  Signature s(a);
  s.input(a.x, {"x", "the router's logits", op.dtype, kEachRow, op.experts});
  s.output(a.ids, {"ids", "the chosen experts", DType::I32, kEachRow, op.top_k});
  s.output(a.routing, {"routing", "their weights", DType::F32, kEachRow, op.top_k});
  s.stride(a.x_stride, "x_stride", "x");
  s.stride(a.ids_stride, "ids_stride", "ids");
  s.stride(a.routing_stride, "routing_stride", "routing");
  s.rows(a.rows);
  s.number(a.scale, "scale", "a factor of the weights");
  s.input(a.bias,
          {"bias", "what is added to each score to select", DType::F32, 1, op.experts, op.bias});
  return s;
}

std::vector<Strategy> route_strategies(const Route& op, const Target& target) {
  const auto plan = [&] { return Plan{{untuned(route_program(op, target))}}; };
  return {{plain_family(target), "", plan}};
}

}  // namespace

Definition<Route> definition_of(const Route& /*op*/) {
  return {.kind = "route",
          .summary = "The experts that a router's logits choose, and their weights",
          .fields = route_fields,
          .check = check_route,
          .signature = route_signature,
          .strategies = route_strategies};
}

}  // namespace kiln::ops
