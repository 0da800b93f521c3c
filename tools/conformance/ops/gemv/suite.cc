#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "tools/conformance/encoding.h"
#include "tools/conformance/ops/gemv/builders.h"
#include "tools/conformance/ops/gemv/reference.h"
#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {
namespace {

std::string spell_gemv(const Gemv& op, const Case& test) {
  return fmt::format("gemv/{}/{}/m{}_n{}_k{}", spell_format(op.weights.format), to_string(op.dtype),
                     test.rows, op.weights.n, op.weights.k) +
         flag(op.weights.experts > 1, "stack") + flag(op.x_residual, "add") +
         flag(op.rms_norm, "norm") + flag(op.x_scale, "xscale") + flag(op.bias, "bias") +
         (op.activation ? "_" + label_of(*op.activation) : "") + flag(op.residual, "residual") +
         flag(op.int8_activations, "int8x") + flag(op.gather_once, "once") +
         (op.output_dtype ? fmt::format("_to_{}", to_string(*op.output_dtype)) : "") +
         flag(test.numbers.contains("alpha"), "alpha") +
         flag(!test.parameters.empty(), "parameters");
}

/// A copy of `rows` rows, in each of which the second half repeats the first.
template <typename T>
std::vector<T> with_equal_halves(std::span<const T> array, std::int64_t rows) {
  std::vector<T> result(array.begin(), array.end());
  const std::int64_t length = std::ssize(array) / rows;
  for (auto row = result.begin(); row != result.end(); row += length) {
    std::copy_n(row, length / 2, row + length / 2);
  }
  return result;
}

/// Each half of K sums to several times the largest f16, and the second nearly undoes the first.
/// That takes an even number of whole groups.
Inputs cancelling_inputs(const Gemv& op, std::int64_t rows, Random& random) {
  const WeightType& type = op.weights;
  Matrix x = random.matrix(rows, type.k, op.dtype, /*deviation=*/16384);
  const std::int64_t half = type.k / 2;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t k = 0; k < half; ++k) {
      x(row, half + k) = round_to(x(row, k) * -63 / 64, op.dtype);
    }
  }
  const Weights weights = random.weights(type, /*gain=*/16);
  return {.tensors = {{"x", std::move(x)}},
          .weights = {{"weights", Weights(type, with_equal_halves(weights.codes(), type.n),
                                          with_equal_halves(weights.scales(), type.n),
                                          with_equal_halves(weights.zeros(), type.n))}}};
}

/// In even channels every code is the one that its offset undoes, which leaves the offset's
/// rounding error as the weight. In odd channels, some codes are one more.
Weights cancelling_weights(const WeightType& type, Random& random) {
  const WeightFormat& format = type.format;
  const Weights drawn = random.weights(type);
  const int code = format.bits == 4 ? 12 : 202;
  const int code_byte = format.bits == 4 ? code * 0x11 : code;
  std::vector<std::uint8_t> codes(drawn.codes().begin(), drawn.codes().end());
  for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
    const bool odd_channel = i / type.row_bytes() % 2 == 1;
    codes[i] = static_cast<std::uint8_t>(code_byte + (odd_channel ? codes[i] % 2 : 0));
  }
  std::vector<double> offsets = decode_all(drawn.scales(), format.scale_dtype);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    offsets[i] *= (format.zero_point ? drawn.zeros()[i] : 1 << (format.bits - 1)) - code;
  }
  const auto copy = [](auto array) { return std::vector(array.begin(), array.end()); };
  return {type,
          std::move(codes),
          copy(drawn.scales()),
          copy(drawn.zeros()),
          encode_all(offsets, format.offset_dtype.value()),
          copy(drawn.order())};
}

/// Makes each 32 elements integers up to 127, which every 16 reach, times a power of two.
void make_bytes(Matrix& x) {
  for (std::int64_t row = 0; row < x.rows; ++row) {
    for (std::int64_t k = 0; k < x.cols; ++k) {
      const double integer = k % 16 == 0 ? std::copysign(127, x(row, k))
                                         : std::clamp(std::round(50 * x(row, k)), -127.0, 127.0);
      x(row, k) = std::ldexp(integer, static_cast<int>((row + k / 32) % 3) - 7);
    }
  }
}

