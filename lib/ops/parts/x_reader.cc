#include "lib/ops/parts/x_reader.h"

#include <algorithm>
#include <functional>

#include "lib/ir/math.h"

namespace kiln::ops {
namespace {

using namespace ir;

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

// Loads certain columns from the row of an array that starts at an index.
using Columns = std::function<Value(const Array&, const Operand& start)>;

Columns adjacent_columns(const Product& product, Value k, int count, XAccess access) {
  const std::int64_t length = product.op.weights.k;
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

Columns ordered_columns(const Product& product, Value k, int count, XAccess access) {
  return [=, &product](const Array& array, const Operand& start) {
    const int width = std::min(count, 4);
    const std::int64_t last = product.layout.steps() * product.layout.step - width;
    std::vector<Value> parts;
    for (int i = 0; i < count; ++i) {
      const Value first = k + i / width * width;
      const Value column =
          product.weights.order().load(access.clipped ? min(first, last) : first, width)[i % width];
      const Value value = array.load(start + column);
      parts.push_back(access.clipped ? zero_unless(k + i < product.op.weights.k, value) : value);
    }
    return concat(parts);
  };
}

XVector load_summands(const Product& product, Value row, const Columns& columns) {
  XVector loaded{columns(product.parameters.array("x"), product.rows.start_in("x", row))};
  if (product.op.x_residual)
    loaded.residual =
        columns(product.parameters.array("x_residual"), product.rows.start_in("x_residual", row));
  return loaded;
}

}  // namespace

Value XVector::sum() const {
  if (!residual) return x;
  return convert(convert(x, Scalar::F32) + convert(*residual, Scalar::F32), x.type.scalar);
}

Value XVector::scaled() const {
  return scale ? convert(sum(), Scalar::F32) * convert(*scale, Scalar::F32) : sum();
}

Value XVector::sum_in_pairs() const { return residual ? in_pairs(x, *residual, std::plus{}) : x; }

Value XVector::scaled_in_pairs() const {
  return scale ? in_pairs(sum_in_pairs(), *scale, std::multiplies{}) : sum_in_pairs();
}

Value XReader::can_load_aligned() const {
  return product_.op.weights.format.ordered ? product_.b.constant(Scalar::Bool, 1) : is_aligned();
}

Value XReader::is_aligned() const {
  Value aligned = product_.rows.are_aligned("x", kVectorBytes);
  if (product_.op.x_residual)
    aligned = aligned & product_.rows.are_aligned("x_residual", kVectorBytes);
  return product_.op.x_scale
             ? aligned & product_.parameters.array("x_scale").is_aligned(0, kVectorBytes)
             : aligned;
}

Value XReader::load_sum(Value row, Value k, int count, XAccess access) const {
  return load_summands(product_, row, adjacent_columns(product_, k, count, access)).sum();
}

XVector XReader::load(Value row, Value k, int count, XAccess access) const {
  const auto columns_of = product_.op.weights.format.ordered ? ordered_columns : adjacent_columns;
  const Columns columns = columns_of(product_, k, count, access);
  XVector x = load_summands(product_, row, columns);
  if (product_.op.x_scale) x.scale = columns(product_.parameters.array("x_scale"), 0);
  return x;
}

Value XReader::sum_of_squares(Value row, int warp) const {
  constexpr int kLoadsInFlight = 4;
  Builder& b = product_.b;
  const std::int64_t length = product_.op.weights.k;
  const bool on_cpu = product_.family == Family::CpuVector;
  const int count = on_cpu ? product_.layout.tile_channels : vector_lanes(product_.op.dtype);
  const int stride = warp * count;

  const Var sum = b.variable("squares", b.constant({Scalar::F32, count}, 0));
  const auto add = [&](std::int64_t begin, std::int64_t end, int loads, XAccess access) {
    if (begin == end) return;
    b.loop(begin, end, {.step = loads * stride}, [&](Value first) {
      for (int i = 0; i < loads; ++i) {
        const Value k = first + b.thread_index() % warp * count + i * stride;
        const Value x = convert(load_sum(row, k, count, access), Scalar::F32);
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

Value inverse_rms(const Parameters& parameters, Value squares, std::int64_t cols) {
  return reciprocal_sqrt(fma(squares, 1 / static_cast<double>(cols), parameters.scalar("epsilon")));
}

}  // namespace kiln::ops
