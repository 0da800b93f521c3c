#include <algorithm>
#include <array>
#include <limits>

#include "kiln/kernel.h"

#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "lib/support/overloaded.h"
#include "runtime/jit/jit.h"
#include "runtime/kernel/arguments.h"
#include "runtime/kernel/recording.h"

namespace kiln {
namespace {

using namespace runtime;

// A scalar type for each alternative of `KernelArgument`, with void for memory.
constexpr std::array kArgumentTypes = {ir::Scalar::Void, ir::Scalar::I32, ir::Scalar::U32,
                                       ir::Scalar::I64, ir::Scalar::F32};

std::string kind_of(ir::Scalar scalar) {
  return scalar == ir::Scalar::Void ? "memory" : to_string(ir::Type(scalar));
}

Argument checked(const KernelArgument& argument, const KernelParameter& parameter) {
  const ir::Scalar given = kArgumentTypes.at(argument.index());
  const ir::Scalar expected = parameter.is_pointer ? ir::Scalar::Void : parameter.type;
  if (given != expected) {
    fail(ErrorCode::InvalidArgument, "the argument for {} is {}, but must be {}", parameter.name,
         kind_of(given), kind_of(expected));
  }
  const auto of_memory = [&](const MemoryRange& memory) {
    if (memory.size > 0)
      check_pointer(parameter.name, memory.data, ir::Type(parameter.type).bytes());
    return pointer_argument(memory.data, 0, static_cast<std::int64_t>(memory.size));
  };
  const auto of_integer = []<std::integral Int>(Int value) {
    return Argument{static_cast<std::make_unsigned_t<Int>>(value), 0};
  };
  return std::visit(
      Overloaded{of_memory, of_integer, [](float value) { return float_argument(value); }},
      argument);
}

Grid largest_grid(const Target& target) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();  // An index is an i32.
  if (!target.is_gpu()) return {kMost, kMost};
  return {std::min(target.gpu().max_grid[0], kMost), std::min(target.gpu().max_grid[1], kMost)};
}

}  // namespace

struct IrKernel::State {
  Device device;
  LoadedProgram program;
  std::vector<KernelParameter> parameters;
  bool waits;
  Grid largest = largest_grid(device.target());
};

IrKernel::IrKernel(const Device& device, const ir::Function& function,
                   const CompileOptions& options) {
  ops::Program program = ops::plan(function, device.target());
  program.may_compile = options.allow_compiling;
  const ir::Kernel& kernel = Inside::kernel(function);
  state_ = std::make_shared<State>(State{device, load(program, Inside::driver(device)),
                                         ops::parameters_of(kernel), ir::waits(kernel)});
}

void IrKernel::launch(const Grid& grid, std::span<const KernelArgument> arguments,
                      const LaunchOptions& options) const {
  const auto& [device, program, parameters, waits, largest] = *state_;
  require(waits || !options.overlap,
          "overlap is asked for, but '{}' never calls await_dependencies", program.info.name);
  require(arguments.size() == parameters.size(), "{} arguments are given, but '{}' takes {}",
          arguments.size(), program.info.name, parameters.size());
  require(grid.x >= 0 && grid.x <= largest.x && grid.y >= 0 && grid.y <= largest.y,
          "the grid is {} x {}, but must be from 0 x 0 to {} x {} on {}", grid.x, grid.y, largest.x,
          largest.y, device.name());
  Arguments list;
  std::ranges::transform(arguments, parameters, list.begin(), checked);
  if (grid.x == 0 || grid.y == 0) return;
  runtime::launch_or_record(
      device, program.module,
      {grid.x, grid.y, std::span(list).first(arguments.size()), options.stream, options.overlap});
}

const KernelInfo& IrKernel::info() const { return state_->program.info; }

const Device& IrKernel::device() const { return state_->device; }

}  // namespace kiln
