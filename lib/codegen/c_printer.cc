#include "lib/codegen/c_printer.h"

#include <cmath>
#include <optional>

#include <fmt/format.h>

#include "lib/ir/evaluate.h"
#include "lib/ir/instructions.h"

namespace kiln::codegen {
namespace {

using namespace ir;

// A value that is used once is printed at its use, unless it is longer than this.
constexpr std::size_t kMaxInlineLength = 64;

std::optional<std::string_view> infix_of(Op op) {
  switch (op) {
    case Op::Add: return "+";
    case Op::Sub: return "-";
    case Op::Mul: return "*";
    case Op::Div: return "/";
    case Op::Rem: return "%";
    case Op::And: return "&";
    case Op::Or: return "|";
    case Op::Xor: return "^";
    case Op::Shl: return "<<";
    case Op::Shr: return ">>";
    case Op::Less: return "<";
    case Op::Equal: return "==";
    default: return std::nullopt;
  }
}

std::string typed_name(std::string_view name, Type type) {
  return fmt::format("{}_{}", name, to_string(type));
}

struct Expression {
  std::string text;
  bool compound = false;  // Needs parentheses as an operand.

  std::string nested() const { return compound ? "(" + text + ")" : text; }
};

class Printer {
 public:
  Printer(const Kernel& kernel, const Dialect& dialect)
      : kernel_(kernel), dialect_(dialect), preamble_(dialect), values_(kernel.value_types.size()) {
    count_uses(kernel.body);
    for (const Memory& memory : kernel.memories) taken_.insert(name_of(memory));
    for (const Parameter& parameter : kernel.parameters) {
      if (const auto* scalar = std::get_if<ScalarParameter>(&parameter))
        taken_.insert(name_of(*scalar));
    }
  }

  std::string print() && {
    open(signature());
    print_declarations();
    print_region(kernel_.body);
    close();
    return preamble_.text() + body_;
  }

 private:
  struct ValueState {
    Expression expression;
    const Region* home = nullptr;
    int uses = 0;
  };

  // A use in another region counts twice, so that no work moves into a loop.
  void count_uses(const Region& region) {
    for (const Instruction& instruction : region) {
      for (const ValueId id : instruction.operands) {
        const bool repeated = values_[id].home != &region || instruction.op == Op::For;
        values_[id].uses += repeated ? 2 : 1;
      }
      if (instruction.result != kNoValue) values_[instruction.result].home = &region;
      for (const Region& nested : instruction.regions) count_uses(nested);
    }
  }

  std::string signature() {
    std::vector<std::string> parameters;
    for (const Parameter& parameter : kernel_.parameters) {
      if (const auto* scalar = std::get_if<ScalarParameter>(&parameter)) {
        parameters.push_back(fmt::format("{} {}", preamble_.type(scalar->type), name_of(*scalar)));
      } else {
        const Memory& memory = kernel_.memories[std::get<PointerParameter>(parameter).memory];
        parameters.push_back(spell_pointer(dialect_.pointer_parameter, memory));
      }
    }
    return fmt::format(
        "{}\n{}({})",
        fmt::format(fmt::runtime(dialect_.kernel_prefix), fmt::arg("threads", kernel_.threads),
                    fmt::arg("resident_blocks", kernel_.resident_blocks)),
        name_of(kernel_), fmt::join(parameters, ", "));
  }

  void print_declarations() {
    for (const Memory& memory : kernel_.memories) {
      if (memory.is_global()) {
        if (!dialect_.pointer_declaration.empty())
          line("{};", spell_pointer(dialect_.pointer_declaration, memory));
      } else if (memory.dynamic) {
        line("{}{} {} {}[];",
             memory.alignment > 16 ? fmt::format("alignas({}) ", memory.alignment) : "",
             dialect_.dynamic_prefix, preamble_.type(memory.element), name_of(memory));
      } else if (memory.space == Space::Shared) {
        line("{} {};", dialect_.shared_prefix, spell_array(dialect_.shared_declaration, memory));
      } else {
        line("{} {};", dialect_.private_prefix, spell_array(kArrayDeclaration, memory));
      }
    }
    for (int i = 0; i < std::ssize(kernel_.variables); ++i) {
      line("{} {};", preamble_.type(kernel_.variables[i].type), variable({i}));
    }
  }

  void print_region(const Region& region) {
    for (const Instruction& instruction : region) print_statement(instruction);
  }

