// Kernels that a host writes in the IR.

#include <utility>

#include "lib/ir/builder.h"
#include "lib/ir/ir.h"
#include "lib/ir/passes.h"
#include "lib/ops/program.h"
#include "lib/support/error.h"
#include "lib/support/float_mode.h"
#include "lib/support/inside.h"
#include "lib/target/target.h"

namespace kiln {
namespace {

// No keyword, built-in or generated name of any dialect ends in this.
constexpr char kHostSuffix = '_';

ir::Kernel with_safe_names(ir::Kernel kernel) {
  kernel.name += kHostSuffix;
  for (ir::Memory& memory : kernel.memories) memory.name += kHostSuffix;
  for (ir::Parameter& parameter : kernel.parameters) {
    if (auto* scalar = std::get_if<ir::ScalarParameter>(&parameter)) scalar->name += kHostSuffix;
  }
  return kernel;
}

}  // namespace

ir::Function::Function(std::string name, int threads,
                       const std::function<void(KernelBuilder&)>& build) {
  require(build != nullptr, "the function that builds the kernel is empty");
  const DefaultFloatMode float_mode;
  Builder builder(std::move(name), threads);
  build(builder);
  kernel_ = std::make_shared<const Kernel>(std::move(builder).finish());
}

ops::Program ops::plan(const ir::Function& function, const Target& target) {
  require_compilable(target);
  const ir::Kernel& kernel = Inside::kernel(function);
  ir::verify(kernel, target);
  return {.name = "ir " + kernel.name,
          .entry = kernel.name + kHostSuffix,
          .family = plain_family(target),
          .schedule = fmt::format("threads={}", kernel.threads),
          .geometry = {kernel.threads},
          .build = [function] { return with_safe_names(Inside::kernel(function)); },
          .host_ir = to_string(kernel)};
}

std::vector<KernelParameter> ops::parameters_of(const ir::Kernel& kernel) {
  std::vector<KernelParameter> parameters;
  for (const ir::Parameter& parameter : kernel.parameters) {
    if (const auto* scalar = std::get_if<ir::ScalarParameter>(&parameter)) {
      parameters.push_back({scalar->name, scalar->type});
    } else {
      const ir::Memory& memory = kernel.memories[std::get<ir::PointerParameter>(parameter).memory];
      parameters.push_back({memory.name, memory.element, /*is_pointer=*/true});
    }
  }
  return parameters;
}

}  // namespace kiln
