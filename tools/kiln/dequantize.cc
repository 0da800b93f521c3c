#include "kiln/kernel.h"

#include "lib/io/tensor_file.h"
#include "lib/weights/codes/code.h"
#include "tools/kiln/run.h"

namespace kiln::cli {
namespace {

struct DequantizeOptions {
  WeightsFlags weights;
  std::optional<std::string> device;  // Without one, no kernel runs.
  int threads = 0;
  std::optional<Family> family;
  std::string output;
};

io::Shape shape_of(const Weights& weights) {
  const WeightType& type = weights.type();
  return type.experts > 1 ? io::Shape{type.experts, type.n, type.k} : io::Shape{type.n, type.k};
}

io::Tensor dequantize_on_host(const Weights& weights) {
  const auto matrix = std::make_shared<std::vector<float>>(weights.dequantize());
  return {DType::F32, shape_of(weights), std::as_bytes(std::span(*matrix)), matrix};
}

io::Tensor dequantize_on(const Device& device, const Weights& weights,
                         std::optional<Family> family) {
  const Gemv op{.weights = weights.type(),
                .dtype = code_of(weights.type().format).dense.value_or(DType::F16)};
  const GemvKernel gemv(device, op, {.max_rows = 1, .family = family});
  const DequantizeKernel kernel(device, {.gemv = op, .dtype = DType::F32},
                                {.family = gemv.info().front().family});
  const Buffer packed = gemv.upload(weights);
  const Buffer matrix(device, io::byte_count(shape_of(weights), sizeof(float)));
  const WeightType& type = weights.type();
  for (std::int64_t expert = 0; expert < type.experts; ++expert) {
    float* const start = static_cast<float*>(matrix.data()) + expert * type.n * type.k;
    kernel.launch({.weights = packed.data(), .matrix = start, .expert = expert});
  }
  return download(matrix, DType::F32, shape_of(weights));
}

ExitStatus dequantize_command(const DequantizeOptions& options) {
  io::output_format(options.output);
  if (const std::optional<io::Tensor> plain = load_plain_floats(options.weights)) {
    io::write_tensor(options.output, plain->to(DType::F32));
    return ExitStatus::Success;
  }
  const Weights weights = load_weights(options.weights);
  if (options.device) {
    const Device device = open_device({.name = *options.device, .threads = options.threads});
    io::write_tensor(options.output, dequantize_on(device, weights, options.family));
  } else {
    io::write_tensor(options.output, dequantize_on_host(weights));
  }
  return ExitStatus::Success;
}

}  // namespace

void declare_dequantize(const Command& command) {
  DequantizeOptions& options = command.calls(dequantize_command);
  add_weights(command, options.weights);
  const Option device = command.option(
      "--device", kDevice, options.device,
      "Compute it from the packed weights with this device's kernel (default: plain host code)");
  add_threads(command, options.threads).needs(device);
  add_family(command, options.family).needs(device);
  add_tensor_output(command, options.output);
  command.footer(
      "The result is [N, K], or [experts, N, K] for a stack. A layer of plain floats is only "
      "widened.");
}

}  // namespace kiln::cli