struct Deviations {
  double x = 1;
  double x_scale = 1;
};

Deviations deviations_for(Values values) {
  if (values == Values::Huge) return {6e4, 1e3};
  if (values == Values::Tiny) return {1e-5, 1e-2};
  return {};
}

Inputs gemv_inputs(const Gemv& op, const Case& test, Random& random) {
  const std::int64_t k = op.weights.k;
  const Deviations deviations = deviations_for(test.values);
  Inputs inputs =
      test.values == Values::Extreme
          ? cancelling_inputs(op, test.rows, random)
          : Inputs{.tensors = {{"x", random.matrix(test.rows, k, op.dtype, deviations.x)}},
                   .weights = {{"weights", weights_for(op.weights, test.values, random)}}};
  if (test.values == Values::Bytes) make_bytes(inputs.tensors["x"]);
  if (op.bias) inputs.tensors["bias"] = random.matrix(1, op.weights.n, op.dtype);
  if (op.x_scale) inputs.tensors["x_scale"] = random.matrix(1, k, op.dtype, deviations.x_scale);
  if (op.x_residual) inputs.tensors["x_residual"] = random.matrix(test.rows, k, op.dtype);
  if (op.residual)
    inputs.tensors["residual"] = random.matrix(test.rows, op.output_cols(), op.y_dtype());
  return inputs;
}

}  // namespace

std::string spell_format(const WeightFormat& format) {
  std::string name = fmt::format("int{}_", format.bits);
  if (format.encoding == Encoding::F8E4M3) name = "fp8_";
  if (format.encoding == Encoding::Table) name = fmt::format("table{:g}_", format.table.back());
  if (format.encoding == Encoding::Table && format.bits < 4)
    name = fmt::format("table_of_{}_", 1 << format.bits);
  if (format.encoding == Encoding::F4E2M1) name = "fp4_";
  if (format.bits > 8)
    return format.encoding == Encoding::BF16 ? "bf16" : fmt::format("f{}", format.bits);
  name += format.group == kPerChannel ? "channel" : fmt::format("g{}", format.group);
  name += flag(format.zero_point, "zp");
  if (format.scale_dtype != DType::F16)
    name += fmt::format("_{}scales", to_string(format.scale_dtype));
  if (format.offset_dtype) name += fmt::format("_{}offsets", to_string(*format.offset_dtype));
  if (format.zero) name += fmt::format("_zero{}", *format.zero);
  if (format.super_group != 0) name += fmt::format("_super{}", format.super_group);
  if (format.scale_channels != 1) name += fmt::format("_shared{}", format.scale_channels);
  return name + flag(format.factor_channels.has_value(), "factor") +
         flag(format.ordered, "ordered");
}

Weights weights_for(const WeightType& type, Values values, Random& random) {
  if (values == Values::CancellingOffsets) return cancelling_weights(type, random);
  if (values == Values::HugeWeights) return random.weights(type, /*gain=*/4e6);
  if (values == Values::TinyWeights) return random.weights(type, /*gain=*/1e-9);
  return random.weights(type);
}

Suite<Gemv> suite_of(const Gemv& /*op*/) {
  const auto add_cases = [](CaseList& list) {
    add_gemvs(list);
    add_fused_gemvs(list);
  };
  return {add_cases, spell_gemv, gemv_inputs, gemv_reference};
}

Suite<Gemm> suite_of(const Gemm& /*op*/) {
  return {
      add_gemms,
      [](const Gemm& op, const Case& test) { return spell_gemv(op, test).replace(0, 4, "gemm"); },
      [](const Gemm& op, const Case& test, Random& random) {
        return gemv_inputs(op, test, random);
      },
      [](const Gemm& op, const Inputs& inputs, Path path) {
        return gemv_reference(op, inputs, {path.family, path.has_tiles, /*is_gemm=*/true});
      }};
}

}  // namespace kiln::conformance
