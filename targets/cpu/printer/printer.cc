#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include "lib/ir/evaluate.h"
#include "lib/support/error.h"
#include "targets/cpu/backend.h"
#include "targets/cpu/printer/tiles.h"
#include "targets/cpu/printer/writer.h"

namespace kiln::cpu {
namespace {

using namespace ir;

// The instruction for an operation on two operands of `scalar`, or null.
const char* binary_instruction(Op op, Scalar scalar) {
  const auto by_kind = [scalar](const char* real, const char* with_sign, const char* without) {
    return is_float(scalar) ? real : is_signed(scalar) ? with_sign : without;
  };
  switch (op) {
    case Op::Add: return by_kind("fadd", "add nsw", "add");
    case Op::Sub: return by_kind("fsub", "sub nsw", "sub");
    case Op::Mul: return by_kind("fmul", "mul nsw", "mul");
    case Op::Div: return by_kind("fdiv", "sdiv", "udiv");
    case Op::Rem: return by_kind(nullptr, "srem", "urem");
    case Op::And: return "and";
    case Op::Or: return "or";
    case Op::Xor: return "xor";
    case Op::Shl: return "shl";
    case Op::Shr: return by_kind(nullptr, "ashr", "lshr");
    case Op::Less: return by_kind("fcmp olt", "icmp slt", "icmp ult");
    case Op::Equal: return by_kind("fcmp oeq", "icmp eq", "icmp eq");
    default: return nullptr;
  }
}

class Printer {
 public:
  Printer(const Kernel& kernel, const Target& target)
      : kernel_(kernel),
        target_(target),
        names_(kernel.value_types.size()),
        extracts_(names_.size()) {}

  std::string print() && {
    tiles_.enter();
    print_region(kernel_.body);
    tiles_.leave();
    return fmt::format(
        "define void @{}(ptr %.arguments, i32 %.x, i32 %.y) nounwind \"no-builtins\" {{\n"
        "{}{}{}  ret void\n}}\n{}",
        kernel_.name, declarations(), counters_, out_.body(), fmt::join(out_.declarations(), ""));
  }

 private:
  std::string declarations() const {
    std::string text;
    for (std::size_t i = 0; i < kernel_.parameters.size(); ++i) {
      const auto* scalar = std::get_if<ScalarParameter>(&kernel_.parameters[i]);
      const std::string& name =
          scalar != nullptr
              ? scalar->name
              : kernel_.memories[std::get<PointerParameter>(kernel_.parameters[i]).memory].name;
      text += fmt::format("  %{}.slot = getelementptr i64, ptr %.arguments, i64 {}\n", name, i);
      text += fmt::format("  %{0} = load {1}, ptr %{0}.slot\n", name,
                          scalar != nullptr ? llvm_type(scalar->type) : "ptr");
    }
    for (const Memory& memory : kernel_.memories) {
      if (memory.is_global()) continue;
      text += fmt::format("  %{} = alloca [{} x {}], align 64\n", memory.name, memory.size,
                          llvm_type(memory.element));
    }
    for (int i = 0; i < std::ssize(kernel_.variables); ++i) {
      text +=
          fmt::format("  {} = alloca {}\n", variable({i}), llvm_type(kernel_.variables[i].type));
    }
    return text;
  }

  void print_region(const Region& region) {
    for (const Instruction& instruction : region) {
      std::string result = print_instruction(instruction);
      if (!result.empty()) names_[instruction.result] = std::move(result);
    }
  }

  void print_loop(const Instruction& instruction) {
    const std::string loop = out_.fresh_name("loop");
    counters_ += fmt::format("  %{}.counter = alloca i32\n", loop);
    out_.line("store {}, ptr %{}.counter", typed(instruction, 0), loop);
    out_.line("br label %{}.test", loop);
    out_.label(loop, "test");
    const std::string counter = names_[instruction.result] =
        out_.let("load i32, ptr %{}.counter", loop);
    out_.line("br i1 {0}, label %{1}.body, label %{1}.end",
              out_.let("icmp slt i32 {}, {}", counter, name(instruction, 1)), loop);
    out_.label(loop, "body");
    print_region(instruction.regions[0]);
    out_.line("store i32 {}, ptr %{}.counter",
              out_.let("add nsw i32 {}, {}", counter, instruction.get<Loop>().step), loop);
    out_.line("br label %{}.test", loop);
    out_.label(loop, "end");
  }

  void print_branch(const Instruction& instruction) {
    const std::string branch = out_.fresh_name("if");
    out_.line("br {0}, label %{1}.true, label %{1}.false", typed(instruction, 0), branch);
    for (const int side : {0, 1}) {
      out_.label(branch, side == 0 ? "true" : "false");
      print_region(instruction.regions[side]);
      out_.line("br label %{}.end", branch);
    }
    out_.label(branch, "end");
  }

