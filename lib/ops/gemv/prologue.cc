#include "lib/ops/gemv/prologue.h"

#include <algorithm>

#include "lib/ops/reduce.h"
#include "lib/support/math.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kVectorBytes = 16;

Value zero_unless(Value condition, Value value) {
  const Value bits = value.type.is_vector() ? bitcast(value, storage_of(value.type)) : value;
  return bitcast(select(condition, bits, 0), value.type);
}

// Applies `operation` to each two lanes of the 16-bit floats `a` and `b`.
template <typename Operation>
Value in_pairs(Value a, Value b, const Operation& operation) {
  const auto pair = [](Value vector, int i) {
    return bitcast(bitcast(vector, storage_of(vector.type))[i], {vector.type.scalar, 2});
  };
  std::vector<Value> words(a.type.lanes / 2);
  for (int i = 0; i < std::ssize(words); ++i) {
    words[i] = bitcast(operation(pair(a, i), pair(b, i)), Scalar::U32);
  }
  return bitcast(concat(words), a.type);
}

// The least e, within `[0, 16]`, such that f16 values whose squares sum to `squares` are below 2^e.
Value exponent_bound(Value squares) {
  const Value biased = convert((bitcast(squares, Scalar::U32) >> 23) & 0xff, Scalar::I32);
  const Value exponent = min((biased - 125) >> 1, 16);
  return select(exponent < 0, 0, exponent);
}

}  // namespace

Prologue::Prologue(const GemvBlock& block)
    : block_(block),
      packed_(block.schedule.family == Family::TensorCore),
      needs_headroom_(packed_ && block.op.x_scale && block.op.dtype == DType::F16) {
  if (!block.op.rms_norm && !needs_headroom_) return;
  squares_ = block.common_array("squares", block.schedule.rows + 1);
  sum_squares();
  block.b.barrier();
  if (block.op.x_residual) write_x_sum();
}

Prologue::Row Prologue::row(const Operand& row) const {
  const Value live = min(row, block_.live_rows - 1);
  Row result{block_.first_row + live};
  if (needs_headroom_) result.headroom = convert(headroom(live), Scalar::F16);
  return result;
}

Value Prologue::is_aligned() const {
  const auto rows_are_aligned = [&](const Array& array, Value stride) {
    return array.is_aligned(0, kVectorBytes) &
           (array.is_aligned(stride, kVectorBytes) | equal(block_.rows, 1));
  };
  Value aligned = rows_are_aligned(block_.x, block_.x_stride);
  if (block_.op.x_residual) {
    aligned = aligned & rows_are_aligned(block_.x_residual, block_.x_residual_stride);
  }
  return block_.op.x_scale ? aligned & block_.x_scale.is_aligned(0, kVectorBytes) : aligned;
}

Value Prologue::load(const Row& row, Value k, int count, XAccess access) const {
  const Columns columns = block_.op.weights.format.ordered ? ordered_columns(k, count, access)
                                                           : adjacent_columns(k, count, access);
  const Value sum = load_sum(row.index, columns);
  if (!block_.op.x_scale) return sum;
  const Value scale = columns(block_.x_scale, 0);
  if (!packed_) return convert(sum, Scalar::F32) * convert(scale, Scalar::F32);
  return in_pairs(sum, scale,
                  [&](Value h, Value g) { return (row.headroom ? h * *row.headroom : h) * g; });
}

Value Prologue::factor(Value row) const {
  Value factor = block_.alpha;
  if (block_.op.rms_norm) {
    factor = factor / sqrt(squares_->load(row) / block_.op.weights.k + block_.epsilon);
  }
  return needs_headroom_ ? factor / headroom(row) : factor;
}

Prologue::Columns Prologue::adjacent_columns(Value k, int count, XAccess access) const {
  const std::int64_t length = block_.op.weights.k;
  // The row must not end inside a vector.
  const int width = access.aligned && !(access.clipped && length % count != 0) ? count : 1;
  return [=](const Array& array, const Operand& start) {
    std::vector<Value> parts;
    for (int i = 0; i < count; i += width) {
      // Loading from within the row, whatever k is, spares a branch.
      parts.push_back(
          access.clipped
              ? zero_unless(k + i < length, array.load(start + min(k + i, length - width), width))
              : array.load(start + k + i, width));
    }
    return concat(parts);
  };
}

