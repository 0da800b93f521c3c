#include "lib/ir/math.h"
#include "lib/ops/gemv/epilogue.h"

namespace kiln::ops {
namespace {

using namespace ir;

// By the threads of one warp, so the sum does not depend on the row's place in the batch.
Value sum_of_squares(const GemvBlock& block, const Prologue& prologue, Value row) {
  constexpr int kLoadsInFlight = 4;
  Builder& b = block.b;
  const std::int64_t length = block.op.weights.k;
  const int warp = block.shape.warp;
  const bool on_cpu = block.shape.family == Family::CpuVector;
  const int count =
      on_cpu ? block.shape.layout.tile_channels : kVectorBytes / Type(block.x.element).bytes();
  const int stride = warp * count;

  const Var sum = block.accumulators("squares", 1, {Scalar::F32, count})[0];
  const auto add = [&](std::int64_t begin, std::int64_t end, int loads, XAccess access) {
    if (begin == end) return;
    b.loop(begin, end, {.step = loads * stride}, [&](Value first) {
      for (int i = 0; i < loads; ++i) {
        const Value k = first + b.thread_index() % warp * count + i * stride;
        const Value x = convert(prologue.load_sum(row, k, count, access), Scalar::F32);
        sum.set(fma(x, x, sum.get()));
      }
    });
  };
  const bool ragged = length % stride != 0;
  const auto by_vector = [&] {
    const std::int64_t bulk = length - length % (kLoadsInFlight * stride);
    add(0, bulk, kLoadsInFlight, {.aligned = true});
    add(bulk, length, 1, {.aligned = true, .clipped = ragged});
  };
  if (on_cpu) {
    by_vector();
  } else {
    b.when(prologue.is_aligned(), by_vector, [&] { add(0, length, 1, {.clipped = ragged}); });
  }
  return reduce_threads(reduce_lanes(sum.get(), std::plus{}), warp, std::plus{});
}

}  // namespace

RowSquares::RowSquares(const GemvBlock& block, int parts) : block_(block), parts_(parts) {
  if (block.op.rms_norm) squares_ = block.common_array("squares", parts * block.shape.rows);
}

RowSquares::RowSquares(const GemvBlock& block, const Prologue& prologue) : RowSquares(block, 1) {
  if (!squares_) return;
  Builder& b = block.b;
  const int warp = block.shape.warp;
  const Loop by_warps{.step = block.shape.threads() / warp};
  b.loop(b.thread_index() / warp, block.rows.count(), by_warps, [&](Value row) {
    const Value squares = sum_of_squares(block, prologue, block.rows.at(row));
    b.when(equal(b.thread_index() % warp, 0), [&] { put(0, row, squares); });
  });
}

void RowSquares::put(const Operand& split, Value row, Value squares) const {
  squares_->store(block_.b.constant(Scalar::I32, split) * block_.shape.rows + row, squares);
}

Value RowSquares::factor(Value row) const {
  if (!squares_) return block_.rows.alpha(row);
  Value sum = squares_->load(row);
  for (int part = 1; part < parts_; ++part)
    sum = sum + squares_->load(row + part * block_.shape.rows);
  return block_.rows.alpha(row) *
         reciprocal_sqrt(fma(sum, 1 / static_cast<double>(block_.op.weights.k),
                             block_.parameters.scalar("epsilon")));
}

}  // namespace kiln::ops
