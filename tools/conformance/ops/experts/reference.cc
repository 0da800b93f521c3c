#include "tools/conformance/ops/experts/reference.h"

#include <algorithm>
#include <cmath>

#include "tools/conformance/ops/gemv/reference.h"

namespace kiln::conformance {
namespace {

using BoundedRow = std::vector<Bounded>;

std::optional<std::int64_t> expert_of(const Inputs& inputs, std::int64_t token, std::int64_t slot,
                                      std::int64_t experts) {
  auto id = static_cast<std::int64_t>(inputs["ids"](token, slot));
  if (inputs.tensors.contains("expert_map")) {
    const Matrix& map = inputs["expert_map"];
    if (id < 0 || id >= map.cols) return std::nullopt;
    id = static_cast<std::int64_t>(map(0, id));
  }
  return id >= 0 && id < experts ? std::optional(id) : std::nullopt;
}

// One matrix of the stack `name`, whose bias is `bias`, times the one row of `x`.
Expected multiply(const Gemv& op, const Inputs& inputs, std::string_view name,
                  std::string_view bias, std::int64_t expert, const Matrix& x, double alpha,
                  Path path) {
  Inputs own{{{"x", x}}, {{"weights", inputs.weights.at(name)}}, inputs.numbers, inputs.parameters};
  own.numbers["expert"] = static_cast<float>(expert);
  own.numbers["alpha"] = static_cast<float>(alpha);
  if (op.bias) own.tensors["bias"] = inputs[bias].slice(expert, 1);
  if (op.x_scale) own.tensors["x_scale"] = inputs["x_scale"];
  return gemv_reference(op, own, path).at("y");
}

void append_row(BoundedRow& row, const Expected& sums) {
  for (std::int64_t col = 0; col < sums.values.cols; ++col) row.push_back(sums.at(0, col));
}

BoundedRow with_pairing(const BoundedRow& row, Pairing from, Pairing to) {
  const std::size_t width = row.size() / 2;
  const auto place = [&](Pairing pairing, std::size_t j, std::size_t is_up) {
    if (pairing == Pairing::Interleaved) return 2 * j + is_up;
    return j + width * (pairing == Pairing::GateFirst ? is_up : 1 - is_up);
  };
  BoundedRow result = row;
  for (std::size_t i = 0; i < row.size(); ++i)
    result[place(to, i / 2, i % 2)] = row[place(from, i / 2, i % 2)];
  return result;
}

BoundedRow hidden_of(const Experts& op, const Inputs& inputs, std::int64_t token,
                     std::int64_t expert, double alpha, Path path) {
  Gemv up{.weights = op.up,
          .dtype = op.dtype,
          .bias = op.up_bias,
          .x_scale = op.x_scale,
          .rms_norm = op.rms_norm,
          .int8_activations = op.int8_activations};
  const Matrix x = inputs["x"].slice(token, 1);
  BoundedRow sums;
  if (op.gate) {
    Gemv gate = up;
    gate.weights = *op.gate;
    append_row(sums, multiply(gate, inputs, "gate", "gate_bias", expert, x, alpha, path));
  }
  append_row(sums, multiply(up, inputs, "up", "up_bias", expert, x, alpha, path));
  const Pairing wanted = op.activation.pairing();
  if (op.activation.gated())
    sums = with_pairing(sums, op.gate ? Pairing::GateFirst : op.pairing.value_or(wanted), wanted);
  BoundedRow hidden = activate(op.activation, sums, inputs.parameters);
  for (Bounded& h : hidden) h = rounded(h, op.dtype);
  return hidden;
}

BoundedRow result_of(const Experts& op, const Inputs& inputs, std::int64_t expert,
                     const BoundedRow& hidden, Path path) {
  Matrix h = Matrix::zeros(1, op.down.k);
  double peak = 0;
  for (std::int64_t k = 0; k < h.cols; ++k) {
    h(0, k) = hidden[k].value;
    peak = std::max(peak, std::abs(hidden[k].value) + hidden[k].slack);
  }
  const double half_step = rounds_to_bytes(op, path) ? peak / 254 : 0;
  const double of_weight = op.int8_activations && path.uses_tiles() ? 0x1p-8 : 0;
  BoundedRow result;
  append_row(result, multiply({op.down, op.dtype, op.down_bias}, inputs, "down", "down_bias",
                              expert, h, 1, path));
  for (std::int64_t n = 0; n < op.down.n; ++n) {
    const Channel channel = decode_channel(inputs.weights.at("down"), n, expert);
    for (std::int64_t k = 0; k < h.cols; ++k)
      result[n].slack += (hidden[k].slack + half_step + of_weight * std::abs(h(0, k))) *
                         std::abs(channel.values[k]);
  }
  return result;
}

}  // namespace

Expectations experts_reference(const Experts& op, const Inputs& inputs, Path path) {
  path.is_gemm = op.gemm;
  Expected y = Expected::zeros(inputs.rows(), op.down.n);
  y.operand_dtype = op.dtype;
  if (rounds_to_bytes(op, path)) {
    y.operand_dtype = DType::I8;
    y.rounded_products = 2;
  }
  for (std::int64_t token = 0; token < inputs.rows(); ++token) {
    for (std::int64_t slot = 0; slot < op.top_k; ++slot) {
      const std::optional<std::int64_t> expert = expert_of(inputs, token, slot, op.up.experts);
      if (!expert) continue;
      const double weight = inputs["routing"](token, slot);
      const BoundedRow hidden =
          hidden_of(op, inputs, token, *expert, op.routing_on_input ? weight : 1, path);
      const BoundedRow result = result_of(op, inputs, *expert, hidden, path);
      for (std::int64_t n = 0; n < op.down.n; ++n)
        y.set(token, n, y.at(token, n) + result[n] * (op.routing_on_input ? 1 : weight));
    }
    for (std::int64_t n = 0; op.residual && n < op.down.n; ++n)
      y.set(token, n, y.at(token, n) + inputs["residual"](token, n));
  }
  return {{"y", y}};
}

Expectations expert_gemv_reference(const ExpertGemv& op, const Inputs& inputs, Path path) {
  const Gemv gemv{.weights = op.weights,
                  .dtype = op.dtype,
                  .bias = op.bias,
                  .activation = op.activation,
                  .int8_activations = op.int8_activations};
  const std::int64_t width = gemv.output_cols();
  const std::int64_t xs_per_token = op.x_per_slot ? op.top_k : 1;
  const Matrix xs{inputs.rows() * xs_per_token, op.weights.k, inputs["x"].values};
  Expected y = Expected::zeros(inputs.rows(), op.top_k * width);
  for (std::int64_t token = 0; token < inputs.rows(); ++token) {
    for (std::int64_t slot = 0; slot < op.top_k; ++slot) {
      const std::optional<std::int64_t> expert = expert_of(inputs, token, slot, op.weights.experts);
      if (!expert) continue;
      const Matrix x = xs.slice(token * xs_per_token + slot % xs_per_token, 1);
      const Expected own = multiply(gemv, inputs, "weights", "bias", *expert, x, 1, path);
      y.operand_dtype = own.operand_dtype;
      for (std::int64_t col = 0; col < width; ++col)
        y.set(token, slot * width + col, own.at(0, col));
    }
  }
  return {{"y", y}};
}

}  // namespace kiln::conformance
