#include "tools/conformance/harness.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include <fmt/core.h>

namespace kiln::conformance {
namespace {

/// An image, and its copy on a device.
class Tensor {
 public:
  Tensor(const Device& device, Image image)
      : image_(std::move(image)), buffer_(device, std::as_const(image_).bytes()) {}

  View view() const {
    return {static_cast<std::byte*>(buffer_.data()) + image_.offset(), image_.stride()};
  }

  Image download() const {
    Image image = image_;
    buffer_.read(image.bytes());
    return image;
  }

  void require_unchanged(std::string_view name) const {
    if (!std::ranges::equal(download().bytes(), image_.bytes())) {
      throw Violation(fmt::format("the kernel wrote to {} or its guards", name));
    }
  }

 private:
  Image image_;
  Buffer buffer_;
};

bool is_read(const OperandInfo& operand) {
  return operand.kind == OperandKind::Input || operand.is_cache;
}

// The weights of a `Dequantize`, a `Gemm` or an `Embedding` come from a GEMV, as they do in a host.
Image pack(const OpKernel& kernel, const Weights& weights, Layout layout) {
  const auto pack_for = [&](const Gemv& gemv) {
    return pack(OpKernel(kernel.device(), gemv, {.max_rows = 1, .family = kernel.info()[0].family}),
                weights, layout);
  };
  if (const auto* const op = std::get_if<Dequantize>(&kernel.operation()))
    return pack_for(op->gemv);
  if (const auto* const op = std::get_if<Gemm>(&kernel.operation())) return pack_for(*op);
  if (const auto* const op = std::get_if<Embedding>(&kernel.operation()))
    return pack_for({op->weights, op->dtype});
  Image packed = Image::packed_weights(kernel.packed_size_of(weights.type()), layout);
  kernel.pack(weights, packed.row(0));
  if (packed.broken_guard()) throw Violation("pack wrote outside its buffer");
  return packed;
}

}  // namespace

Harness::Harness(const Device& device, const Case& test, const Inputs& inputs, Family family)
    : device_(device),
      test_(test),
      kernel_(device, test.op,
              {.max_rows = std::max<std::int64_t>(test.rows, 1), .family = family}) {
  for (const KernelInfo& info : kernel_.info()) {
    if (info.family != family) {
      throw Violation(fmt::format("{} is of the {} family", info.name, to_string(info.family)));
    }
  }
  for (const auto& [name, weights] : inputs.weights)
    packed_weights_.emplace(name, pack(kernel_, weights, test.layout));
}

Images Harness::launch(const Inputs& inputs, const Layouts& layouts) const {
  std::map<std::string_view, Tensor> tensors;
  Views views;
  for (auto& [name, image] : make_images(test_, inputs, layouts)) {
    views[name] = tensors.try_emplace(name, device_, std::move(image)).first->second.view();
  }
  launch(inputs.rows(), views);

  Images outputs;
  for (const auto& [name, tensor] : tensors) {
    if (std::ranges::find(kernel_.operands(), name, &OperandInfo::name)->kind !=
        OperandKind::Output) {
      tensor.require_unchanged(name);
      continue;
    }
    Image image = tensor.download();
    if (const auto byte = image.broken_guard()) {
      throw Violation(
          fmt::format("a guard was overwritten, {} bytes from the start of {}", *byte, name));
    }
    if (name == test_.transposed) image = image.transposed();
    outputs.emplace(name, std::move(image));
  }
  return outputs;
}

void Harness::launch(std::int64_t rows, const Views& views) const {
  std::vector<NamedArgument> arguments;
  for (const OperandInfo& operand : kernel_.operands()) {
    const auto view = views.find(home_of(test_, operand));
    if (view == views.end()) continue;
    const auto [data, row_stride] = view->second;
    const bool is_flat = is_read(operand) && operand.rows != kEachRow;
    const std::int64_t stride = is_flat ? 0 : row_stride;
    arguments.push_back(
        {operand.name, operand.name == test_.transposed
                           ? TensorArgument{data, 1, std::max({stride, rows, std::int64_t{1}})}
                           : TensorArgument{data, stride}});
  }
  for (const auto& [name, value] : test_.numbers) arguments.push_back({name, value});
  std::map<std::string_view, Tensor> weights;
  for (const auto& [name, image] : packed_weights_) {
    const Tensor& packed = weights.try_emplace(name, device_, image).first->second;
    arguments.push_back({name, TensorArgument{packed.view().data}});
  }
  // It starts as NaN, and lies between guards.
  const std::size_t size = kernel_.workspace_size(rows);
  const Tensor workspace(device_, Image::packed_weights(size, Layout::Strided));

  kernel_.launch(rows, arguments, test_.parameters,
                 {.workspace = workspace.view().data, .workspace_size = size});
  device_.synchronize();
  for (const auto& [name, packed] : weights) packed.require_unchanged(fmt::format("the {}", name));
  if (workspace.download().broken_guard())
    throw Violation("the kernel wrote outside its workspace");
}

std::string_view home_of(const Case& test, const OperandInfo& operand) {
  if (!test.in_place || !operand.present) return operand.name;
  for (const OperandInfo& output : operands_of(test.op)) {
    if (!output.may_replace.empty() && output.may_replace.front() == operand.name)
      return output.name;
  }
  return operand.name;
}

Images make_images(const Case& test, const Inputs& inputs, const Layouts& layouts) {
  Images images;
  for (const OperandInfo& operand : operands_of(test.op)) {
    if (!operand.present) continue;
    const std::string_view home = home_of(test, operand);
    if (is_read(operand)) {
      Matrix values = inputs[operand.name];
      // Only the rows of tokens take a stride.
      if (operand.rows != kEachRow) values.cols *= std::exchange(values.rows, 1);
      const bool stays_aligned = operand.is_cache && layouts.of(home) == Layout::Misaligned;
      images.insert_or_assign(
          home,
          Image::input(values, operand.dtype, stays_aligned ? Layout::Strided : layouts.of(home)));
    } else if (operand.kind == OperandKind::Output) {
      std::pair shape(operand.rows == kEachRow ? inputs.rows() : operand.rows, operand.cols);
      if (home == test.transposed) std::swap(shape.first, shape.second);
      images.emplace(home,
                     Image::output(shape.first, shape.second, operand.dtype, layouts.of(home)));
    }
  }
  return images;
}

}  // namespace kiln::conformance
