#include <numbers>

#include "lib/ops/attention/attention.h"
#include "lib/ops/definition.h"

namespace kiln::ops::attention {

using namespace ir;

StageSignature Shape::attending() const {
  return {signature_of(op).only({"rows", "position", "sequence", "page_table", "keys", "values",
                                 "scale", "cap", "key_scale"}),
          {queries()},
          {partials(), statistics()},
          {"position", "sequence", "page_table"}};
}

Token::Token(const Shape& shape, const Parameters& parameters, Value row) {
  const Attention& op = shape.op;
  const auto read = [&](const std::string& name) {
    return parameters.array(name).load(row * parameters.scalar(name + "_stride"));
  };
  const Value zero = row.builder->constant(Scalar::I32, 0);
  position = read("position");
  sequence = op.sequences > 1 ? read("sequence") : zero;
  is_valid =
      (position >= 0) & (position < op.context) & (sequence >= 0) & (sequence < op.sequences);
  position = select(is_valid, position, 0);
  sequence = select(is_valid, sequence, 0);
  oldest = op.window ? max(position - (*op.window - 1), 0) : zero;
}

void Cache::at(Value position, const std::function<void(Value start)>& body) const {
  const Attention& op = shape_.op;
  const auto within = [&](Value page, Value place) {
    const Value head = convert(page, Scalar::I64) * op.kv_heads + kv_head_;
    body((head * shape_.page_size() + place) * op.head_size);
  };
  if (!op.pages) return within(sequence_, position);
  const Value entry = convert(sequence_, Scalar::I64) * shape_.pages_of_sequence();
  const Value page = parameters_.array("page_table").load(entry + position / shape_.page_size());
  page.builder->when((page >= 0) & (page < *op.pages),
                     [&] { within(page, position % shape_.page_size()); });
}

Value score_of(const Attention& op, const Parameters& parameters, Value product) {
  const Value scale = parameters.scalar("scale") * parameters.scalar("key_scale");
  if (!op.soft_cap) return product * (scale * std::numbers::log2e);
  const Value cap = parameters.scalar("cap");
  return tanh(product * (scale / cap)) * (cap * std::numbers::log2e);
}

Value weight_of(Value x, bool on_gpu) { return on_gpu ? exp2(x) : exp(x * std::numbers::ln2); }

Value first_chunk(const Shape& shape, Value split, Value oldest) {
  const Value earliest = oldest / kChunk;
  return earliest + (split + shape.splits - earliest % shape.splits) % shape.splits;
}

}  // namespace kiln::ops::attention