  void print_statement(const Instruction& instruction) {
    const Type type = instruction.type;
    const auto text = [&](int index) { return operand(instruction, index).text; };
    const auto nested = [&](int index) { return operand(instruction, index).nested(); };
    const auto give = [&](Expression result) { define(instruction, std::move(result)); };
    switch (instruction.op) {
      case Op::Write: return line("{} = {};", variable(instruction.get<VariableRef>()), text(0));
      case Op::Store:
        return line("{} = {};", place(instruction, operand_type(instruction, 1)), text(1));
      case Op::Prefetch:
        if (!preamble_.has_intrinsic("prefetch")) return;  // It is a hint.
        return line("{};", call("prefetch", address(instruction)).text);
      case Op::Barrier: return line("{};", dialect_.barrier);
      case Op::StartDependents:
      case Op::AwaitDependencies:
        return line("{};", call(std::string(to_string(instruction.op)), "").text);
      case Op::PrepareSignals:
      case Op::StartCopy:
      case Op::AwaitCopy:
      case Op::StartMultiply:
      case Op::AwaitMultiplies: return line("{};", background_call(instruction).text);
      case Op::MultiplyTiles: fail(ErrorCode::Unsupported, "only a CPU has tiles");
      case Op::For: {
        const std::string counter = fresh_name('i');
        values_[instruction.result].expression = {counter};
        line("{}", dialect_.keep_rolled);
        open(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", preamble_.type(Scalar::I32),
                         counter, text(0), text(1), instruction.get<Loop>().step));
        print_region(instruction.regions[0]);
        return close();
      }
      case Op::If:
        open(fmt::format("if ({})", text(0)));
        print_region(instruction.regions[0]);
        if (!instruction.regions[1].empty()) {
          --depth_;
          open("} else");
          print_region(instruction.regions[1]);
        }
        return close();
      case Op::Constant: return give(literal(type, instruction.get<Literal>().bits));
      case Op::Parameter: {
        const Parameter& parameter = kernel_.parameters[instruction.get<ParameterRef>().index];
        return give({name_of(std::get<ScalarParameter>(parameter))});
      }
      case Op::ThreadIndex: return give(cast(type, dialect_.thread_index));
      case Op::BlockIndex:
        return give(cast(type, dialect_.block_index.at(static_cast<int>(instruction.get<Axis>()))));
      case Op::Address: return give(cast(type, name_of(memory(instruction))));
      case Op::Min: return give({fmt::format("min({})", arguments(instruction))});
      case Op::Select:
        return give({fmt::format("{} ? {} : {}", nested(0), nested(1), nested(2)), true});
      case Op::Convert:
      case Op::Bitcast: return give(conversion(instruction));
      case Op::Extract:
        return give({fmt::format("{}.s{}", nested(0), instruction.get<Lane>().index)});
      case Op::MakeVector: return give(vector(type, arguments(instruction)));
      case Op::Read: return give({variable(instruction.get<VariableRef>())});
      case Op::Load: return give(load(instruction));
      case Op::ShuffleXor:
        return give(
            call(typed_name(to_string(instruction.op), type),
                 fmt::format("{}, {}", arguments(instruction), instruction.get<Lane>().index)));
      case Op::MatrixMultiply: {
        const auto matrix = instruction.get<MatrixRef>();
        const std::string_view name =
            matrix == kM16N8K16 ? to_string(instruction.op) : instruction_of(matrix).feature;
        return give(
            call(typed_name(name, operand_type(instruction, 0).scalar), arguments(instruction)));
      }
      case Op::BitSelect:
        if (preamble_.has_intrinsic("bit_select_u32"))
          return give(operator_or_intrinsic(instruction));
        return give(
            {fmt::format("({0} & {2}) | ({1} & ~{2})", nested(0), nested(1), nested(2)), true});
        // clang-format off
      case Op::Add: case Op::Sub: case Op::Mul: case Op::Div: case Op::Rem: case Op::And:
      case Op::Or: case Op::Xor: case Op::Shl: case Op::Shr: case Op::AndOr: case Op::Fma:
      case Op::Sqrt: case Op::Reciprocal: case Op::ReciprocalSqrt: case Op::Exp2: case Op::DotF16:
      case Op::DotShorts: case Op::DotBytes: case Op::DotSignedBytes: case Op::DotBytePairs:
      case Op::Less: case Op::Equal: case Op::Lookup: case Op::LookupBytes: case Op::AnyInWarp:
      case Op::RoundPair:
        // clang-format on
        return give(operator_or_intrinsic(instruction));
    }
  }

