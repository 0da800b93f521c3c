#include "lib/ops/gemv/cpu/integer_dots.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "lib/ir/instructions.h"
#include "lib/ir/math.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kLargestByte = 127;

// Compared as integers, a NaN is larger than any number, so it is not lost. The lower bound of
// 2^-120 keeps 127 / amax finite.
Value largest_magnitude(Value x) {
  constexpr int kFloorBits = (127 - 120) << 23;
  const Value bits = reduce_lanes(reinterpret(abs(x), Scalar::I32), ir::max);
  return bitcast(max(bits, x.builder->constant(Scalar::I32, kFloorBits)), Scalar::F32);
}

}  // namespace

IntegerDots::IntegerDots(const WeightLayout& layout) : layout_(layout) {
  const WeightFormat& format = layout.type.format;
  if (code_of(format).is_integer || field_bits(format) != 4) return;
  ByteTable table{{}, format.encoding == Encoding::F4E2M1 ? 2 : 1};
  auto* next = table.entries.begin();
  for (const std::uint32_t bits : table_of(format, Scalar::F32)) {
    const float entry = std::bit_cast<float>(bits) * static_cast<float>(table.factor);
    if (entry != std::trunc(entry) || entry < -128 || entry > 127) return;
    *next++ = static_cast<int>(entry);
  }
  table_ = table;
}

std::optional<IntegerDots> IntegerDots::choose(const Gemv& op, const WeightLayout& layout,
                                               const Target& target) {
  const auto has = [&](Op each) { return has_instruction(each, layout.tile_channels, target); };
  IntegerDots dots(layout);
  const bool are_bytes =
      code_of(op.weights.format).is_integer || (dots.table_ && has(Op::LookupBytes));
  if (!op.int8_activations || !are_bytes) return std::nullopt;
  for (const Op each : {Op::DotBytes, Op::DotSignedBytes, Op::DotBytePairs, Op::DotShorts}) {
    dots.dot_ = each;
    if (has(each) && dots.narrow_words() > 0) return dots;
  }
  return std::nullopt;
}

int IntegerDots::narrow_words() const {
  if (!is_narrow()) return words();
  int largest = (1 << layout_.type.format.bits) - 1;
  if (table_) {
    const auto [least, most] = std::ranges::minmax(table_->entries);
    largest = std::max(most - least, 1);
  }
  return std::min(static_cast<int>(std::bit_floor(32767U / (2 * kLargestByte * largest))), words());
}

IntegerDots::Rounded IntegerDots::round(Value x) const {
  const Value amax = largest_magnitude(x);
  const Value q = nearest_integer(x, kLargestByte / amax);
  const Value sum = reduce_lanes(q, std::plus{});
  return {in_order_of_parts(convert(q, unsigned_of(32 / fields()))),
          amax / (kLargestByte * (table_ ? table_->factor : 1)),
          layout_.has_zeros() ? 0 - sum : (0 - sum) * common_zero(), to_float(sum)};
}

Value IntegerDots::part_of(Value codes, int part) const {
  const WeightFormat& format = layout_.type.format;
  const std::uint32_t lowest_bits = fields() == 4 ? 0x01010101 : 0x00010001;
  const auto take = [&](Value words, int shift, int bits) {
    return (words >> shift) & (((1U << bits) - 1) * lowest_bits);
  };
  if (table_) {
    Table bytes{};
    std::ranges::transform(table_->entries, bytes.begin(),
                           [&](int entry) { return (entry + common_zero()) & 0xff; });
    return take(lookup_bytes(bytes, (codes >> (part % 2 * 4)) & 0x0f0f0f0f), part / 2 * 8, 8);
  }
  return take(codes, part * field_bits(format), format.bits) ^ (recentring() * lowest_bits);
}

Value IntegerDots::widen(Value narrow, Value wide) {
  return ir::dot(Op::DotShorts, narrow, kBothHalves, wide);
}

Value IntegerDots::share_of_zero(Value minus_sum, const std::optional<Value>& zeros) const {
  if (zeros) return minus_sum * (convert(*zeros, Scalar::U32) - recentring());
  return minus_sum.builder->constant({Scalar::U32, layout_.tile_channels},
                                     common_zero() == 0 ? Operand(0) : Operand(minus_sum));
}

Value IntegerDots::to_float(Value words) {
  return convert(reinterpret(words, Scalar::I32), Scalar::F32);
}

Value IntegerDots::in_order_of_parts(Value q) const {
  const int codes = layout_.codes_per_word();
  std::vector<Value> lanes(q.type.lanes);
  for (int i = 0; i < q.type.lanes; ++i) {
    const int field = i % codes / fields() + i % fields() * parts();
    lanes[i] = q[i / codes * codes + layout_.code_in(field)];
  }
  return bitcast(concat(lanes), {Scalar::U32, words()});
}

// What is taken from a code to fit a signed byte.
int IntegerDots::recentring() const {
  return dot_ == Op::DotSignedBytes && layout_.type.format.bits == 8 ? 128 : 0;
}

// The field that stands for 0, in a format without zeros.
int IntegerDots::common_zero() const {
  if (table_) return dot_ == Op::DotSignedBytes ? 0 : -std::ranges::min(table_->entries);
  return fixed_zero(layout_.type.format) - recentring();
}

}  // namespace kiln::ops
