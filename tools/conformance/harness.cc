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

  void* data() const { return static_cast<std::byte*>(buffer_.data()) + image_.offset(); }
  std::int64_t stride() const { return image_.stride(); }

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

std::variant<ActivationKernel, GemvKernel> compile_case(const Device& device, const Case& test,
                                                        Family family) {
  const CompileOptions options{.max_rows = std::max<std::int64_t>(test.rows, 1), .family = family};
  if (const auto* gemv = std::get_if<Gemv>(&test.op)) return GemvKernel(device, *gemv, options);
  return ActivationKernel(device, std::get<Activation>(test.op), options);
}

}  // namespace

Harness::Harness(const Device& device, const Case& test, const Inputs& inputs, Family family)
    : device_(device),
      op_(test.op),
      bias_(inputs.bias),
      kernel_(compile_case(device, test, family)) {
  for (const KernelInfo& info : std::visit([](const auto& k) { return k.info(); }, kernel_)) {
    if (info.family != family) {
      throw Violation(fmt::format("{} is of the {} family", info.name, to_string(info.family)));
    }
  }
  if (const auto* gemv = std::get_if<GemvKernel>(&kernel_)) {
    packed_weights_ = Image::packed_weights(gemv->packed_size(), test.layout);
    gemv->pack(*inputs.weights, packed_weights_->row(0));
    if (packed_weights_->broken_guard()) throw Violation("pack wrote outside its buffer");
  }
}

Image Harness::launch(const Matrix& x, const Layouts& layouts) const {
  const DType dtype = std::visit([](const auto& op) { return op.dtype; }, op_);
  const std::int64_t cols = std::visit([](const auto& op) { return op.output_cols(); }, op_);
  const Tensor input(device_, Image::input(x, dtype, layouts.x));
  const Tensor bias(device_, Image::input(bias_, dtype, layouts.bias));
  const Tensor output(device_, Image::output(x.rows, cols, dtype, layouts.y));

  const auto run = [&](const auto& kernel, auto args) {
    args.rows = x.rows;
    args.x = input.data();
    args.x_stride = input.stride();
    args.bias = bias_.rows > 0 ? bias.data() : nullptr;
    args.y = output.data();
    args.y_stride = output.stride();
    kernel.launch(args);
    device_.synchronize();
  };
  if (const auto* gemv = std::get_if<GemvKernel>(&kernel_)) {
    const Tensor weights(device_, *packed_weights_);
    run(*gemv, GemvArgs{.weights = weights.data()});
    weights.require_unchanged("the weights");
  } else {
    run(std::get<ActivationKernel>(kernel_), ActivationArgs{});
  }
  input.require_unchanged("x");
  bias.require_unchanged("the bias");
  return output.download();
}

}  // namespace kiln::conformance
