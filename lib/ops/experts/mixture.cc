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

using ProgramsOf = std::function<std::vector<Program>(std::size_t projection)>;

// `first` are the stages that make the groups.
SizeClass size_class_of(const Mixture& mixture, const Grouping& grouping,
                        std::vector<Program> first, const ProgramsOf& programs_of) {
  SizeClass result{grouping.tokens, std::move(first)};
  if (grouping.tokens > 1) result.slice_rows = grouping.tokens;
  for (std::size_t i = 0; i < mixture.projections.size(); ++i) {
    const Projection& projection = mixture.projections[i];
    std::ranges::move(programs_of(i), std::back_inserter(result.stages));
    if (projection.then)
      result.stages.push_back(
          projection.then(grouping.tokens * mixture.routing.top_k > kMostSlots));
    for (const SlotTensor& array : {projection.x, projection.y}) {
      if (array.in_workspace)
        result.stages.back().scratch.push_back(mixture.routing.scratch(array));
    }
  }
  return result;
}

SizeClass gemv_class(const Mixture& mixture, std::span<const GemvFamily> families,
                     const Grouping& grouping, const Target& target) {
  const Routing& routing = mixture.routing;
  std::vector<Program> first;
  if (grouping.tokens > 1) first.push_back(grouping_program(mixture, grouping, target));
  return size_class_of(mixture, grouping, first, [&](std::size_t i) {
    const GemvDemand demand{
        grouping.rows, std::min(grouping.tokens * routing.top_k, routing.experts),
        [&](const BlockProgram& block) { return projection_program(mixture, i, grouping, block); }};
    return families[i].space(demand).stages({});
  });
}

SizeClass prompt_class(const Mixture& mixture, std::span<const GemmFamily> families,
                       const Grouping& grouping, std::int64_t slots_each, const Target& target) {
  return size_class_of(
      mixture, grouping, sorting_programs(mixture, grouping, target), [&](std::size_t i) {
        const GemmDemand demand{slots_each, grouping.rows,
                                mixture.routing.experts * ceil_div(slots_each, grouping.rows),
                                [&](const GemmShape& shape, const GemmStage& stage) {
                                  return projection_program(mixture, i, grouping, shape, stage);
                                }};
        return families[i].space(demand).stages({});
      });
}

// A class has the tokens for which few experts get more slots than a group has rows.
void add_prompt_classes(Plan& plan, Mixture mixture, std::span<const GemvFamily> gemvs,
                        const Target& target) {
  constexpr std::int64_t kMostSortedSlots = 1 << 15;  // Bounds the workspace.
  constexpr std::int64_t kMostSortedExperts = 1 << 12;
  const Routing& routing = mixture.routing;
  for (SizeClass& each : plan.classes) each.borrowed_from = mixture.without_gemm;
  mixture.signature.add_peaks();
  std::vector<GemmFamily> families;
  for (std::size_t i = 0; i < gemvs.size(); ++i) {
    const std::optional<GemmFamily> family =
        gemm_family(mixture.projections[i].gemv, gemvs[i], target);
    if (!family || routing.experts > kMostSortedExperts) return;
    families.push_back(*family);
  }
  const std::int64_t experts = routing.global_experts.value_or(routing.experts);
  const std::int64_t most = kMostSortedSlots / routing.top_k;
  const GemmFamily least = std::ranges::min(
      families, {}, [](const GemmFamily& family) { return family.group_rows.size(); });
  plan.keep_classes(
      std::max<std::int64_t>(least.gemv_rows, least.gemv_rows * experts / (2 * routing.top_k)));
  for (const int rows : least.group_rows) {
    const std::int64_t tokens = rows == least.group_rows.back()
                                    ? most
                                    : std::min(2 * rows * experts / (3 * routing.top_k), most);
    if (tokens <= plan.classes.back().size_class) continue;
    const Grouping grouping{static_cast<int>(tokens), rows};
    plan.classes.push_back(prompt_class(mixture, families, grouping,
                                        ceil_div(tokens * routing.top_k, experts), target));
  }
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
    plan.classes.push_back(gemv_class(mixture, families, grouping, target));
  if (mixture.without_gemm) add_prompt_classes(plan, mixture, families, target);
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

Scratch Routing::scratch(const WorkArray& array) const {
  return {std::string(array.name), top_k * array.row_bytes()};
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
    // If any projection has a reason against the family, that text sorts after the empty ones.
    const GemvFamily& least_able = *std::ranges::max_element(families, {}, &GemvFamily::why_not);
    strategies.push_back({least_able.family, least_able.why_not, [mixture, families, &target] {
                            return plan_mixture(mixture, families, target);
                          }});
  }
  return strategies;
}

}  // namespace kiln::ops
