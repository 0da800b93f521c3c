#include <array>
#include <vector>

#include "lib/support/error.h"
#include "targets/cpu/printer/writer.h"

namespace kiln::cpu {
namespace {

using namespace ir;

struct Spelling {
  Op op;
  int lanes;
  std::string_view intrinsic;  // Empty where LLVM finds the instructions itself.
};

constexpr auto kX86Intrinsics = std::to_array<Spelling>({
    {Op::DotShorts, 4, "x86.sse2.pmadd.wd"},
    {Op::DotShorts, 8, "x86.avx2.pmadd.wd"},
    {Op::DotShorts, 16, "x86.avx512.pmaddw.d.512"},
    {Op::DotBytePairs, 4, "x86.ssse3.pmadd.ub.sw.128"},
    {Op::DotBytePairs, 8, "x86.avx2.pmadd.ub.sw"},
    {Op::DotBytePairs, 16, "x86.avx512.pmaddubs.w.512"},
    {Op::DotBytes, 8, "x86.avx512.vpdpbusd.256"},
    {Op::DotBytes, 16, "x86.avx512.vpdpbusd.512"},
    {Op::LookupBytes, 4, "x86.ssse3.pshuf.b.128"},
    {Op::LookupBytes, 8, "x86.avx2.pshuf.b"},
    {Op::LookupBytes, 16, "x86.avx512.pshuf.b.512"},
    {Op::Lookup, 8, "x86.avx2.permd"},
    {Op::Lookup, 16, "x86.avx512.permvar.si.512"},
});

constexpr auto kArmIntrinsics = std::to_array<Spelling>({
    {Op::DotShorts, 4, ""},
    {Op::DotSignedBytes, 4, "aarch64.neon.sdot.v4i32.v16i8"},
    {Op::MatrixMultiply, 4, "aarch64.neon.smmla.v4i32.v16i8"},
    {Op::LookupBytes, 4, "aarch64.neon.tbl1.v16i8"},
});

std::string_view intrinsic_of(Op op, int lanes, const Target& target) {
  const bool x86 = std::holds_alternative<X86Arch>(target.arch);
  for (const Spelling& each : x86 ? std::span<const Spelling>(kX86Intrinsics) : kArmIntrinsics) {
    if (each.op == op && each.lanes == lanes) return each.intrinsic;
  }
  fail(ErrorCode::Unsupported, "{} has no {} of {} lanes", target.arch_name(), to_string(op),
       lanes);
}

LlvmValue as_fields(LlvmWriter& out, const LlvmValue& words, Scalar field) {
  return out.bitcast(words, {field, words.type.bits() / bits_of(field)});
}

LlvmValue add(LlvmWriter& out, const LlvmValue& a, const LlvmValue& b) {
  return {a.type, out.let("add {}, {}", a.typed(), b.text)};
}

// The sums of the products of neighbouring halves, without an intrinsic.
LlvmValue multiply_shorts(LlvmWriter& out, const LlvmValue& a, const LlvmValue& b) {
  const Type wide = a.type.with(Scalar::I32);
  const auto widen = [&](const LlvmValue& halves) {
    return out.let("sext {} to {}", halves.typed(), llvm_type(wide));
  };
  const std::array factors = {widen(a), widen(b)};
  const LlvmValue products{wide, out.let("mul {} {}, {}", llvm_type(wide), factors[0], factors[1])};
  const auto every_other = [&](int first) {
    std::vector<std::uint32_t> lanes;
    for (int lane = first; lane < wide.lanes; lane += 2) lanes.push_back(lane);
    return out.shuffle(products, products, lanes);
  };
  const LlvmValue even = every_other(0);
  return add(out, even, every_other(1));
}

}  // namespace

LlvmValue print_dot(LlvmWriter& out, const Target& target, Op op,
                    std::span<const LlvmValue> operands) {
  const LlvmValue& c = operands[2];
  const std::string_view intrinsic = intrinsic_of(op, c.type.lanes, target);
  if (op == Op::DotBytes || op == Op::MatrixMultiply)
    return out.call(c.type, intrinsic, std::array{c, operands[0], operands[1]});

  const Scalar field = op == Op::DotShorts ? Scalar::U16 : Scalar::U8;
  const LlvmValue a = as_fields(out, operands[0], field);
  const LlvmValue b = as_fields(out, operands[1], field);
  if (op == Op::DotSignedBytes) return out.call(c.type, intrinsic, std::array{c, a, b});
  if (intrinsic.empty()) return add(out, c, multiply_shorts(out, a, b));

  const LlvmValue sums = op == Op::DotShorts ? c : as_fields(out, c, Scalar::U16);
  return out.bitcast(add(out, sums, out.call(sums.type, intrinsic, std::array{a, b})), c.type);
}

LlvmValue print_lookup(LlvmWriter& out, const Target& target, Op op, const Table& table,
                       const LlvmValue& index) {
  const auto look_in = [&](Scalar scalar, std::span<const std::uint32_t> entries,
                           const LlvmValue& indices) {
    return out.call(indices.type, intrinsic_of(op, index.type.lanes, target),
                    std::array{llvm_constant(scalar, entries), indices});
  };
  if (op == Op::LookupBytes) {
    // Each 16 bytes of a vector look in their own part of the table's.
    std::vector<std::uint32_t> copies(index.type.bytes());
    for (std::size_t i = 0; i < copies.size(); ++i) copies[i] = table[i % table.size()];
    return out.bitcast(look_in(Scalar::U8, copies, as_fields(out, index, Scalar::U8)), index.type);
  }
  if (index.type.lanes == std::ssize(table)) return look_in(Scalar::U32, table, index);

  // A vector holds half of the table, and the sign bit chooses between two at no further cost.
  const LlvmValue low = look_in(Scalar::U32, std::span(table).first<8>(), index);
  const LlvmValue high = look_in(Scalar::U32, std::span(table).last<8>(), index);
  const LlvmValue sign{index.type, out.let("shl {}, splat (i32 28)", index.typed())};
  const LlvmValue is_high{index.type.with(Scalar::Bool),
                          out.let("icmp slt {}, zeroinitializer", sign.typed())};
  return {index.type, out.let("select {}, {}, {}", is_high.typed(), high.typed(), low.typed())};
}

}  // namespace kiln::cpu
