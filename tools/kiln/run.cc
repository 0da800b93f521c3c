#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "kiln/kernel.h"

#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/resolve.h"

namespace kiln::cli {
namespace {

// The last axis of x holds its columns, and all the others together its rows.
std::int64_t cols_of(const io::Tensor& x) { return x.shape().back(); }

std::int64_t rows_of(const io::Tensor& x) {
  return std::reduce(x.shape().begin(), x.shape().end() - 1, std::int64_t{1}, std::multiplies());
}

io::Tensor read_x(const RunOptions& options) {
  const io::Tensor x = read_float_tensor("--x", options.x);
  require(!x.shape().empty() && cols_of(x) > 0,
          "--x '{}' has the shape {}, but needs a last axis of at least one column", options.x,
          io::format_shape(x.shape()));
  return x.to(options.dtype.value_or(x.dtype()));
}

std::optional<io::Tensor> read_bias(const RunOptions& options, DType dtype, std::int64_t width,
                                    std::string_view unit) {
  if (!options.bias) return std::nullopt;
  const io::Tensor bias = read_float_tensor("--bias", *options.bias);
  require(bias.shape() == io::Shape{width},
          "--bias '{}' has the shape {}, but must be [{}]: one value for each {}", *options.bias,
          io::format_shape(bias.shape()), width, unit);
  return bias.to(dtype);
}

CompileOptions compile_options(const RunOptions& options, const io::Tensor& x) {
  return {.max_rows = std::max<std::int64_t>(rows_of(x), 1), .family = options.family};
}

// Copies the inputs to the device, calls `launch(x, bias, y)` with their addresses, and returns y.
io::Tensor run_on(const Device& device, const io::Tensor& x, const std::optional<io::Tensor>& bias,
                  std::int64_t output_cols,
                  const std::function<void(const void*, const void*, void*)>& launch) {
  io::Shape shape = x.shape();
  shape.back() = output_cols;
  std::vector<std::byte> y(io::byte_count(shape, size_of(x.dtype())));
  if (!y.empty()) {
    const Buffer device_x(device, x.bytes());
    const Buffer device_y(device, y.size());
    std::optional<Buffer> device_bias;
    if (bias) device_bias.emplace(device, bias->bytes());
    launch(device_x.data(), device_bias ? device_bias->data() : nullptr, device_y.data());
    device_y.read(y);
  }
  return {x.dtype(), std::move(shape), std::move(y)};
}

}  // namespace

ExitStatus run_gemv_command(const RunOptions& options) {
  check_tensor_output(options.output);
  const Weights weights = Weights::load(options.weights);
  const WeightType& type = weights.type();
  const io::Tensor input = read_x(options);
  require(cols_of(input) == type.k,
          "--x '{}' has the shape {}, but its last axis must be K = {}, as the weights are {} x {}",
          options.x, io::format_shape(input.shape()), type.k, type.n, type.k);
  const auto addend = read_bias(options, input.dtype(), type.n, "output channel");

  const Gemv op{.weights = type,
                .dtype = input.dtype(),
                .bias = addend.has_value(),
                .activation = options.activation};
  const Device device = open_device(options.device);
  const GemvKernel kernel(device, op, compile_options(options, input));
  const Buffer packed = kernel.upload(weights);
  const auto launch = [&](const void* x, const void* bias, void* y) {
    kernel.launch({.rows = rows_of(input), .x = x, .weights = packed.data(), .bias = bias, .y = y});
  };
  io::write_tensor(options.output, run_on(device, input, addend, op.output_cols(), launch));
  return ExitStatus::Success;
}

ExitStatus run_activation_command(const RunOptions& options) {
  check_tensor_output(options.output);
  const io::Tensor input = read_x(options);
  const auto addend = read_bias(options, input.dtype(), cols_of(input), "column of x");

  const Activation op{.formula = options.activation.value(),
                      .cols = cols_of(input),
                      .dtype = input.dtype(),
                      .bias = addend.has_value()};
  const Device device = open_device(options.device);
  const ActivationKernel kernel(device, op, compile_options(options, input));
  const auto launch = [&](const void* x, const void* bias, void* y) {
    kernel.launch({.rows = rows_of(input), .x = x, .bias = bias, .y = y});
  };
  io::write_tensor(options.output, run_on(device, input, addend, op.output_cols(), launch));
  return ExitStatus::Success;
}

}  // namespace kiln::cli
