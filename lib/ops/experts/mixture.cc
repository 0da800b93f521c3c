#include "lib/ops/experts/mixture.h"

#include <algorithm>

#include "lib/support/error.h"

namespace kiln::ops {
namespace {

using namespace ir;

// A stage may load these before it waits, when the nearest cache can still hold an earlier routing.
Value load_slot(const Parameters& parameters, const std::string& tensor, Value slot,
                std::int64_t top_k) {
  return parameters.array(tensor).load_streaming(
      slot / top_k * parameters.scalar(tensor + "_stride") + slot % top_k);
}

// A class has the tokens for which an expert can expect half of a group's rows.
std::vector<Grouping> groupings_for(const Routing& routing, std::span<const int> block_rows,
                                    const Target& target) {
  constexpr int kMostRows = 32;
  const int most = most_grouped_tokens(routing, target);
  const std::int64_t experts = routing.global_experts.value_or(routing.experts);
  std::vector<Grouping> groupings = {{1, block_rows.front()}};
  for (const int rows : block_rows) {
    const bool is_last = rows == block_rows.back() || rows == kMostRows;
    const auto tokens = std::min<std::int64_t>(
        is_last ? most : std::max<std::int64_t>(rows, rows * experts / (2 * routing.top_k)), most);
    if (tokens > groupings.back().tokens) groupings.push_back({static_cast<int>(tokens), rows});
  }
  return groupings;
}

SizeClass size_class_for(const Mixture& mixture, std::span<const GemvFamily> families,
                         const Grouping& grouping, const Target& target) {
  const Routing& routing = mixture.routing;
  SizeClass result{grouping.tokens, {}};
  const auto reserve = [&](const SlotTensor& array) {
    if (!array.in_workspace || std::ranges::count(result.workspace, array.name, &Scratch::name) > 0)
      return;
    const auto element = static_cast<std::int64_t>(size_of(array.dtype));
    result.workspace.push_back(
        {std::string(array.name), routing.top_k * array.slot_cols * element});
  };
  if (grouping.tokens > 1) {
    result.stages.push_back(grouping_program(mixture, grouping, target));
    result.slice_rows = grouping.tokens;
    reserve(grouping.table());
  }
  for (std::size_t i = 0; i < families.size(); ++i) {
    const Projection& projection = mixture.projections[i];
    const GemvDemand demand{
        grouping.rows, std::min(grouping.tokens * routing.top_k, routing.experts),
        [&](const BlockProgram& block) { return projection_program(mixture, i, grouping, block); }};
    result.stages.push_back(families[i].space(demand).stages({}).front());
    if (projection.then) result.stages.push_back(*projection.then);
    reserve(projection.x);
    reserve(projection.y);
  }
  return result;
}

// `families` has one for each projection.
Plan plan_mixture(const Mixture& mixture, std::span<const GemvFamily> families,
                  const Target& target) {
  Plan plan;
  std::span<const int> block_rows = families.front().size_classes;
  for (const GemvFamily& family : families) {
    plan.layouts.push_back(family.layout);
    block_rows = block_rows.first(std::min(block_rows.size(), family.size_classes.size()));
  }
  for (const Grouping& grouping : groupings_for(mixture.routing, block_rows, target))
    plan.classes.push_back(size_class_for(mixture, families, grouping, target));
  return plan;
}

}  // namespace

void check_top_k(std::int64_t top_k) {
  require(top_k <= kMostSlots, "top_k is {}, but may be at most {}", top_k, kMostSlots);
}

Value Routing::expert_of(const Parameters& parameters, Value slot) const {
  const auto is_below = [](Value id, std::int64_t count) {
    return reinterpret(id, Scalar::U32) < count;
  };
  Value id = load_slot(parameters, "ids", slot, top_k);
  if (global_experts) {
    const Value exists = is_below(id, *global_experts);
    id = select(exists, parameters.array("expert_map").load_streaming(select(exists, id, 0)), -1);
  }
  return select(is_below(id, experts), id, experts);
}

Value Routing::weight_of(const Parameters& parameters, Value slot) const {
  return load_slot(parameters, "routing", slot, top_k);
}

std::vector<Strategy> mixture_strategies(const Mixture& mixture, const Target& target) {
  std::vector<std::vector<GemvFamily>> by_family;
  for (const Projection& projection : mixture.projections) {
    std::vector<GemvFamily> families = gemv_families(projection.gemv, target);
    by_family.resize(families.size());
    for (std::size_t i = 0; i < families.size(); ++i)
      by_family[i].push_back(std::move(families[i]));
  }
  std::vector<Strategy> strategies;
  strategies.reserve(by_family.size());
  for (const std::vector<GemvFamily>& families : by_family) {
    const GemvFamily& least_able = *std::ranges::max_element(families, {}, &GemvFamily::why_not);
    strategies.push_back({least_able.family, least_able.why_not, [mixture, families, &target] {
                            return plan_mixture(mixture, families, target);
                          }});
  }
  return strategies;
}

}  // namespace kiln::ops