  // Returns what stands for its result, unless it has none or names it itself.
  std::string print_instruction(const Instruction& instruction) {
    const Type type = instruction.type;
    const std::string type_text = llvm_type(type);
    const auto binary = [&](Op op) {
      return out_.let("{} {}, {}", binary_instruction(op, operand_type(instruction, 0).scalar),
                      typed(instruction, 0), name(instruction, 1));
    };
    switch (instruction.op) {
        // clang-format off
      case Op::Add: case Op::Sub: case Op::Mul: case Op::Div: case Op::Rem: case Op::And:
      case Op::Or: case Op::Xor: case Op::Shl: case Op::Shr: case Op::Less: case Op::Equal:
        // clang-format on
        return binary(instruction.op);
      case Op::Constant: return llvm_constant(type, instruction.get<Literal>().bits).text;
      case Op::Parameter: {
        const Parameter& parameter = kernel_.parameters[instruction.get<ParameterRef>().index];
        return "%" + std::get<ScalarParameter>(parameter).name;
      }
      case Op::ThreadIndex: return "0";
      case Op::BlockIndex: return instruction.get<Axis>() == Axis::X ? "%.x" : "%.y";
      case Op::Address: return out_.let("ptrtoint ptr %{} to i64", memory(instruction).name);
      case Op::Min: return call(is_signed(type.scalar) ? "smin" : "umin", instruction);
      case Op::AndOr:
        return out_.let("or {} {}, {}", type_text, binary(Op::And), name(instruction, 2));
      case Op::BitSelect: {
        const std::string flips =
            out_.let("and {} {}, {}", type_text, binary(Op::Xor), name(instruction, 2));
        return out_.let("xor {} {}, {}", type_text, flips, name(instruction, 1));
      }
      case Op::Fma:
        if (target_.has(feature::kFma)) return call("fma", instruction);
        return out_.let("fadd {} {}, {}", type_text, binary(Op::Mul), name(instruction, 2));
      case Op::Sqrt: return call("sqrt", instruction);
      case Op::Reciprocal:
      case Op::ReciprocalSqrt:
        return out_.let(
            "fdiv {}, {}", llvm_constant(type, literal_of(type.scalar, 1.0).bits).typed(),
            instruction.op == Op::Reciprocal ? name(instruction, 0) : call("sqrt", instruction));
      case Op::Select:
        return out_.let("select {}, {}, {}", typed(instruction, 0), typed(instruction, 1),
                        typed(instruction, 2));
      case Op::Convert: return conversion(instruction);
      case Op::Bitcast: return out_.let("bitcast {} to {}", typed(instruction, 0), type_text);
      case Op::Extract:
        extracts_[instruction.result] = &instruction;
        return out_.let("extractelement {}, i32 {}", typed(instruction, 0),
                        instruction.get<Lane>().index);
      case Op::MakeVector: return vector(instruction);
      case Op::Read:
        return out_.let("load {}, ptr {}", type_text, variable(instruction.get<VariableRef>()));
      case Op::Load: return out_.let("load {}, {}", type_text, address(instruction));
      case Op::DotShorts:
      case Op::DotBytes:
      case Op::DotSignedBytes:
      case Op::DotBytePairs:
      case Op::MatrixMultiply:
        return print_dot(out_, target_, instruction.op, operands(instruction)).text;
      case Op::Lookup:
      case Op::LookupBytes:
        return print_lookup(out_, target_, instruction.op,
                            kernel_.tables[instruction.get<TableRef>().index],
                            operands(instruction)[0])
            .text;
      case Op::Write:
        out_.line("store {}, ptr {}", typed(instruction, 0),
                  variable(instruction.get<VariableRef>()));
        break;
      case Op::Store: out_.line("store {}, {}", typed(instruction, 1), address(instruction)); break;
      case Op::Prefetch:  // For reading, to the second cache, of data.
        out_.perform("prefetch.p0", {"ptr " + pointer(instruction), "i32 0", "i32 2", "i32 1"});
        break;
      case Op::MultiplyTiles: tiles_.multiply(instruction, operands(instruction)); break;
      case Op::Barrier: break;  // A block has one thread.
      case Op::For: print_loop(instruction); break;
      case Op::If:
        print_branch(instruction);
        break;
        // clang-format off
      case Op::Exp2: case Op::DotF16: case Op::ShuffleXor: case Op::AnyInWarp:
      case Op::StartDependents: case Op::AwaitDependencies:
      case Op::RoundPair: case Op::PrepareSignals: case Op::StartCopy: case Op::AwaitCopy:
      case Op::StartMultiply: case Op::AwaitMultiplies:
        // clang-format on
        fail(ErrorCode::Unsupported, "a CPU has no {}", to_string(instruction.op));
    }
    return "";
  }