Prologue::Columns Prologue::ordered_columns(Value k, int count, XAccess access) const {
  return [=, this](const Array& array, const Operand& start) {
    const int width = std::min(count, 4);
    std::vector<Value> parts;
    for (int i = 0; i < count; ++i) {
      const Value column = block_.weights.order().load(k + i / width * width, width)[i % width];
      const Value value = array.load(start + column);
      parts.push_back(access.clipped ? zero_unless(k + i < block_.op.weights.k, value) : value);
    }
    return concat(parts);
  };
}

Value Prologue::load_sum(Value row_index, const Columns& columns) const {
  const Value x = columns(block_.x, row_index * block_.x_stride);
  if (!block_.op.x_residual) return x;
  const Value residual = columns(block_.x_residual, row_index * block_.x_residual_stride);
  if (packed_ && x.type.is_vector()) return in_pairs(x, residual, std::plus{});
  return convert(convert(x, Scalar::F32) + convert(residual, Scalar::F32), x.type.scalar);
}

// A warp takes a whole row, so the sum does not depend on the row's place in the batch.
void Prologue::sum_squares() const {
  Builder& b = block_.b;
  const GemvSchedule& schedule = block_.schedule;
  const int warps = schedule.threads() / schedule.warp;
  const Value warp = b.thread_index() / schedule.warp;
  const auto store = [&](const Operand& index, Value sum) {
    b.when(equal(b.thread_index() % schedule.warp, 0), [&] { squares_->store(index, sum); });
  };
  b.loop(warp, block_.live_rows, {.step = warps}, [&](Value row) {
    store(row, sum_of_squares([&](const Columns& columns) {
            return load_sum(block_.first_row + row, columns);
          }));
  });
  if (!needs_headroom_) return;
  b.when(equal(warp, warps - 1), [&] {
    store(schedule.rows,
          sum_of_squares([&](const Columns& columns) { return columns(block_.x_scale, 0); }));
  });
}

Value Prologue::sum_of_squares(const std::function<Value(const Columns&)>& load) const {
  constexpr int kLoadsInFlight = 8;
  Builder& b = block_.b;
  const std::int64_t length = block_.op.weights.k;
  const int warp = block_.schedule.warp;
  const bool on_cpu = block_.schedule.family == Family::CpuVector;
  const int count =
      on_cpu ? block_.schedule.layout.tile_channels : kVectorBytes / Type(block_.x.element).bytes();
  const int stride = warp * count;

  const Var sum = block_.accumulators("squares", 1, count)[0];
  const auto add = [&](std::int64_t begin, std::int64_t end, int loads, XAccess access) {
    if (begin == end) return;
    b.loop(begin, end, {.step = loads * stride}, [&](Value first) {
      for (int i = 0; i < loads; ++i) {
        const Value k = first + b.thread_index() % warp * count + i * stride;
        const Value x = convert(load(adjacent_columns(k, count, access)), Scalar::F32);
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
    b.when(is_aligned(), by_vector, [&] { add(0, length, 1, {.clipped = ragged}); });
  }
  return reduce_threads(reduce_lanes(sum.get(), std::plus{}), warp, std::plus{});
}

// Every block has read all of its rows by now. Each writes a few columns of them.
void Prologue::write_x_sum() const {
  Builder& b = block_.b;
  const std::int64_t length = block_.op.weights.k;
  const std::int64_t share = ceil_div(length, block_.schedule.blocks());
  const int rows = block_.schedule.rows;
  const Value first = b.block_index(Axis::X) * share;
  const int threads = block_.schedule.threads();
  const int per_row = std::max(threads / rows, 1);
  b.loop(b.thread_index() / per_row, block_.live_rows, {.step = threads / per_row}, [&](Value row) {
    const Value index = block_.first_row + row;
    b.loop(first + b.thread_index() % per_row, min(first + share, length), {.step = per_row},
           [&](Value k) {
             block_.x_sum.store(index * block_.x_sum_stride + k,
                                load_sum(index, adjacent_columns(k, 1, {})));
           });
  });
}

// A power of two that takes a row as near the top of f16's range as is safe, both alone and times
// x_scale. The product then cannot overflow, and is as far as can be from underflowing.
Value Prologue::headroom(Value row) const {
  const Value exponent = 15 - exponent_bound(squares_->load(row)) -
                         exponent_bound(squares_->load(block_.schedule.rows));
  return bitcast((exponent + 127) << 23, Scalar::F32);
}

}  // namespace kiln::ops
