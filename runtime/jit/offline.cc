#include "kiln/offline.h"

#include <algorithm>

#include "lib/ir/ir.h"
#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "lib/weights/layout.h"
#include "runtime/device/backend.h"
#include "runtime/jit/parallel.h"

namespace kiln {
namespace {

std::string text_of(const ops::Program& program, const Target& target, Stage stage) {
  switch (stage) {
    case Stage::Ir: return to_string(runtime::lowered_ir(program, target));
    case Stage::Source: return runtime::source_of(program, target);
    case Stage::Assembly: return runtime::assembly_of(program, target);
  }
  fail(ErrorCode::InvalidArgument, "{} is not a Stage", static_cast<int>(stage));
}

Binary binary_of(const ops::Program& program, const Target& target, const ir::Kernel& kernel) {
  const auto [info, code] = runtime::compile(program, target);
  return {info, *code, program.entry, program.geometry, ops::parameters_of(kernel)};
}

}  // namespace

Support supports(const Operation& op, const Target& target, const CompileOptions& options) {
  try {
    const Family family = ops::plan(op, target, options).first().family;
    runtime::compiler_for(target);
    return {.family = family};
  } catch (const Error& error) {
    return {.reason = error.what()};
  }
}

std::vector<Schedule> schedule(const Operation& op, const Target& target,
                               const CompileOptions& options) {
  std::vector<Schedule> schedules;
  for (const ops::SizeClass& each : runtime::plan_and_warn(op, target, options).classes) {
    const ops::Program& first = each.stages.front();
    schedules.push_back({first.family, ops::schedule_of(each.stages), each.size_class,
                         first.geometry, each.choices, each.space.candidates()});
  }
  schedules.back().max_rows = options.max_rows;
  return schedules;
}

std::vector<std::byte> pack(const Weights& weights, const Gemv& op, const Target& target,
                            const CompileOptions& options) {
  return pack_for(weights, op, target, options);
}

std::vector<std::byte> pack_for(const Weights& weights, const Operation& op, const Target& target,
                                const CompileOptions& options) {
  require(options.bundles.empty(),
          "pack looks into no bundle; pack for the bundle's target instead");
  const ops::Plan plan = ops::plan(op, target, options);
  const WeightLayout& layout = ops::layout_for(plan.layouts, weights.type());
  std::vector<std::byte> packed(layout.bytes());
  pack(weights, layout, packed);
  return packed;
}

std::string emit(const Operation& op, const Target& target, Stage stage,
                 const CompileOptions& options) {
  const ops::Plan plan = runtime::plan_and_warn(op, target, options);
  std::string text;
  for (const ops::Program& each : plan.classes.back().stages) text += text_of(each, target, stage);
  return text;
}

std::string emit(const ir::Function& function, const Target& target, Stage stage) {
  return text_of(ops::plan(function, target), target, stage);
}

Binary compile(const Operation& op, const Target& target, const CompileOptions& options) {
  const ops::Plan plan = runtime::plan_and_warn(op, target, options);
  const ops::Program& program = plan.classes.back().stages.front();
  if (!plan.classes.back().is_one_binary()) {
    fail(ErrorCode::Unsupported, "one binary cannot describe how '{}' is launched; use a bundle",
         program.name);
  }
  Binary binary = binary_of(program, target, program.build());
  for (const WeightLayout& layout : plan.layouts) {
    for (const PackedPlane& plane : layout.planes()) {
      const auto found = std::ranges::find(binary.parameters, plane.name, &KernelParameter::name);
      if (found != binary.parameters.end()) found->packed_offset = plane.offset;
    }
  }
  return binary;
}

Binary compile(const ir::Function& function, const Target& target) {
  return binary_of(ops::plan(function, target), target, Inside::kernel(function));
}

std::vector<KernelInfo> warm_cache(const Operation& op, const Target& target,
                                   const CompileOptions& options) {
  ops::Plan plan = runtime::plan_and_warn(op, target, options);
  plan.classes.erase(plan.classes.begin(), plan.classes.end() - 1);
  runtime::ParallelCompilation compilation(plan, target);
  std::vector<KernelInfo> kernels;
  for (const ops::Program& each : plan.classes.back().stages)
    kernels.push_back(compilation.get(each).info);
  return kernels;
}

}  // namespace kiln