  std::string conversion(const Instruction& instruction) {
    const Type from = operand_type(instruction, 0);
    const Type to = instruction.type;
    const std::string source = typed(instruction, 0);
    const std::string half = llvm_type(to, "half");
    ensure(from.scalar != Scalar::BF16 && to.scalar != Scalar::BF16, "bf16 was not expanded");
    if (from.scalar == Scalar::F16) {
      return out_.let("fpext {} {} to {}", half, out_.let("bitcast {} to {}", source, half),
                      llvm_type(to));
    }
    if (to.scalar == Scalar::F16) {
      return out_.let("bitcast {} {} to {}", half, out_.let("fptrunc {} to {}", source, half),
                      llvm_type(to));
    }
    const char* how = "bitcast";
    if (is_float(to.scalar)) {
      how = is_signed(from.scalar) ? "sitofp" : "uitofp";
    } else if (is_float(from.scalar)) {
      how = is_signed(to.scalar) ? "fptosi" : "fptoui";
    } else if (to.bits() != from.bits()) {
      how = to.bits() < from.bits() ? "trunc" : is_signed(from.scalar) ? "sext" : "zext";
    }
    return out_.let("{} {} to {}", how, source, llvm_type(to));
  }

  // Lanes that are taken from one or two vectors of a type are a shuffle of those.
  std::optional<std::string> as_shuffle(const Instruction& instruction) {
    std::vector<ValueId> sources;
    std::vector<std::uint32_t> lanes;
    for (const ValueId id : instruction.operands) {
      if (extracts_[id] == nullptr) return std::nullopt;
      const ValueId source = extracts_[id]->operands[0];
      if (std::ranges::count(sources, source) == 0) sources.push_back(source);
      const Type type = kernel_.value_types[source];
      if (sources.size() > 2 || type != kernel_.value_types[sources[0]]) return std::nullopt;
      lanes.push_back((source == sources[0] ? 0 : type.lanes) + extracts_[id]->get<Lane>().index);
    }
    return out_.shuffle(value_of(sources.front()), value_of(sources.back()), lanes).text;
  }

  std::string vector(const Instruction& instruction) {
    if (const std::optional<std::string> shuffled = as_shuffle(instruction)) return *shuffled;
    const Type type = instruction.type;
    const bool uniform =
        std::ranges::count(instruction.operands, instruction.operands[0]) == type.lanes;
    LlvmValue result{type, "poison"};
    for (int lane = 0; lane < (uniform ? 1 : type.lanes); ++lane) {
      result.text =
          out_.let("insertelement {}, {}, i32 {}", result.typed(), typed(instruction, lane), lane);
    }
    return uniform ? out_.shuffle(result, result, std::vector(type.lanes, 0U)).text : result.text;
  }

  // For an intrinsic that is overloaded on its type.
  std::string call(std::string_view intrinsic, const Instruction& instruction) {
    const Type type = instruction.type;
    const std::string name =
        fmt::format("{}.{}{}{}", intrinsic, type.is_vector() ? fmt::format("v{}", type.lanes) : "",
                    is_float(type.scalar) ? 'f' : 'i', bits_of(type.scalar));
    return out_.call(type, name, operands(instruction)).text;
  }

  std::string pointer(const Instruction& instruction) {
    const Memory& array = memory(instruction);
    return out_.let("getelementptr {}{}, ptr %{}, {}",
                    instruction.op == Op::Prefetch ? "" : "inbounds ", llvm_type(array.element),
                    array.name, typed(instruction, 0));
  }
  // The pointer and alignment of a load or a store.
  std::string address(const Instruction& instruction) {
    return fmt::format("ptr {}, align {}", pointer(instruction),
                       memory(instruction).element_bytes());
  }

  LlvmValue value_of(ValueId id) const { return {kernel_.value_types[id], names_[id]}; }
  std::vector<LlvmValue> operands(const Instruction& instruction) const {
    std::vector<LlvmValue> values;
    values.reserve(instruction.operands.size());
    for (const ValueId id : instruction.operands) values.push_back(value_of(id));
    return values;
  }
  const std::string& name(const Instruction& instruction, int index) const {
    return names_[instruction.operands[index]];
  }
  Type operand_type(const Instruction& instruction, int index) const {
    return kernel_.value_types[instruction.operands[index]];
  }
  std::string typed(const Instruction& instruction, int index) const {
    return value_of(instruction.operands[index]).typed();
  }
  const Memory& memory(const Instruction& instruction) const {
    return kernel_.memories[instruction.get<Access>().memory];
  }
  std::string variable(VariableRef ref) const {
    return fmt::format("%{}.{}", kernel_.variables[ref.index].name, ref.index);
  }

  const Kernel& kernel_;
  const Target& target_;
  std::vector<std::string> names_;
  std::vector<const Instruction*> extracts_;  // For each value that is a lane of another.
  std::string counters_;                      // Their allocas belong in the entry block.
  LlvmWriter out_;
  TileWriter tiles_{out_, kernel_};
};

}  // namespace

std::string print_llvm(const Kernel& kernel, const Target& target) {
  return Printer(kernel, target).print();
}

}  // namespace kiln::cpu
