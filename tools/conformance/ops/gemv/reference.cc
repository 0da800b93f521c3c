#include "tools/conformance/ops/gemv/reference.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/conformance/encoding.h"
#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {
namespace {

/// How many of a product's two factors may be rounded to the dtype.
int rounded_factors(const Gemv& op, Path path) {
  if (path.family != Family::TensorCore && !(path.uses_tiles() && op.dtype == DType::BF16))
    return 0;
  const auto is_inexact = [&](double entry) { return round_to(entry, op.dtype) != entry; };
  const WeightFormat& format = op.weights.format;
  const int largest_scale = format.scale_dtype == DType::U8 ? 15 : 127;
  const bool inexact_product = format.super_group != 0 && format.encoding == Encoding::Linear &&
                               is_inexact(((1 << format.bits) - 1) * largest_scale);
  const bool rounds_weight = (path.is_gemm && format.bits <= 8) || inexact_product ||
                             std::ranges::any_of(format.table, is_inexact);
  return (op.x_scale ? 1 : 0) + (rounds_weight ? 1 : 0);
}

DType operand_dtype(const Gemv& op, Path path) {
  if (rounds_to_bytes(op, path)) return DType::I8;
  return rounded_factors(op, path) > 0 ? op.dtype : DType::F32;
}

/// How far each element is from the nearest multiple of its stretch's largest over 127.
Matrix distances_to_bytes(const Inputs& inputs, const Matrix& a) {
  const Weights& weights = inputs.weights.at("weights");
  const WeightFormat& format = weights.type().format;
  const std::int64_t length = format.group % 32 == 0 ? 32 : 16;
  const auto column = [&](std::int64_t j) {
    return format.ordered ? weights.order()[inputs.expert() * a.cols + j] : j;
  };
  Matrix distances = Matrix::zeros(a.rows, a.cols);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t first = 0; first < a.cols; first += length) {
      const std::int64_t end = std::min(first + length, a.cols);
      double unit = 0;
      for (auto j = first; j < end; ++j) unit = std::max(unit, std::abs(a(row, column(j))) / 127);
      for (auto j = first; j < end && unit > 0; ++j) {
        distances(row, column(j)) = std::abs(std::remainder(a(row, column(j)), unit));
      }
    }
  }
  return distances;
}

double relative_slack(const Gemv& op, Path path) {
  const auto k = static_cast<double>(op.weights.k);
  double c = (192 + k / 16) * 0x1p-24;
  // Matrix units may truncate where others round to nearest.
  if (path.family == Family::TensorCore) c *= 2;
  // A weight may be summed as two parts, whose magnitudes add up to three times its own.
  if (op.weights.format.offset_dtype) c *= 3;
  if (op.rms_norm) c += (16 + k / 8) * 0x1p-24;
  return c + rounded_factors(op, path) * ulp(1, op.dtype) / 2;
}

Matrix residual_stream(const Gemv& op, const Inputs& inputs) {
  Matrix h = inputs["x"];
  if (!op.x_residual) return h;
  for (std::size_t i = 0; i < h.values.size(); ++i) {
    const double sum = round_to(h.values[i] + inputs["x_residual"].values[i], DType::F32);
    h.values[i] = round_to(sum, op.dtype);
  }
  return h;
}

Matrix operand(const Gemv& op, const Inputs& inputs, Matrix h) {
  for (std::int64_t row = 0; row < h.rows; ++row) {
    double squares = 0;
    for (std::int64_t k = 0; k < h.cols; ++k) squares += h(row, k) * h(row, k);
    const double rms =
        std::sqrt(squares / static_cast<double>(h.cols) + inputs.number("epsilon", 1e-6F));
    for (std::int64_t k = 0; k < h.cols; ++k) {
      if (op.rms_norm) h(row, k) /= rms;
      if (op.x_scale) h(row, k) *= inputs["x_scale"](0, k);
    }
  }
  return h;
}

/// The rows of `alpha * a * transpose(w) + bias`.
std::vector<std::vector<Bounded>> project(const Gemv& op, const Inputs& inputs, const Matrix& a,
                                          Path path) {
  const double c = relative_slack(op, path);
  const Matrix distances =
      rounds_to_bytes(op, path) ? distances_to_bytes(inputs, a) : Matrix::zeros(a.rows, a.cols);
  const double alpha = inputs.number("alpha", 1);
  std::vector<std::vector<Bounded>> rows(a.rows);
  for (std::int64_t n = 0; n < op.weights.n; ++n) {
    const auto [channel, sizes] = decode_channel(inputs.weights.at("weights"), n, inputs.expert());
    const double bias = op.bias ? inputs["bias"](0, n) : 0;
    for (std::int64_t row = 0; row < a.rows; ++row) {
      double sum = 0;
      double magnitude = 0;
      double rounding = 0;
      for (std::int64_t k = 0; k < a.cols; ++k) {
        const double product = a(row, k) * channel[k];
        sum += product;
        magnitude += std::abs(a(row, k)) * sizes[k];
        rounding += distances(row, k) * std::abs(channel[k]);
      }
      if (rounds_to_bytes(op, path) && path.uses_tiles())
        rounding = std::max(rounding, ulp(1, DType::BF16) * magnitude);
      rows[row].emplace_back(
          alpha * sum + bias,
          c * (std::abs(alpha) * magnitude + std::abs(bias)) + std::abs(alpha) * rounding);
    }
  }
  return rows;
}

Bounded add_residual(Bounded v, double residual) {
  return {v.value + residual, v.slack + 0x1p-24 * (std::abs(v.value) + std::abs(residual))};
}

}  // namespace

Expectations gemv_reference(const Gemv& op, const Inputs& inputs, Path path) {
  const Matrix h = residual_stream(op, inputs);
  const auto sums = project(op, inputs, operand(op, inputs, h), path);

  Expected y = Expected::zeros(h.rows, op.output_cols());
  y.operand_dtype = operand_dtype(op, path);
  for (std::int64_t row = 0; row < h.rows; ++row) {
    const std::vector<Bounded> activated =
        op.activation ? activate(*op.activation, sums[row], inputs.parameters) : sums[row];
    for (std::int64_t col = 0; col < y.values.cols; ++col) {
      const Bounded v = activated.at(col);
      y.set(row, col, op.residual ? add_residual(v, inputs["residual"](row, col)) : v);
    }
  }
  if (!op.x_residual) return {{"y", y}};
  return {{"y", y}, {"x_sum", {h, Matrix::zeros(h.rows, h.cols), /*ulps=*/0}}};
}

}  // namespace kiln::conformance
