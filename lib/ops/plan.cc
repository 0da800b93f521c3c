#include "lib/ops/plan.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "lib/ir/passes.h"
#include "lib/ops/definition.h"
#include "lib/schedule/families.h"
#include "lib/support/error.h"
#include "lib/target/target.h"
#include "lib/tuning/entry.h"

namespace kiln {
namespace {

std::vector<ops::Strategy> checked_strategies(const Operation& op, const Target& target) {
  require_compilable(target);
  validate(op);
  return ops::strategies_of(op, target);
}

ops::Strategy choose_strategy(const Operation& op, const Target& target,
                              std::optional<Family> family) {
  const std::vector<ops::Strategy> all = checked_strategies(op, target);
  const auto usable = std::ranges::find(all, "", &ops::Strategy::why_not);
  if (usable == all.end()) {
    std::vector<std::string> reasons;
    reasons.reserve(all.size());
    for (const ops::Strategy& each : all)
      reasons.push_back(fmt::format("{}: {}", to_string(each.family), each.why_not));
    fail(ErrorCode::Unsupported, "no family can run {} on {}; {}", to_string(op),
         target.device_name, fmt::join(reasons, "; "));
  }
  if (!family) return *usable;
  const auto chosen = std::ranges::find(all, *family, &ops::Strategy::family);
  if (chosen != all.end() && chosen->why_not.empty()) return *chosen;
  fail(ErrorCode::Unsupported, "the {} family cannot run {} on {}, since {}; the {} family can",
       to_string(*family), to_string(op), target.arch_name(),
       chosen != all.end() ? chosen->why_not : "it has no such kernel", to_string(usable->family));
}

void apply_options(ops::Program& program, const Target& target, const CompileOptions& options) {
  program.may_compile = options.allow_compiling;
  if (options.overlap) {
    program.schedule += " overlap";
  } else {
    program.build = [build = program.build] { return ir::remove_overlap(build()); };
  }
  if (target.is_gpu() && program.geometry.blocks_x > target.gpu().max_grid[0]) {
    fail(ErrorCode::Unsupported, "{} needs {} blocks, but the grid of {} holds {}", program.name,
         program.geometry.blocks_x, target.device_name, target.gpu().max_grid[0]);
  }
}

// Stages that write arrays of one name take turns.
void reserve(std::vector<ops::Scratch>& workspace, const ops::Scratch& array) {
  const auto found = std::ranges::find(workspace, array.name, &ops::Scratch::name);
  if (found == workspace.end()) return workspace.push_back(array);
  found->bytes_per_row = std::max(found->bytes_per_row, array.bytes_per_row);
  found->extra_bytes = std::max(found->extra_bytes, array.extra_bytes);
}

// Choices are for the classes that have the kind of schedule which the largest has.
CompileOptions options_for(const ops::SizeClass& each, const ops::SizeClass& largest,
                           CompileOptions options) {
  if (!std::ranges::equal(each.space.knobs, largest.space.knobs, {}, &ops::Knob::name,
                          &ops::Knob::name))
    options.choices.clear();
  return options;
}

}  // namespace

std::string_view to_string(Family family) {
  const auto found = std::ranges::find(kFamilies, family, &NamedFamily::second);
  require(found != kFamilies.end(), "{} is not a Family", static_cast<int>(family));
  return found->first;
}

std::vector<Family> families(const Operation& op, const Target& target) {
  std::vector<Family> families;
  for (const ops::Strategy& strategy : checked_strategies(op, target)) {
    if (strategy.why_not.empty()) families.push_back(strategy.family);
  }
  return families;
}

ops::Plan ops::plan(const Operation& op, const Target& target, const CompileOptions& options) {
  require(options.max_rows >= 0, "max_rows is {}, but cannot be negative", options.max_rows);
  const Strategy strategy = choose_strategy(op, target, options.family);
  Plan plan = strategy.plan();
  plan.keep_classes(options.max_rows);  // First, since choices need not suit a larger class.
  plan.name = to_string(op);
  for (SizeClass& each : plan.classes) {
    const Operation& owner = each.borrowed_from ? *each.borrowed_from : op;
    const std::string name = to_string(owner);
    tuning::apply({target.device_name, owner, strategy.family, options.overlap, each.size_class},
                  options_for(each, plan.classes.back(), options), each);
    for (Program& program : each.stages) {
      program.name = name;
      program.family = strategy.family;
      if (program.parameters.empty()) program.parameters = signature_of(owner).names();
      apply_options(program, target, options);
      for (const Scratch& array : program.scratch) reserve(each.workspace, array);
    }
  }
  return plan;
}

std::string ops::schedule_of(std::span<const Program> stages) {
  return fmt::to_string(fmt::join(stages | std::views::transform(&Program::schedule), "; "));
}

const WeightLayout& ops::layout_for(std::span<const WeightLayout> layouts, const WeightType& type) {
  require(!layouts.empty(), "the operation reads no weights");
  const auto found = std::ranges::find(layouts, type, &WeightLayout::type);
  return found != layouts.end() ? *found : layouts.front();
}

void ops::Plan::keep_classes(std::int64_t max_rows) {
  while (classes.size() > 1 && classes[classes.size() - 2].size_class >= max_rows)
    classes.pop_back();
}

}  // namespace kiln
