#include "kiln/kernel.h"

#include "lib/ops/definition.h"
#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "lib/weights/layout.h"
#include "runtime/bundle/contents.h"
#include "runtime/kernel/launcher.h"

namespace kiln {

struct OpKernel::State {
  Operation op;
  std::vector<WeightLayout> layouts;
  runtime::Launcher launcher;
  std::vector<OperandInfo> operands = launcher.signature().operands();
};

OpKernel::OpKernel(const Device& device, const Operation& op, const CompileOptions& options) {
  const auto [planned, plan, passed_over] =
      runtime::plan_for_device(op, Inside::driver(device), options);
  try {
    const auto state = std::make_shared<State>(
        State{op, plan.layouts, {device, ops::signature_of(planned), plan, options}});
    auto layout = plan.layouts.begin();
    for (OperandInfo& operand : state->operands) {
      if (operand.kind == OperandKind::Weights && operand.present) operand.cols = layout++->bytes();
    }
    state_ = state;
  } catch (const Error& error) {
    if (passed_over.empty()) throw;
    // A deployment may lack a compiler on purpose, so name the bundle's problem first.
    fail(error.code(), "{}; nor can it be compiled: {}", passed_over, error.what());
  }
}

std::size_t OpKernel::packed_size() const {
  std::size_t size = 0;
  for (const WeightLayout& layout : state_->layouts) size += layout.bytes();
  return size;
}

std::size_t OpKernel::packed_size_of(const WeightType& type) const {
  return ops::layout_for(state_->layouts, type).bytes();
}

void OpKernel::pack(const Weights& weights, std::span<std::byte> packed) const {
  kiln::pack(weights, ops::layout_for(state_->layouts, weights.type()), packed);
}

bool OpKernel::can_unpack(const WeightType& type) const {
  const WeightLayout& layout = ops::layout_for(state_->layouts, type);
  return layout.type == type && !layout.is_recentred();
}

Weights OpKernel::unpack(std::span<const std::byte> packed, const WeightType& type) const {
  if (!can_unpack(type))
    fail(ErrorCode::Unsupported, "packing changes the form of {}, so it cannot be undone",
         to_string(type));
  return kiln::unpack(packed, ops::layout_for(state_->layouts, type));
}

Buffer OpKernel::upload(const Weights& weights) const {
  std::vector<std::byte> packed(packed_size_of(weights.type()));
  pack(weights, packed);
  return {device(), packed};
}

std::size_t OpKernel::workspace_size(std::int64_t rows) const {
  return state_->launcher.workspace_size(rows);
}

void OpKernel::launch(std::int64_t rows, std::span<const NamedArgument> arguments,
                      std::span<const float> parameters, const LaunchOptions& options) const {
  const ops::AnyArgs args = state_->launcher.signature().make_args(rows, arguments, parameters);
  launch_args(&args, options);
}

void OpKernel::launch_args(const void* args, const LaunchOptions& options) const {
  state_->launcher.launch(args, options);
}

const std::vector<OperandInfo>& OpKernel::operands() const { return state_->operands; }

const std::vector<KernelInfo>& OpKernel::info() const { return state_->launcher.info(); }

const Operation& OpKernel::operation() const { return state_->op; }

const Device& OpKernel::device() const { return state_->launcher.device(); }

// These are not inline, since GCC 12 would then warn a host falsely of an uninitialised formula.

ActivationKernel::ActivationKernel(const Device& device, const Activation& op,
                                   const CompileOptions& options)
    : KernelFor(device, op, options) {}

GemvKernel::GemvKernel(const Device& device, const Gemv& op, const CompileOptions& options)
    : KernelFor(device, op, options) {}

DequantizeKernel::DequantizeKernel(const Device& device, const Dequantize& op,
                                   const CompileOptions& options)
    : KernelFor(device, op, options) {}

}  // namespace kiln