  Expression background_call(const Instruction& instruction) {
    const std::string name(to_string(instruction.op));
    const auto text = [&](int index) { return operand(instruction, index).nested(); };
    const auto at = [&](int memory, int index) {
      return fmt::format("{} + {}", name_of(kernel_.memories[memory]), text(index));
    };
    if (const auto* pending = std::get_if<Pending>(&instruction.attribute))
      return call(fmt::format("{}_{}", name, pending->count), "");
    if (const auto* multiply = std::get_if<Multiply>(&instruction.attribute)) {
      return call(typed_name(fmt::format("{}_n{}", name, instruction_of(multiply->matrix).n),
                             operand_type(instruction, 0).scalar),
                  fmt::format("{}, {}, {}, {}, {}", text(0), name_of(kernel_.memories[multiply->b]),
                              text(1), multiply->pitch, at(multiply->sums, 2)));
    }
    const auto& [to, from, signals, bulk] = instruction.get<Copy>();
    const std::string kind = name + (bulk ? "_bulk" : "");
    if (instruction.op == Op::AwaitCopy)
      return call(kind, fmt::format("{}, {}", at(signals, 0), text(1)));
    if (instruction.op == Op::PrepareSignals) {
      const Memory& array = kernel_.memories[signals];
      return call(kind, fmt::format("{}, {}, {}", name_of(array), array.size, kernel_.threads));
    }
    return call(kind,
                fmt::format("{}, {}, {} * {}, {}, {}", at(to, 0), at(from, 1), text(2),
                            kernel_.memories[to].element_bytes(), at(signals, 3), kernel_.threads));
  }

  Expression operator_or_intrinsic(const Instruction& instruction) {
    const std::optional<std::string_view> infix = infix_of(instruction.op);
    if (!infix || is_half(instruction.type.scalar)) {
      return call(typed_name(to_string(instruction.op), instruction.type), arguments(instruction));
    }
    return {fmt::format("{} {} {}", operand(instruction, 0).nested(), *infix,
                        operand(instruction, 1).nested()),
            true};
  }

  void define(const Instruction& instruction, Expression value) {
    ValueState& state = values_[instruction.result];
    const bool trivial = instruction.op == Op::Constant || instruction.op == Op::Parameter ||
                         instruction.op == Op::Extract;
    if (trivial ||
        (is_pure(instruction.op) && state.uses == 1 && value.text.size() <= kMaxInlineLength)) {
      state.expression = std::move(value);
      return;
    }
    state.expression = {fresh_name('v')};
    line("const {} {} = {};", preamble_.type(instruction.type), state.expression.text, value.text);
  }

  Expression literal(Type type, std::uint64_t bits) {
    if (type.is_vector()) {
      const Type storage = storage_of(type);
      for (int width = bits_of(type.scalar); width < bits_of(storage.scalar); width *= 2) {
        bits |= bits << width;
      }
      Expression lane = literal(storage.scalar, bits);
      if (!storage.is_vector()) return lane;
      return vector(storage,
                    fmt::to_string(fmt::join(std::vector(storage.lanes, lane.text), ", ")));
    }
    switch (type.scalar) {
      case Scalar::Bool: return {bits != 0 ? "true" : "false"};
      case Scalar::U32: return {bits < 32 ? fmt::format("{}u", bits) : fmt::format("{:#x}u", bits)};
      case Scalar::I32:
      case Scalar::I64: {
        const std::int64_t number = as_integer(type.scalar, bits);
        // C has no literal for the most negative integer.
        if (number < -0x7fffffff)
          return cast(type, fmt::format("{:#x}u{}", bits, dialect_.i64_suffix));
        return {fmt::format("{}{}", number, type == Scalar::I64 ? dialect_.i64_suffix : ""),
                number < 0};
      }
      case Scalar::F32: {
        const float number = as_float(Scalar::F32, bits);
        if (!std::isfinite(number)) return call("bitcast_u32_f32", literal(Scalar::U32, bits).text);
        return {fmt::format("{:#}f", number), std::signbit(number)};
      }
      default: return cast(type, fmt::format("{:#x}", bits));
    }
  }

