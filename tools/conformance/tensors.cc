#include "tools/conformance/tensors.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <variant>

namespace kiln::conformance {
namespace {

class ImageMaker {
 public:
  ImageMaker(const Case& test, const Inputs& inputs, const Layouts& layouts)
      : test_(test), inputs_(inputs), layouts_(layouts) {}

  Images operator()(const Activation& op) {
    input(test_.in_place ? Role::Y : Role::X, inputs_.x, op.x_dtype());
    if (op.dequant_scales) input(Role::DequantScales, inputs_.dequant_scales, DType::F32);
    if (op.bias) input(Role::Bias, inputs_.bias, op.dtype);
    if (op.shift) input(Role::Shift, inputs_.shift, op.dtype);
    if (op.smooth) input(Role::Smooth, inputs_.smooth, op.dtype);
    if (!test_.in_place) output(Role::Y, rows(), op.output_cols(), op.y_dtype());
    if (const std::int64_t groups = op.scales_per_row(); groups > 0) {
      const bool transposed = test_.transposed_scales;
      output(Role::Scales, transposed ? groups : rows(), transposed ? rows() : groups, DType::F32);
    }
    return std::move(images_);
  }

  Images operator()(const Gemv& op) {
    input(Role::X, inputs_.x, op.dtype);
    if (op.x_residual) input(Role::XResidual, inputs_.x_residual, op.dtype);
    if (op.x_residual) output(Role::XSum, rows(), op.weights.k, op.dtype);
    if (op.x_scale) input(Role::XScale, inputs_.x_scale, op.dtype);
    if (op.bias) input(Role::Bias, inputs_.bias, op.dtype);
    if (op.residual)
      input(test_.in_place ? Role::Y : Role::Residual, inputs_.residual, op.y_dtype());
    if (!test_.in_place) output(Role::Y, rows(), op.output_cols(), op.y_dtype());
    return std::move(images_);
  }

  Images operator()(const Dequantize& op) {
    output(Role::Y, op.gemv.weights.n, op.gemv.weights.k, op.dtype);
    return std::move(images_);
  }

 private:
  std::int64_t rows() const { return inputs_.x.rows; }

  void input(Role role, const Matrix& matrix, DType dtype) {
    images_.emplace(role, Image::input(matrix, dtype, layouts_.of(role)));
  }
  void output(Role role, std::int64_t rows, std::int64_t cols, DType dtype) {
    images_.emplace(role, Image::output(rows, cols, dtype, layouts_.of(role)));
  }

  const Case& test_;
  const Inputs& inputs_;
  const Layouts& layouts_;
  Images images_;
};

}  // namespace

std::string_view to_string(Role role) {
  constexpr std::array<std::string_view, kRoles> kNames = {
      "x",      "x_residual", "x_scale", "dequant_scales", "bias",  "shift",
      "smooth", "residual",   "y",       "x_sum",          "scales"};
  return kNames[static_cast<std::size_t>(role)];
}

bool is_output(Role role) { return role == Role::Y || role == Role::XSum || role == Role::Scales; }

Images make_images(const Case& test, const Inputs& inputs, const Layouts& layouts) {
  return std::visit(ImageMaker(test, inputs, layouts), test.op);
}

}  // namespace kiln::conformance
