#include <cmath>

#include <fmt/core.h>

#include "tools/conformance/encoding.h"
#include "tools/conformance/suite.h"

namespace kiln::conformance {
namespace {

void add_norms(CaseList& list) {
  const auto whole = [](std::int64_t cols, DType dtype) { return Norm{cols, dtype, true, true}; };
  const Launch in_place{.rows = 5, .layout = Strided, .in_place = true};
  // Several rows in a block, and in a warp.
  add(list, Norm{.cols = 128, .x_scale = true}, {{0}, {1}, {3, Dense, Huge}, every_batch()});
  add(list, whole(1, F32), {{9}});
  add(list, whole(72, BF16), {{19, Misaligned}, in_place});
  // A row in registers: with the same for each thread, and with less for some.
  add(list, whole(4096, BF16), {{1}, invariant(3), in_place});
  add(list, whole(1000, F32), {invariant(9), {.rows = 2, .numbers = {{"epsilon", 0.5F}}}});
  add(list, Norm{.cols = 1031},
      {{3}, {.rows = 2, .values = Tiny, .numbers = {{"epsilon", 1e-20F}}}});
  // Too long for registers.
  add(list, whole(40008, F16), {invariant(2), in_place});
}

std::string spell_norm(const Norm& op, const Case& test) {
  return fmt::format("norm/{}/m{}_c{}", to_string(op.dtype), test.rows, op.cols) +
         flag(op.x_residual, "add") + flag(op.x_scale, "xscale");
}

Inputs norm_inputs(const Norm& op, const Case& test, Random& random) {
  const double deviation = test.values == Huge ? 6e4 : test.values == Tiny ? 1e-5 : 1;
  Inputs inputs{.tensors = {{"x", random.matrix(test.rows, op.cols, op.dtype, deviation)}}};
  if (op.x_residual) inputs.tensors["x_residual"] = random.matrix(test.rows, op.cols, op.dtype);
  if (op.x_scale) inputs.tensors["x_scale"] = random.matrix(1, op.cols, op.dtype);
  return inputs;
}

// Each addition of a square may round, and the root halves their error. x_sum is exact.
Expectations norm_reference(const Norm& op, const Inputs& inputs, Path /*path*/) {
  const auto cols = static_cast<double>(op.cols);
  Expected sum = Expected::zeros(inputs.rows(), op.cols, /*ulps=*/0);
  Expected y = Expected::zeros(inputs.rows(), op.cols);
  for (std::int64_t row = 0; row < inputs.rows(); ++row) {
    double squares = 0;
    for (std::int64_t col = 0; col < op.cols; ++col) {
      const double added = op.x_residual ? inputs["x_residual"](row, col) : 0;
      const double h = round_to(round_to(inputs["x"](row, col) + added, F32), op.dtype);
      sum.values(row, col) = h;
      squares += h * h;
    }
    const double rms = std::sqrt(squares / cols + inputs.number("epsilon", 1e-6F));
    for (std::int64_t col = 0; col < op.cols; ++col) {
      const double value =
          sum.values(row, col) / rms * (op.x_scale ? inputs["x_scale"](0, col) : 1);
      y.set(row, col, {value, (16 + cols / 2) * 0x1p-24 * std::abs(value)});
    }
  }
  if (!op.x_residual) return {{"y", y}};
  return {{"y", y}, {"x_sum", sum}};
}

}  // namespace

Suite<Norm> suite_of(const Norm& /*op*/) {
  return {add_norms, spell_norm, norm_inputs, norm_reference};
}

}  // namespace kiln::conformance
