#include "lib/ops/parts/wave_matrix.h"

namespace kiln::ops {

using namespace ir;

Value WaveMatrix::code_pair(const Decoder& decoder, Value word, int pair) const {
  const bool is_table = is_looked_up(decoder.format);
  if (!is_table && (dtype_ == Scalar::F16 || code_of(decoder.format).dense))
    return bitcast(decoder.pair(word, pair, dtype_), Scalar::U32);
  const auto single = [&](int i) {
    return decoder.single(word, product_.layout.field_of(pair, i));
  };
  if (is_table)
    return bitcast(convert(concat(std::array{single(0), single(1)}), dtype_), Scalar::U32);
  // There is no arithmetic in bf16, but it holds any code, as the upper half of its f32.
  return bit_select(bitcast(single(0), Scalar::U32) >> 16, bitcast(single(1), Scalar::U32), 0xffff);
}

std::vector<Value> WaveMatrix::ones(std::size_t words) const {
  return std::vector(words, bitcast(product_.b.constant({dtype_, 2}, 1), Scalar::U32));
}

Value WaveMatrix::sum(std::span<const Value> x, std::span<const Value> codes) const {
  const int lanes = instruction().a_lanes();
  Value sums = product_.b.constant({Scalar::F32, instruction().c_lanes()}, 0);
  for (std::size_t first = 0; first < x.size(); first += lanes / 2) {
    const auto operand = [&](std::span<const Value> words) {
      return bitcast(concat(words.subspan(first, lanes / 2)), {dtype_, lanes});
    };
    sums = matrix_multiply(ref_, operand(x), operand(codes), sums);
  }
  return sums;
}

Value add_run(Value total, Value sums, const Scaling& scaling, Value of_x) {
  const std::optional<Value> scale = scaling.scale();
  total = scale ? fma(sums, *scale, total) : total + sums;
  return scaling.has_offsets() ? fma(of_x, scaling.offset(), total) : total;
}

}  // namespace kiln::ops
