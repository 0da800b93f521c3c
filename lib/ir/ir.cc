#include "lib/ir/ir.h"

#include <algorithm>

#include "lib/support/error.h"

namespace kiln::ir {
namespace {

int state_of(const Instruction& instruction, bool written) {
  const Attribute& attribute = instruction.attribute;
  if (const auto* copy = std::get_if<Copy>(&attribute)) return written ? copy->to : copy->from;
  if (const auto* multiply = std::get_if<Multiply>(&attribute))
    return written ? multiply->sums : multiply->b;
  if (const auto* tiles = std::get_if<TileMultiply>(&attribute))
    return written ? tiles->sums : tiles->a;
  if (const auto* variable = std::get_if<VariableRef>(&attribute)) return variable->index;
  return instruction.get<Access>().memory;
}

}  // namespace

OpTraits traits_of(Op op) {
  using enum Purity;
  using enum State;
  switch (op) {
    case Op::Constant: return {"constant", Pure};
    case Op::Parameter: return {"parameter", Pure};
    case Op::ThreadIndex: return {"thread_index", Pure};
    case Op::BlockIndex: return {"block_index", Pure};
    case Op::Address: return {"address", Pure};
    case Op::Add: return {"add", Lanewise};
    case Op::Sub: return {"sub", Lanewise};
    case Op::Mul: return {"mul", Lanewise};
    case Op::Div: return {"div", Lanewise};
    case Op::Rem: return {"rem", Lanewise};
    case Op::Min: return {"min", Lanewise};
    case Op::And: return {"and", Lanewise};
    case Op::Or: return {"or", Lanewise};
    case Op::Xor: return {"xor", Lanewise};
    case Op::Shl: return {"shl", Lanewise};
    case Op::Shr: return {"shr", Lanewise};
    case Op::AndOr: return {"and_or", Lanewise};
    case Op::BitSelect: return {"bit_select", Lanewise};
    case Op::Fma: return {"fma", Lanewise};
    case Op::Sqrt: return {"sqrt", Lanewise};
    case Op::Reciprocal: return {"reciprocal", Lanewise};
    case Op::ReciprocalSqrt: return {"reciprocal_sqrt", Lanewise};
    case Op::Exp2: return {"exp2", Lanewise};
    case Op::DotF16: return {"dot_f16", Lanewise};
    case Op::DotShorts: return {"dot_shorts", Lanewise};
    case Op::DotBytes: return {"dot_bytes", Lanewise};
    case Op::DotSignedBytes: return {"dot_signed_bytes", Lanewise};
    case Op::DotBytePairs: return {"dot_byte_pairs", Lanewise};
    case Op::Less: return {"less", Lanewise};
    case Op::Equal: return {"equal", Lanewise};
    case Op::Select: return {"select", Lanewise};
    case Op::Convert: return {"convert", Lanewise};
    case Op::Lookup: return {"lookup", Pure};
    case Op::LookupBytes: return {"lookup_bytes", Pure};
    case Op::Bitcast: return {"bitcast", Pure};
    case Op::Extract: return {"extract", Pure};
    case Op::MakeVector: return {"make_vector", Pure};
    case Op::RoundPair: return {"round_pair", Pure};
    case Op::Read: return {.name = "read", .purity = InPlace, .reads = Variable};
    case Op::Write: return {.name = "write", .purity = InPlace, .writes = Variable};
    case Op::Load: return {.name = "load", .purity = InPlace, .reads = Memory};
    case Op::Store: return {.name = "store", .purity = Effect, .writes = Memory};
    case Op::Prefetch: return {"prefetch", Effect};
    case Op::Barrier: return {"barrier", Effect};
    case Op::ShuffleXor: return {"shuffle_xor", InPlace};
    case Op::AnyInWarp: return {"any_in_warp", InPlace};
    case Op::MatrixMultiply: return {"matrix_multiply", InPlace};
    case Op::MultiplyTiles: return {"multiply_tiles", Effect, Memory, Memory};
    case Op::PrepareSignals: return {"prepare_signals", Effect};
    case Op::StartCopy: return {"start_copy", Effect, Memory, Memory};
    case Op::AwaitCopy: return {"await_copy", Effect};
    case Op::StartMultiply: return {"start_multiply", Effect, Memory, Memory};
    case Op::AwaitMultiplies: return {"await_multiplies", Effect};
    case Op::StartDependents: return {"start_dependents", Effect};
    case Op::AwaitDependencies: return {"await_dependencies", Effect};
    case Op::For: return {.name = "for", .purity = InPlace, .regions = 1};
    case Op::If: return {.name = "if", .purity = InPlace, .regions = 2};
  }
  return {"invalid", Effect};
}

std::optional<int> read_by(const Instruction& instruction, State kind) {
  if (traits_of(instruction.op).reads != kind) return std::nullopt;
  return state_of(instruction, /*written=*/false);
}

std::optional<int> written_by(const Instruction& instruction, State kind) {
  if (traits_of(instruction.op).writes != kind) return std::nullopt;
  return state_of(instruction, /*written=*/true);
}

Scalar unsigned_of(int bits) {
  switch (bits) {
    case 8: return Scalar::U8;
    case 16: return Scalar::U16;
    case 32: return Scalar::U32;
    default: fail(ErrorCode::Internal, "the IR has no unsigned integer of {} bits", bits);
  }
}

bool waits(const Kernel& kernel) {
  bool found = false;
  walk(kernel.body, [&](const Instruction& each) { found |= each.op == Op::AwaitDependencies; });
  return found;
}

Type storage_of(Type type) {
  if (type.scalar == Scalar::Bool || bits_of(type.scalar) >= 32) return type;
  return {unsigned_of(std::min(type.bits(), 32)), std::max(type.bits() / 32, 1)};
}

Scalar scalar_of(DType dtype) {
  switch (dtype) {
    case DType::F32: return Scalar::F32;
    case DType::F16: return Scalar::F16;
    case DType::BF16: return Scalar::BF16;
    case DType::I32: return Scalar::I32;
    default: return unsigned_of(8 * static_cast<int>(size_of(dtype)));
  }
}

std::string to_string(Type type) {
  static constexpr std::array kNames = {"void", "bool", "u8",  "u16",  "u32",
                                        "i32",  "i64",  "f16", "bf16", "f32"};
  require_known("Scalar", type.scalar, Scalar::F32);
  const char* name = kNames.at(static_cast<std::size_t>(type.scalar));
  return type.is_vector() ? fmt::format("{}x{}", name, type.lanes) : name;
}

}  // namespace kiln::ir
