#include "kiln/kernel.h"

#include <array>

#include "lib/ops/description.h"
#include "lib/ops/program.h"
#include "lib/support/error.h"
#include "runtime/arguments.h"
#include "runtime/size_classes.h"

namespace kiln {

using runtime::Argument;
using runtime::Rows;

struct ActivationKernel::State {
  Activation op;
  runtime::SizeClasses classes;
  std::int64_t output_cols = op.output_cols();
  std::size_t element_size = size_of(op.dtype);
};

ActivationKernel::ActivationKernel(const Device& device, const Activation& op,
                                   const CompileOptions& options)
    : state_(std::make_shared<State>(State{op, {device, op, options}})) {}

void ActivationKernel::launch(const ActivationArgs& args, const LaunchOptions& options) const {
  const auto& [op, classes, output_cols, element_size] = *state_;
  classes.check_rows(args.rows);
  if (args.rows == 0) return;
  const Rows x("x", args.x, args.rows, op.cols, args.x_stride, element_size);
  const Rows y("y", args.y, args.rows, output_cols, args.y_stride, element_size);
  const Argument bias = runtime::optional_vector("bias", args.bias, op.bias, op.cols, element_size);
  classes.launch(args.rows, options, [&](std::int64_t first, std::int64_t count) {
    return std::array{
        x.slice(first, count),          bias, y.slice(first, count), x.stride(), y.stride(),
        runtime::scalar_argument(count)};
  });
}

const std::vector<KernelInfo>& ActivationKernel::info() const { return state_->classes.info(); }

struct GemvKernel::State {
  Gemv op;
  runtime::SizeClasses classes;
  WeightLayout layout;
  std::int64_t output_cols = op.output_cols();
  std::size_t element_size = size_of(op.dtype);
  // Where the codes, the scales and the zeros begin, and where the last of them end.
  std::array<std::int64_t, 4> sections = {0, layout.scales_offset(), layout.zeros_offset(),
                                          layout.size()};
};

GemvKernel::GemvKernel(const Device& device, const Gemv& op, const CompileOptions& options)
    : state_(std::make_shared<State>(
          State{op, {device, op, options}, ops::weight_layout(op, device.target(), options)})) {}

std::size_t GemvKernel::packed_size() const { return state_->sections.back(); }

void GemvKernel::pack(const Weights& weights, std::span<std::byte> packed) const {
  require(weights.type() == state_->op.weights,
          "the weights are {}, but the kernel was compiled for {}", to_string(weights.type()),
          to_string(state_->op.weights));
  require(packed.size() >= packed_size(), "the buffer has {} bytes, but packed weights take {}",
          packed.size(), packed_size());
  kiln::pack(weights, state_->layout, packed);
}

Buffer GemvKernel::upload(const Weights& weights) const {
  std::vector<std::byte> packed(packed_size());
  pack(weights, packed);
  return {state_->classes.device(), packed};
}

void GemvKernel::launch(const GemvArgs& args, const LaunchOptions& options) const {
  const State& state = *state_;
  const WeightType& type = state.op.weights;
  state.classes.check_rows(args.rows);
  if (args.rows == 0) return;
  const Rows x("x", args.x, args.rows, type.k, args.x_stride, state.element_size);
  const Rows y("y", args.y, args.rows, state.output_cols, args.y_stride, state.element_size);
  const Argument bias =
      runtime::optional_vector("bias", args.bias, state.op.bias, type.n, state.element_size);
  runtime::check_pointer("weights", args.weights, 16);
  const auto section = [&](int i) {
    return runtime::pointer_argument(args.weights, state.sections[i],
                                     state.sections[i + 1] - state.sections[i]);
  };
  state.classes.launch(args.rows, options, [&](std::int64_t first, std::int64_t count) {
    return std::array{x.slice(first, count),
                      section(0),
                      section(1),
                      section(2),
                      bias,
                      y.slice(first, count),
                      x.stride(),
                      y.stride(),
                      runtime::scalar_argument(count)};
  });
}

const std::vector<KernelInfo>& GemvKernel::info() const { return state_->classes.info(); }

}  // namespace kiln
