#include "lib/ir/passes.h"
#include "lib/ir/verifier.h"

namespace kiln::ir {

namespace {

void remove_overlap(Region& region) {
  std::erase_if(region, [](const Instruction& instruction) {
    return instruction.op == Op::StartDependents || instruction.op == Op::AwaitDependencies;
  });
  for (Instruction& instruction : region) {
    for (Region& nested : instruction.regions) remove_overlap(nested);
  }
}

}  // namespace

Kernel lower(const Kernel& kernel, const Target& target) {
  verify(kernel, target);
  // Simplified first, so that the bounds of the loops to unroll are constants.
  Kernel result = expand_conversions(unroll_loops(simplify(kernel)), target);
  if (!target.has(feature::kDependentLaunch)) remove_overlap(result.body);
  if (target.is_gpu()) result = scalarize(result);
  result = remove_dead_code(simplify(result));
  verify(result, target);
  return result;
}

}  // namespace kiln::ir
