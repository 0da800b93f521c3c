#include "lib/ops/activation.h"

#include "lib/ir/builder.h"
#include "lib/ops/formula.h"

namespace kiln::ops {

using namespace ir;

Kernel activation_kernel(const Activation& op, const ActivationSchedule& schedule) {
  Builder b(kActivationEntry, schedule.threads());
  const Scalar dtype = scalar_of(op.dtype);
  const Array x = b.input("x", dtype);
  const Array bias = b.input("bias", dtype);
  const Array y = b.output("y", dtype);
  const Value x_stride = b.scalar("x_stride", Scalar::I64);
  const Value y_stride = b.scalar("y_stride", Scalar::I64);
  const Value rows = b.scalar("rows", Scalar::I32);

  const std::int64_t width = op.output_cols();
  const int threads = schedule.threads_per_row;
  const Value thread = b.thread_index() % threads;
  const Value row = b.block_index(Axis::Y) * schedule.rows + b.thread_index() / threads;
  const Value x_row = row * x_stride;
  const Value y_row = row * y_stride;
  const Value begin = b.block_index(Axis::X) * schedule.cols;
  const Value end = min(begin + schedule.cols, width);

  const auto compute_columns = [&](Value from, Value to, int lanes) {
    b.loop(from + thread * lanes, to, {.step = threads * lanes}, [&](Value col) {
      std::vector<Value> inputs;
      for (int half = 0; half < input_count(op.formula); ++half) {
        const Value at = col + half * width;
        const Value value = convert(x.load(x_row + at, lanes), Scalar::F32);
        inputs.push_back(op.bias ? value + convert(bias.load(at, lanes), Scalar::F32) : value);
      }
      y.store(y_row + col, convert(evaluate(op.formula, inputs), dtype));
    });
  };

  b.when(row < rows, [&] {
    if (schedule.lanes == 1) return compute_columns(begin, end, 1);
    // Whole vectors, then single elements: the rest of a row, or all of it if a GPU finds it
    // misaligned.
    Value vectors_end = min(end, width - width % schedule.lanes);
    if (schedule.family != Family::CpuVector) {
      const int bytes = Type(dtype, schedule.lanes).bytes();
      Value aligned = x.is_aligned(x_row, bytes) & y.is_aligned(y_row, bytes);
      if (op.bias) aligned = aligned & bias.is_aligned(0, bytes);
      vectors_end = select(aligned, vectors_end, begin);
    }
    compute_columns(begin, vectors_end, schedule.lanes);
    compute_columns(vectors_end, end, 1);
  });
  return std::move(b).finish();
}

}  // namespace kiln::ops
