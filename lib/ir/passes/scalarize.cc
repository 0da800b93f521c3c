// A GPU thread has only 32-bit registers. A vector of wide lanes takes one for each lane, and
// narrow lanes are packed. This pass rewrites a vector as a `make_vector` of its registers, and
// every use as an `extract` from that; `simplify` then cancels the two.

#include "lib/ir/passes.h"
#include "lib/ir/passes/rewriter.h"

namespace kiln::ir {
namespace {

bool is_packed(Type type) { return type.is_vector() && storage_of(type) != type; }

Type registers_of(Type type) { return type.is_vector() ? storage_of(type) : type; }

// Lane `lane` of a value of `type` that is held in `registers`.
Value unpack(Value registers, Type type, int lane) {
  if (!is_packed(type)) return registers[lane];
  const int bits = bits_of(type.scalar);
  const Value word = convert(registers[lane * bits / 32], Scalar::U32);
  return bitcast(convert(word >> (lane * bits % 32), unsigned_of(bits)), type.scalar);
}

// The registers of a value of `type` that has these `lanes`.
Value pack(std::span<const Value> lanes, Type type) {
  if (!is_packed(type)) return concat(lanes);
  const int bits = bits_of(type.scalar);
  std::vector<Value> words;
  for (int lane = 0; lane < type.lanes; ++lane) {
    const Value field = convert(bitcast(lanes[lane], unsigned_of(bits)), Scalar::U32);
    if (const int shift = lane * bits % 32; shift == 0) {
      words.push_back(field);
    } else {
      words.back() = words.back() | (field << shift);
    }
  }
  for (Value& word : words) word = convert(word, registers_of(type).scalar);
  return concat(words);
}

template <typename Function>
std::vector<Value> generate(int count, const Function& function) {
  std::vector<Value> values;
  values.reserve(count);
  for (int i = 0; i < count; ++i) values.push_back(function(i));
  return values;
}

Declarations without_variables(Declarations declarations) {
  declarations.variables.clear();
  return declarations;
}

class Scalarizer : public Rewriter {
 public:
  explicit Scalarizer(const Kernel& kernel) : Rewriter(kernel, without_variables(kernel)) {
    for (const Variable& variable : kernel.variables) {
      const Type registers = registers_of(variable.type);
      std::vector<Var>& parts = variables_.emplace_back();
      for (int i = 0; i < registers.lanes; ++i) {
        parts.push_back(builder().variable(variable.name, registers.scalar));
      }
    }
  }

 private:
  Value rewrite(const Instruction& instruction, std::span<const Value> operands) override {
    const Type type = instruction.type;
    const Type registers = registers_of(type);
    switch (instruction.op) {
      case Op::Constant: {
        const Value lane = builder().emit(Op::Constant, type.scalar, {}, instruction.attribute);
        return pack(std::vector(type.lanes, lane), type);
      }
      case Op::Bitcast:
        return concat(generate(registers.lanes,
                               [&](int i) { return bitcast(operands[0][i], registers.scalar); }));
      case Op::Extract:
        return unpack(operands[0], operand_type(instruction, 0), instruction.get<Lane>().index);
      case Op::MakeVector: return pack(operands, type);
      case Op::Read:
        return concat(generate(registers.lanes, [&](int i) { return part(instruction, i).get(); }));
      case Op::Write:
        for (int i = 0; i < operands[0].type.lanes; ++i) part(instruction, i).set(operands[0][i]);
        return {};
      case Op::Load: return builder().emit(Op::Load, registers, operands, instruction.attribute);
      case Op::Add:
      case Op::Sub:
      case Op::Mul:
      case Op::Fma:
        if (!is_packed(type)) break;
        [[fallthrough]];
      case Op::RoundPair:
      case Op::StartMultiply:
      case Op::MatrixMultiply: {
        const std::vector<Value> whole = generate(static_cast<int>(operands.size()), [&](int i) {
          return bitcast(operands[i], operand_type(instruction, i));
        });
        return bitcast(Rewriter::rewrite(instruction, whole), registers);
      }
        // clang-format off
      case Op::Parameter: case Op::ThreadIndex: case Op::BlockIndex: case Op::Address:
      case Op::Lookup: case Op::LookupBytes: case Op::Store: case Op::Prefetch: case Op::Barrier:
      case Op::ShuffleXor: case Op::AnyInWarp: case Op::StartDependents:
      case Op::AwaitDependencies: case Op::For: case Op::If: case Op::PrepareSignals:
      case Op::StartCopy: case Op::AwaitCopy: case Op::AwaitMultiplies: case Op::MultiplyTiles:
        // clang-format on
        return Rewriter::rewrite(instruction, operands);
        // clang-format off
      case Op::Div: case Op::Rem: case Op::Min: case Op::And: case Op::Or: case Op::Xor:
      case Op::Shl: case Op::Shr: case Op::AndOr: case Op::BitSelect: case Op::Sqrt:
      case Op::Reciprocal: case Op::ReciprocalSqrt: case Op::Exp2: case Op::DotF16:
      case Op::DotShorts: case Op::DotBytes: case Op::DotSignedBytes: case Op::DotBytePairs:
      case Op::Less: case Op::Equal: case Op::Select: case Op::Convert:
        // clang-format on
        break;
    }

    const auto compute = [&](int lane) {
      const std::vector<Value> scalars = generate(static_cast<int>(operands.size()), [&](int i) {
        return unpack(operands[i], operand_type(instruction, i), lane);
      });
      return builder().emit(instruction.op, type.scalar, scalars);
    };
    return pack(generate(type.lanes, compute), type);
  }

  Type operand_type(const Instruction& instruction, int index) const {
    return source().value_types[instruction.operands[index]];
  }

  const Var& part(const Instruction& instruction, int index) const {
    return variables_[instruction.get<VariableRef>().index][index];
  }

  std::vector<std::vector<Var>> variables_;
};

}  // namespace

Kernel scalarize(const Kernel& kernel) { return Scalarizer(kernel).run(); }

}  // namespace kiln::ir
