#include <algorithm>

#include "lib/ops/definition.h"
#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "lib/weights/type.h"
#include "runtime/bundle/contents.h"
#include "runtime/jit/jit.h"
#include "runtime/os/log.h"

namespace kiln::runtime {
namespace {

// A bundle may add modes to its processor, as in "gfx90a:xnack-". The driver judges those.
bool is_for(const Target& compiled, const Target& device) {
  return (compiled.arch_name() + ':').starts_with(device.arch_name() + ':') &&
         std::ranges::includes(device.features, compiled.features) &&
         (!device.is_gpu() ||
          (compiled.is_gpu() && device.gpu().warp_size == compiled.gpu().warp_size));
}

// One compiler made all of a bundle, so its first kernel speaks for the rest.
std::optional<std::string> objection_to(const Bundle& bundle, const Driver& driver) {
  const auto& [target, operations] = *Inside::contents(bundle);
  if (operations.empty()) return std::nullopt;
  return driver.objection_to(*operations.front().first().bundled_code, target);
}

// Those that the driver cannot load come last. They still decide how weights are packed, since the
// caller may have packed for their target.
std::vector<Bundle> bundles_for(const Driver& driver, const CompileOptions& options) {
  std::vector<Bundle> all = options.bundles;
  std::ranges::copy(installed_bundles(), std::back_inserter(all));
  std::vector<Bundle> bundles;
  std::vector<Bundle> unloadable;
  for (const Bundle& bundle : all) {
    if (!is_for(bundle.target(), driver.target())) continue;
    (objection_to(bundle, driver) ? unloadable : bundles).push_back(bundle);
  }
  std::ranges::copy(unloadable, std::back_inserter(bundles));
  return bundles;
}

WeightLayout layout_for(const BundledOperation& bundled, std::size_t index,
                        const WeightType& type) {
  require(index < bundled.plan.layouts.size(), "the bundle has no layout for '{}'",
          bundled.plan.name);
  WeightLayout layout = bundled.plan.layouts[index];
  layout.type = type;
  require(layout.is_sound(), "the bundle's layout for '{}' is impossible", bundled.plan.name);
  return layout;
}

// The layout of `bundled` with which a caller may pack weights for a kernel that wants another.
std::optional<WeightLayout> layout_like(const BundledOperation& bundled,
                                        const WeightLayout& wanted) {
  for (std::size_t i = 0; i < bundled.weights.size(); ++i) {
    if (bundled.weights[i] == to_string(wanted.type) &&
        bundled.plan.layouts[i].paired == wanted.paired)
      return layout_for(bundled, i, wanted.type);
  }
  return std::nullopt;
}

// A kernel that was compiled for overlap also runs without.
bool serves(const BundledOperation& bundled, const ops::Plan& wanted,
            const CompileOptions& options) {
  const ops::Program& first = bundled.first();
  return bundled.plan.name == wanted.name &&
         options.family.value_or(first.family) == first.family &&
         (bundled.overlap || !options.overlap) && options.choices.empty();
}

ops::Plan take(const BundledOperation& bundled, const ops::Plan& wanted, std::int64_t max_rows) {
  ops::Plan plan = bundled.plan;
  plan.keep_classes(max_rows);
  plan.layouts.clear();
  for (const WeightLayout& layout : wanted.layouts)
    plan.layouts.push_back(layout_for(bundled, plan.layouts.size(), layout.type));
  return plan;
}

// Whether a caller might pack weights with `bundled` and pass them to a kernel of `wanted`.
bool shares_weights(const BundledOperation& bundled, const ops::Plan& wanted,
                    const CompileOptions& options) {
  const Family family = bundled.first().family;
  return options.family.value_or(family) == family &&
         std::ranges::any_of(wanted.layouts, [&](const WeightLayout& layout) {
           return layout_like(bundled, layout).has_value();
         });
}

// Plans an operation that the bundle lacks, so that it reads weights packed for `bundled`.
ops::Plan plan_beside(const BundledOperation& bundled, const Operation& op, const Target& target,
                      CompileOptions options) {
  options.family = bundled.first().family;
  ops::Plan plan = plan_and_warn(op, target, options);
  for (const WeightLayout& layout : plan.layouts) {
    if (layout == layout_like(bundled, layout).value_or(layout)) continue;
    fail(ErrorCode::Unsupported,
         "the bundle lacks '{}', and this Kiln would pack its weights otherwise than the bundle's "
         "'{}' does; export the bundle again, with both",
         plan.name, bundled.plan.name);
  }
  return plan;
}

// Nothing if the bundle has no say in the operation.
std::optional<ops::Plan> plan_from(const Bundle& bundle, const Operation& op,
                                   const ops::Plan& wanted, const Driver& driver,
                                   const CompileOptions& options, std::string& passed_over) {
  const std::vector<BundledOperation>& operations = Inside::contents(bundle)->operations;
  // If the system refuses one of the bundle's features, the bundle still decides the layout.
  const Target& allowed = driver.target_for(op);
  const bool may_run = is_for(bundle.target(), allowed);
  for (const BundledOperation& each : operations) {
    if (!may_run || !serves(each, wanted, options)) continue;
    const std::optional<std::string> objection = objection_to(bundle, driver);
    if (!objection) {
      passed_over.clear();
      return take(each, wanted, options.max_rows);
    }
    passed_over = fmt::format("{} cannot load the bundle that holds '{}': {}", driver.name(),
                              wanted.name, *objection);
    log(LogLevel::Warning, passed_over);
  }
  // A GPU's layouts depend on its limits, so those are the bundle's. The features are the device's,
  // since the Kiln that made the bundle may not have known them all.
  Target target = bundle.target();
  if (target.is_gpu()) target.features = allowed.features;
  std::erase_if(target.features, [&](const std::string& name) { return !allowed.has(name); });
  for (const BundledOperation& each : operations) {
    if (shares_weights(each, wanted, options)) return plan_beside(each, op, target, options);
  }
  return std::nullopt;
}

}  // namespace

DevicePlan plan_for_device(const Operation& op, const Driver& driver,
                           const CompileOptions& options) {
  const Target& target = driver.target_for(op);
  const ops::Plan wanted = plan_and_warn(op, target, options);
  if (driver.interprets()) return {op, wanted};

  std::string passed_over;
  const std::optional<Operation> wide = ops::with_widened_weights(op);
  for (const Bundle& bundle : bundles_for(driver, options)) {
    if (const auto plan = plan_from(bundle, op, wanted, driver, options, passed_over))
      return {op, *plan, passed_over};
    if (!wide || !options.choices.empty()) continue;
    const ops::Plan for_wide = ops::plan(*wide, target, options);
    if (const auto plan = plan_from(bundle, *wide, for_wide, driver, options, passed_over))
      return {*wide, *plan, passed_over};
  }
  return {op, wanted, passed_over};
}

}  // namespace kiln::runtime
