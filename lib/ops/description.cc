#include "lib/ops/description.h"

#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/weights/type.h"

namespace kiln {
namespace {

void validate_dtype(DType dtype) {
  require(is_float(dtype), "the dtype is {}, but must be f32, f16 or bf16", to_string(dtype));
}

void validate_width(const Formula& formula, std::string_view name, std::int64_t width) {
  require(!formula.gated() || width % 2 == 0,
          "{} is {}, but must be even: {} gates one half of a row with the other", name, width,
          formula.name());
}

}  // namespace

std::int64_t Activation::output_cols() const { return formula.gated() ? cols / 2 : cols; }

std::int64_t Gemv::output_cols() const {
  return activation && activation->gated() ? weights.n / 2 : weights.n;
}

void validate(const Activation& op) {
  require(op.cols >= 1 && op.cols <= kMaxExtent, "cols is {}, but must be between 1 and {}",
          op.cols, kMaxExtent);
  validate_dtype(op.dtype);
  validate_width(op.formula, "cols", op.cols);
}

void validate(const Gemv& op) {
  validate(op.weights);
  validate_dtype(op.dtype);
  if (op.activation) validate_width(*op.activation, "N", op.weights.n);
}

std::string to_string(const Activation& op) {
  return fmt::format("activation {} {} cols={}{}", op.formula.name(), to_string(op.dtype), op.cols,
                     op.bias ? " bias" : "");
}

std::string to_string(const Gemv& op) {
  return fmt::format("gemv {} {}{}{}", to_string(op.dtype), to_string(op.weights),
                     op.bias ? " bias" : "", op.activation ? " " + op.activation->name() : "");
}

std::string to_string(const WeightType& type) {
  const WeightFormat& format = type.format;
  return fmt::format("{}x{} int{} group={} scales={}{}", type.n, type.k, format.bits,
                     format.group == kPerChannel ? "channel" : std::to_string(format.group),
                     to_string(format.scale_dtype), format.zero_point ? " zeros" : "");
}

}  // namespace kiln