  Expression conversion(const Instruction& instruction) {
    Type from = operand_type(instruction, 0);
    Type to = instruction.type;
    const Expression& value = operand(instruction, 0);
    if (instruction.op == Op::Bitcast) {
      from = storage_of(from);
      to = storage_of(to);
    }
    if (from == to) return value;
    const int integers = int{is_integer(from.scalar)} + int{is_integer(to.scalar)};
    if (integers >= (instruction.op == Op::Convert ? 1 : 2)) return cast(to, value.nested());
    return call(fmt::format("{}_{}_{}", to_string(instruction.op), to_string(from), to_string(to)),
                value.text);
  }

  Expression load(const Instruction& instruction) {
    // Streaming is a hint, so a dialect may lack it for some widths.
    const std::string name = "load_streaming_" + to_string(storage_of(instruction.type));
    if (instruction.get<Access>().streaming && preamble_.has_intrinsic(name)) {
      return call(name, address(instruction));
    }
    return {place(instruction, instruction.type)};
  }

  // The lvalue that a load or a store of `type` accesses.
  std::string place(const Instruction& instruction, Type type) {
    const Memory& array = memory(instruction);
    if (type == array.element) {
      return fmt::format("{}[{}]", name_of(array), operand(instruction, 0).text);
    }
    return fmt::format("*({})({})", pointer(array, type), address(instruction));
  }

  std::string address(const Instruction& instruction) const {
    return fmt::format("{} + {}", name_of(memory(instruction)), operand(instruction, 0).nested());
  }

  std::string pointer(const Memory& array, Type type) {
    std::string_view space;
    if (array.is_global()) space = dialect_.global_space;
    if (array.space == Space::Shared) space = dialect_.shared_space;
    return fmt::format("{}{}{}{}*", space, space.empty() ? "" : " ",
                       array.space == Space::Input ? "const " : "", preamble_.type(type));
  }

  std::string spell_pointer(std::string_view format, const Memory& array) {
    return fmt::format(fmt::runtime(format), fmt::arg("type", pointer(array, array.element)),
                       fmt::arg("name", name_of(array)));
  }

  std::string spell_array(std::string_view format, const Memory& array) {
    return fmt::format(fmt::runtime(format), fmt::arg("type", preamble_.type(array.element)),
                       fmt::arg("name", name_of(array)), fmt::arg("size", array.size));
  }

  Expression cast(Type type, std::string_view text) {
    return {fmt::format("({}){}", preamble_.type(type), text)};
  }

  Expression vector(Type type, const std::string& lanes) {
    return {fmt::format(fmt::runtime(dialect_.vector_literal),
                        fmt::arg("type", preamble_.type(type)), fmt::arg("lanes", lanes))};
  }

  Expression call(const std::string& name, const std::string& arguments) {
    preamble_.use_intrinsic(name);
    return {fmt::format("{}({})", name, arguments)};
  }

  std::string arguments(const Instruction& instruction) const {
    std::vector<std::string_view> texts;
    texts.reserve(instruction.operands.size());
    for (const ValueId id : instruction.operands) texts.emplace_back(values_[id].expression.text);
    return fmt::to_string(fmt::join(texts, ", "));
  }

  const Expression& operand(const Instruction& instruction, int index) const {
    return values_[instruction.operands[index]].expression;
  }
  Type operand_type(const Instruction& instruction, int index) const {
    return kernel_.value_types[instruction.operands[index]];
  }
  const Memory& memory(const Instruction& instruction) const {
    return kernel_.memories[instruction.get<Access>().memory];
  }
  std::string name_of(const auto& declared) const {
    return declared.name + std::string(dialect_.name_suffix);
  }
  std::string variable(VariableRef ref) const {
    return fmt::format("{}_{}", kernel_.variables[ref.index].name, ref.index);
  }

  std::string fresh_name(char stem) {
    std::string name = fmt::format("{}{}", stem, next_name_++);
    return taken_.contains(name) ? fresh_name(stem) : name;
  }

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    body_.append(2 * depth_, ' ');
    body_ += fmt::format(format, std::forward<Args>(args)...);
    body_ += '\n';
  }
  void open(const std::string& header) {
    line("{} {{", header);
    ++depth_;
  }
  void close() {
    --depth_;
    line("}}");
  }

  const Kernel& kernel_;
  const Dialect& dialect_;
  Preamble preamble_;
  std::vector<ValueState> values_;
  std::string body_;
  std::size_t depth_ = 0;
  int next_name_ = 0;
  std::set<std::string> taken_ = {"i32", "i64"};  // What a generated name must not hide.
};

}  // namespace

std::string print_c(const Kernel& kernel, const Dialect& dialect) {
  return Printer(kernel, dialect).print();
}

}  // namespace kiln::codegen
