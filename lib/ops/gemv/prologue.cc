#include "lib/ops/gemv/prologue.h"

#include <algorithm>

#include "lib/support/math.h"

namespace kiln::ops {

using namespace ir;

Prologue::Prologue(const GemvBlock& block) : XReader(block), block_(block) {
  block.rows.await();
  if (block.op.x_residual) write_x_sum();
}

// Each block writes a few columns of its rows.
void Prologue::write_x_sum() const {
  Builder& b = block_.b;
  const std::int64_t length = block_.op.weights.k;
  const std::int64_t share = ceil_div(length, block_.shape.blocks());
  const int rows = block_.shape.rows;
  const Value first = block_.index * share;
  const int threads = block_.shape.threads();
  const int per_row = std::max(threads / rows, 1);
  b.loop(b.thread_index() / per_row, block_.rows.count(), {.step = threads / per_row},
         [&](Value row) {
           const Value index = block_.rows.at(row);
           b.loop(first + b.thread_index() % per_row, min(first + share, length), {.step = per_row},
                  [&](Value k) {
                    block_.parameters.array("x_sum").store(block_.rows.start_in("x_sum", index) + k,
                                                           load_sum(index, k, 1, {}));
                  });
         });
}

}  // namespace kiln::ops
