#include "tools/conformance/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "kiln/error.h"

#include "tools/conformance/encoding.h"

namespace kiln::conformance {
namespace {

double silu(double v) { return v / (1 + std::exp(-v)); }
double gelu(double v) { return 0.5 * v * std::erfc(-v / std::numbers::sqrt2); }
double relu(double v) { return v > 0 ? v : 0; }

struct Definition {
  std::string_view name;
  double (*function)(double);
  double steepest_slope;
  bool gated;
};

constexpr std::array<Definition, 4> kDefinitions = {{
    {"swiglu", silu, 1.10, true},
    {"geglu", gelu, 1.13, true},
    {"gelu", gelu, 1.13, false},
    {"relu", relu, 1.00, false},
}};

const Definition& definition_of(const Formula& formula) {
  for (const Definition& definition : kDefinitions) {
    if (definition.name == formula.name()) return definition;
  }
  throw Error(ErrorCode::Unsupported,
              fmt::format("the reference does not define the formula '{}'", formula.name()));
}

Expected activate(const Formula& formula, const Expected& input) {
  const Definition& definition = definition_of(formula);
  const std::int64_t rows = input.values.rows;
  const std::int64_t cols = definition.gated ? input.values.cols / 2 : input.values.cols;
  Expected output{Matrix::zeros(rows, cols), Matrix::zeros(rows, cols)};
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t col = 0; col < cols; ++col) {
      const double gate = input.values(row, col);
      const double up = definition.gated ? input.values(row, cols + col) : 1;
      const double activated = definition.function(gate);
      const double y = activated * up;

      const double activated_slack = definition.steepest_slope * input.slack(row, col);
      const double up_slack = definition.gated ? input.slack(row, cols + col) : 0;
      const double inherited =
          activated_slack * (std::abs(up) + up_slack) + std::abs(activated) * up_slack;
      const double own = 0x1p-20 * std::abs(y) + 0x1p-22 * std::abs(gate * up);

      output.values(row, col) = y;
      // An infinite operand would otherwise excuse any result.
      output.slack(row, col) = std::isfinite(inherited + own) ? inherited + own : 0;
    }
  }
  return output;
}

/// The weights of output channel `n`, decoded from the documented layout.
std::vector<double> decode_channel(const Weights& weights, std::int64_t n) {
  const WeightType& type = weights.type();
  const WeightFormat& format = type.format;
  const std::int64_t group = format.group == kPerChannel ? type.k : format.group;
  const std::int64_t groups = (type.k + group - 1) / group;
  const std::size_t scale_bytes = groups * size_of(format.scale_dtype);
  const std::vector<double> scales =
      decode_all(weights.scales().subspan(n * scale_bytes, scale_bytes), format.scale_dtype);
  const auto codes = weights.codes().subspan(n * ((type.k * format.bits + 7) / 8));

  std::vector<double> channel(type.k);
  for (std::int64_t g = 0; g < groups; ++g) {
    const int zero = format.zero_point ? weights.zeros()[n * groups + g] : 1 << (format.bits - 1);
    for (std::int64_t k = g * group; k < std::min((g + 1) * group, type.k); ++k) {
      const int code = format.bits == 8 ? codes[k] : (codes[k / 2] >> (k % 2 * 4)) & 0xF;
      channel[k] = scales[g] * (code - zero);
    }
  }
  return channel;
}

double summation_slack(std::int64_t k, Family family) {
  // Matrix units may truncate where others round to nearest.
  const double unit = family == Family::TensorCore ? 0x1p-23 : 0x1p-24;
  return (192 + static_cast<double>(k) / 16) * unit;
}

}  // namespace

Expected reference(const Activation& op, const Matrix& x, std::span<const double> bias) {
  Expected biased{x, Matrix::zeros(x.rows, x.cols)};
  if (op.bias) {
    for (std::int64_t row = 0; row < x.rows; ++row) {
      for (std::int64_t col = 0; col < x.cols; ++col) biased.values(row, col) += bias[col];
    }
  }
  return activate(op.formula, biased);
}

Expected reference(const Gemv& op, const Weights& weights, const Matrix& x,
                   std::span<const double> bias, Family family) {
  const WeightType& type = weights.type();
  const double relative_slack = summation_slack(type.k, family);
  Expected sums{Matrix::zeros(x.rows, type.n), Matrix::zeros(x.rows, type.n)};
  for (std::int64_t n = 0; n < type.n; ++n) {
    const std::vector<double> channel = decode_channel(weights, n);
    for (std::int64_t row = 0; row < x.rows; ++row) {
      double sum = op.bias ? bias[n] : 0;
      double magnitude = std::abs(sum);
      for (std::int64_t k = 0; k < type.k; ++k) {
        const double product = x(row, k) * channel[k];
        sum += product;
        magnitude += std::abs(product);
      }
      sums.values(row, n) = sum;
      sums.slack(row, n) = relative_slack * magnitude;
    }
  }
  if (op.activation) return activate(*op.activation, sums);
  return sums;
}

}  // namespace kiln::conformance
