#include "lib/ops/parts/product.h"

namespace kiln::ops {

using namespace ir;

AdjacentRows::AdjacentRows(const Parameters& parameters, int per_block, Value index)
    : parameters_(parameters), first_(index * per_block), count_(min(rows_ - first_, per_block)) {}

Value AdjacentRows::at_or_last(const Operand& place) const { return min(at(place), rows_ - 1); }

Value AdjacentRows::start_in(const std::string& tensor, Value row) const {
  return row * parameters_.scalar(tensor + "_stride");
}

Value AdjacentRows::are_aligned(const std::string& tensor, int bytes) const {
  const Array array = parameters_.array(tensor);
  return array.is_aligned(0, bytes) &
         (array.is_aligned(parameters_.scalar(tensor + "_stride"), bytes) | equal(rows_, 1));
}

Value AdjacentRows::alpha(Value /*place*/) const { return parameters_.scalar("alpha"); }

Value AdjacentRows::bias(Value channel) const { return parameters_.array("bias").load(channel); }

void AdjacentRows::await() const {
  rows_.builder->await_dependencies();
  rows_.builder->start_dependents();
}

}  // namespace kiln::ops
