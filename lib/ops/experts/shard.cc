#include "kiln/shard.h"

#include <algorithm>
#include <numeric>

#include "lib/ops/experts/mixture.h"
#include "lib/ops/shard.h"
#include "lib/support/error.h"

namespace kiln {
namespace {

// The rank's experts, or its channels of the width.
ops::Range share_of(const Experts& op, const ExpertShard& part) {
  validate(op);
  require_known("ExpertSplit", part.split, ExpertSplit::ByWidth);
  if (part.split == ExpertSplit::ByExpert) {
    require(!op.global_experts, "the experts are already split among ranks");
    return ops::deal_out(op.up.experts, "experts", part.rank, part.ranks);
  }
  const WeightFormat& format = op.down.format;
  require(!format.ordered, "the width cannot be split, since down has an activation order");
  std::int64_t unit = 16;
  for (const std::int64_t group : {format.group, format.super_group}) {
    if (group > unit && op.down.k / group >= part.ranks) unit = group;
  }
  const auto [first, count] =
      ops::deal_out(ceil_div(op.down.k, unit), "runs of 16 channels", part.rank, part.ranks);
  return {first * unit, std::min(count * unit, op.down.k - first * unit)};
}

std::vector<float> select_biases(std::span<const float> biases, std::int64_t n,
                                 std::span<const std::int64_t> experts,
                                 std::span<const std::int64_t> channels) {
  if (biases.empty()) return {};
  std::vector<float> selected;
  for (const std::int64_t expert : experts) {
    for (const std::int64_t channel : channels) selected.push_back(biases[expert * n + channel]);
  }
  return selected;
}

void check_match(const Experts& op, const ExpertWeights& weights) {
  const auto has = [](const std::vector<float>& bias, bool present, const WeightType& type) {
    return std::ssize(bias) == (present ? type.experts * type.n : 0);
  };
  require(weights.up.type() == op.up && weights.down.type() == op.down &&
              (weights.gate ? weights.gate->type() == op.gate : !op.gate) &&
              has(weights.gate_bias, op.gate && op.up_bias, op.up) &&
              has(weights.up_bias, op.up_bias, op.up) &&
              has(weights.down_bias, op.down_bias, op.down),
          "the weights and biases are not those of '{}'", to_string(op));
}

}  // namespace

Experts shard_experts(const Experts& op, const ExpertShard& part) {
  const ops::Range share = share_of(op, part);
  Experts own = op;
  own.residual = op.residual && part.rank == 0;
  if (part.split == ExpertSplit::ByExpert) {
    own.global_experts = op.up.experts;
    own.up.experts = own.down.experts = share.count;
    if (own.gate) own.gate->experts = share.count;
    return own;
  }
  const std::vector<std::int64_t> channels = ops::output_channels(ops::up_projection(op), share);
  own.up = select_outputs(op.up, channels);
  if (op.gate) own.gate = select_outputs(*op.gate, channels);
  own.down = slice_columns(op.down, share.first, share.count);
  own.down_bias = op.down_bias && part.rank == 0;
  return own;
}

ExpertWeights shard_experts(const Experts& op, const ExpertWeights& weights,
                            const ExpertShard& part) {
  const Experts own_op = shard_experts(op, part);
  check_match(op, weights);
  const ops::Range share = share_of(op, part);
  const bool by_expert = part.split == ExpertSplit::ByExpert;
  const std::vector<std::int64_t> experts =
      (by_expert ? share : ops::Range{0, op.up.experts}).indices();
  const std::vector<std::int64_t> channels =
      by_expert ? ops::Range{0, op.up.n}.indices()
                : ops::output_channels(ops::up_projection(op), share);
  const auto select = [&](const Weights& stack) {
    return by_expert ? select_experts(stack, experts) : select_outputs(stack, channels);
  };

  ExpertWeights own{.up = select(weights.up),
                    .down = by_expert ? select(weights.down)
                                      : slice_columns(weights.down, share.first, share.count),
                    .up_bias = select_biases(weights.up_bias, op.up.n, experts, channels),
                    .gate_bias = select_biases(weights.gate_bias, op.up.n, experts, channels),
                    .expert_map = weights.expert_map};
  if (weights.gate) own.gate = select(*weights.gate);
  if (own_op.down_bias)
    own.down_bias =
        select_biases(weights.down_bias, op.down.n, experts, ops::Range{0, op.down.n}.indices());
  if (by_expert) {
    own.expert_map.assign(op.up.experts, -1);
    std::iota(own.expert_map.begin() + share.first,
              own.expert_map.begin() + share.first + share.count, 0);
  }
  return own;
}

}  // namespace kiln
