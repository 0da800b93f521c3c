#include "tools/kiln/run.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "kiln/kernel.h"

#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"

namespace kiln::cli {
namespace {

// Refuses to turn a finite value into an infinite one.
io::Tensor convert(std::string_view option, const io::Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  io::Tensor converted = tensor.to(dtype);
  const std::vector<float> before = tensor.to_floats();
  const std::vector<float> after = converted.to_floats();
  for (std::size_t i = 0; i < before.size(); ++i) {
    require(std::isfinite(after[i]) || !std::isfinite(before[i]),
            "element {} of {} is {}, which is too large for {}; use a wider --dtype", i, option,
            before[i], to_string(dtype));
  }
  return converted;
}

io::Shape shape_for(const OperandInfo& operand, const io::Tensor& x) {
  if (operand.rows == 1) return {operand.cols};
  if (operand.rows != kEachRow) return {operand.rows, operand.cols};
  io::Shape shape = x.shape();
  shape.back() = operand.cols;
  return shape;
}

io::Tensor read_operand(const OperandInfo& operand, const OperandFile& file,
                        const io::Shape& shape) {
  const std::string option = file.option.empty() ? option_for(operand.name) : file.option;
  require(file.reference.has_value(), "{} is required", option);
  const io::Tensor tensor = is_float(operand.dtype) ? read_float_tensor(option, *file.reference)
                                                    : io::read_tensor(*file.reference);
  require(is_float(operand.dtype) || tensor.dtype() == operand.dtype,
          "{} '{}' is {}, but must be {}", option, *file.reference, to_string(tensor.dtype()),
          to_string(operand.dtype));
  require(tensor.shape() == shape, "{} '{}' has the shape {}, but must be {}: {}", option,
          *file.reference, io::format_shape(tensor.shape()), io::format_shape(shape),
          operand.summary);
  return convert(option, tensor, operand.dtype);
}

}  // namespace

void add_run_options(const Command& command, RunOptions& options) {
  command
      .option("--x", kTensor, options.x,
              "The input, [..., columns]. The result keeps the leading axes")
      .required();
  command.option("--dtype", "DTYPE", options.dtype,
                 "Compute in f32, f16 or bf16 (default: the dtype of x). Other inputs are "
                 "converted too, and a finite value that would overflow is refused",
                 parse_float_dtype);
  add_family(command, options.family);
  add_device(command, options.device);
  add_tensor_output(command, options.output);
}

io::Tensor read_x(const RunOptions& options) {
  const io::Tensor x = io::read_tensor(options.x);
  require(!x.shape().empty() && x.shape().back() > 0,
          "--x '{}' has the shape {}, but needs a last axis of at least one column", options.x,
          io::format_shape(x.shape()));
  return convert("--x", x, is_float(x.dtype()) ? options.dtype.value_or(x.dtype()) : x.dtype());
}

io::Tensor download(const Buffer& buffer, DType dtype, const io::Shape& shape) {
  std::vector<std::byte> bytes(io::byte_count(shape, size_of(dtype)));
  if (!bytes.empty()) buffer.read(bytes);
  return {dtype, shape, std::move(bytes)};
}

Results run_operation(const RunOptions& options, const Operation& op, const io::Tensor& x,
                      const Launch& launch) {
  Results inputs = {{"x", x}};
  for (const OperandInfo& operand : operands_of(op)) {
    if (operand.name == "x") {
      require(x.dtype() == operand.dtype && x.shape().back() == operand.cols,
              "--x '{}' is {} of the shape {}, but must be {} with a last axis of {}", options.x,
              to_string(x.dtype()), io::format_shape(x.shape()), to_string(operand.dtype),
              operand.cols);
    } else if (launch.tensors.contains(operand.name)) {
      inputs.emplace(operand.name,
                     convert(operand.name, launch.tensors.at(operand.name), operand.dtype));
    } else if (operand.present && operand.kind == OperandKind::Input) {
      inputs.emplace(operand.name,
                     read_operand(operand, launch.files.at(operand.name), shape_for(operand, x)));
    }
  }

  const Device device = open_device(options.device);
  const std::int64_t rows =
      std::reduce(x.shape().begin(), x.shape().end() - 1, std::int64_t{1}, std::multiplies());
  const OpKernel kernel(device, op,
                        {.max_rows = std::max<std::int64_t>(rows, 1),
                         .family = options.family,
                         .tuning = launch.tuning});
  std::vector<Buffer> buffers;
  std::vector<NamedArgument> arguments;
  const auto pass = [&](std::string_view name, const void* data) {
    arguments.push_back({name, TensorArgument{data}});
  };
  std::vector<std::pair<OperandInfo, Buffer>> outputs;
  for (const OperandInfo& operand : kernel.operands()) {
    if (!operand.present || operand.kind != OperandKind::Output) continue;
    const std::size_t size = io::byte_count(shape_for(operand, x), size_of(operand.dtype));
    outputs.emplace_back(operand, Buffer(device, std::max<std::size_t>(size, 1)));
    pass(operand.name, outputs.back().second.data());
  }
  for (const auto& [name, value] : launch.numbers) {
    if (value) arguments.push_back({name, *value});
  }
  if (rows > 0) {
    for (const auto& [name, tensor] : inputs)
      pass(name, buffers.emplace_back(device, tensor.bytes()).data());
    for (const auto& [name, weights] : launch.weights)
      pass(name, buffers.emplace_back(kernel.upload(weights)).data());
    const std::size_t size = kernel.workspace_size(rows);
    kernel.launch(rows, arguments, {},
                  {.workspace = size > 0 ? buffers.emplace_back(device, size).data() : nullptr,
                   .workspace_size = size});
  }
  Results results;
  for (const auto& [operand, buffer] : outputs)
    results.emplace(operand.name, download(buffer, operand.dtype, shape_for(operand, x)));
  return results;
}

void check_outputs(const RunOptions& options, const std::optional<std::string>& further) {
  io::output_format(options.output);
  if (further) io::output_format(*further);
}

}  // namespace kiln::cli
