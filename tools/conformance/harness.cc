#include "tools/conformance/harness.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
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

std::variant<ActivationKernel, GemvKernel, DequantizeKernel> compile_case(const Device& device,
                                                                          const Case& test,
                                                                          Family family) {
  const CompileOptions options{.max_rows = std::max<std::int64_t>(test.rows, 1), .family = family};
  if (const auto* op = std::get_if<Gemv>(&test.op)) return GemvKernel(device, *op, options);
  if (const auto* op = std::get_if<Dequantize>(&test.op))
    return DequantizeKernel(device, *op, options);
  return ActivationKernel(device, std::get<Activation>(test.op), options);
}

Image pack(const GemvKernel& kernel, const Weights& weights, Layout layout) {
  Image packed = Image::packed_weights(kernel.packed_size(), layout);
  kernel.pack(weights, packed.row(0));
  if (packed.broken_guard()) throw Violation("pack wrote outside its buffer");
  return packed;
}

/// Null for a tensor that the operation does not take.
View find(const Views& views, Role role) { return views.contains(role) ? views.at(role) : View{}; }

ActivationArgs activation_args(const Case& test, std::int64_t rows, const Views& views) {
  const View x = find(views, test.in_place ? Role::Y : Role::X);
  const View y = find(views, Role::Y);
  const View scales = find(views, Role::Scales);
  QuantizationArgs quantization = test.scalars.quantization;
  quantization.scales = static_cast<float*>(scales.data);
  quantization.row_stride = test.transposed_scales ? 1 : scales.stride;
  if (test.transposed_scales)
    quantization.group_stride = std::max({scales.stride, rows, std::int64_t{1}});
  return {.rows = rows,
          .x = x.data,
          .bias = find(views, Role::Bias).data,
          .y = y.data,
          .x_stride = x.stride,
          .y_stride = y.stride,
          .dequant_scales = static_cast<const float*>(find(views, Role::DequantScales).data),
          .shift = find(views, Role::Shift).data,
          .smooth = find(views, Role::Smooth).data,
          .parameters = test.scalars.parameters,
          .quantization = quantization};
}

GemvArgs gemv_args(const Case& test, std::int64_t rows, const Views& views, const void* weights) {
  const View x = find(views, Role::X);
  const View y = find(views, Role::Y);
  const View residual = find(views, test.in_place ? Role::Y : Role::Residual);
  const View x_residual = find(views, Role::XResidual);
  const View x_sum = find(views, Role::XSum);
  return {.rows = rows,
          .x = x.data,
          .weights = weights,
          .bias = find(views, Role::Bias).data,
          .y = y.data,
          .x_stride = x.stride,
          .y_stride = y.stride,
          .alpha = test.scalars.alpha,
          .parameters = test.scalars.parameters,
          .residual = residual.data,
          .residual_stride = residual.stride,
          .x_scale = find(views, Role::XScale).data,
          .epsilon = test.scalars.epsilon,
          .x_residual = x_residual.data,
          .x_residual_stride = x_residual.stride,
          .x_sum = x_sum.data,
          .x_sum_stride = x_sum.stride};
}

}  // namespace

Harness::Harness(const Device& device, const Case& test, const Inputs& inputs, Family family)
    : device_(device), test_(test), kernel_(compile_case(device, test, family)) {
  for (const KernelInfo& info : std::visit([](const auto& k) { return k.info(); }, kernel_)) {
    if (info.family != family) {
      throw Violation(fmt::format("{} is of the {} family", info.name, to_string(info.family)));
    }
  }
  if (const auto* gemv = std::get_if<GemvKernel>(&kernel_)) {
    packed_weights_ = pack(*gemv, *inputs.weights, test.layout);
  } else if (const auto* op = std::get_if<Dequantize>(&test.op)) {
    const GemvKernel packer(device, op->gemv, {.max_rows = 1, .family = family});
    packed_weights_ = pack(packer, *inputs.weights, test.layout);
  }
}

Images Harness::launch(const Inputs& inputs, const Layouts& layouts) const {
  std::map<Role, Tensor> tensors;
  Views views;
  for (auto& [role, image] : make_images(test_, inputs, layouts)) {
    views[role] = tensors.try_emplace(role, device_, std::move(image)).first->second.view();
  }
  launch(inputs.x.rows, views);

  Images outputs;
  for (const auto& [role, tensor] : tensors) {
    if (!is_output(role)) {
      tensor.require_unchanged(to_string(role));
      continue;
    }
    Image image = tensor.download();
    if (const auto byte = image.broken_guard()) {
      throw Violation(fmt::format("a guard was overwritten, {} bytes from the start of {}", *byte,
                                  to_string(role)));
    }
    if (role == Role::Scales && test_.transposed_scales) image = image.transposed();
    outputs.emplace(role, std::move(image));
  }
  return outputs;
}

void Harness::launch(std::int64_t rows, const Views& views) const {
  if (const auto* activation = std::get_if<ActivationKernel>(&kernel_)) {
    activation->launch(activation_args(test_, rows, views));
    device_.synchronize();
    return;
  }
  const Tensor weights(device_, *packed_weights_);
  if (const auto* gemv = std::get_if<GemvKernel>(&kernel_)) {
    gemv->launch(gemv_args(test_, rows, views, weights.view().data));
  } else {
    const View matrix = views.at(Role::Y);
    std::get<DequantizeKernel>(kernel_).launch({weights.view().data, matrix.data, matrix.stride});
  }
  device_.synchronize();
  weights.require_unchanged("the weights");
}

}  // namespace kiln::conformance
