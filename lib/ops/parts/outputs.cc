#include "lib/ops/parts/outputs.h"

#include "lib/formula/evaluate.h"

namespace kiln::ops {

using namespace ir;

int channels_per_output(const Gemv& op) { return op.activation ? input_count(*op.activation) : 1; }

Outputs::Outputs(const Product& product, Value first_column, int lanes, bool whole)
    : product_(product), first_(first_column), lanes_(lanes), whole_(whole) {
  const int inputs = channels_per_output(product.op);
  for (int input = 0; input < inputs; ++input) {
    const auto factor = [&](Value column) {
      return product.weights.factors().load(column * inputs + side(input));
    };
    const auto bias = [&](Value column) {
      const Value channel = product.layout.source_channel(column * inputs + side(input));
      return convert(product.rows.bias(channel), Scalar::F32);
    };
    if (product.op.weights.format.factor_channels) factors_.push_back(each_column(factor));
    if (product.op.bias) biases_.push_back(each_column(bias));
  }
}

Value Outputs::compute(Value place, const Sums& sums, Value factor) const {
  const Gemv& op = product_.op;
  const Parameters& parameters = product_.parameters;
  std::vector<Value> values(channels_per_output(op));
  for (int i = 0; i < std::ssize(values); ++i) {
    values[i] = sums(side(i)) * factor;
    if (!factors_.empty()) values[i] = values[i] * factors_[i];
    if (!biases_.empty()) values[i] = values[i] + biases_[i];
  }
  Value result = op.activation
                     ? evaluate(*op.activation, values, parameters.of_formula(), {product_.family})
                     : values[0];
  if (const std::optional<Value> residual = residual_ ? residual_ : load_residual(place))
    result = result + convert(*residual, Scalar::F32);
  return convert(result, parameters.array("y").element);
}

void Outputs::store(Value place, Value result) const {
  const Array y = product_.parameters.array("y");
  const Value start = product_.rows.start_in("y", product_.rows.at(place)) + first_;
  if (whole_) return y.store(start, result);
  for (int i = 0; i < lanes_; ++i)
    product_.b.when(first_ + i < product_.op.output_cols(), [&] { y.store(start + i, result[i]); });
}

std::optional<Value> Outputs::load_residual(Value place) const {
  if (!product_.op.residual) return std::nullopt;
  const Array residual = product_.parameters.array("residual");
  const Value start = product_.rows.start_in("residual", product_.rows.at(place));
  return whole_ ? residual.load(start + first_, lanes_)
                : each_column([&](Value column) { return residual.load(start + column); });
}

Value Outputs::each_column(const std::function<Value(Value)>& load) const {
  std::vector<Value> values(lanes_);
  for (int i = 0; i < lanes_; ++i)
    values[i] = load(whole_ ? first_ + i : min(first_ + i, product_.op.output_cols() - 1));
  return concat(values);
}

int Outputs::side(int input) const {
  return product_.op.activation ? side_of(*product_.op.activation, input) : 0;
}

}  // namespace kiln::ops
