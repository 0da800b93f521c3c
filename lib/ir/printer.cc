#include <array>
#include <utility>

#include <fmt/format.h>

#include "lib/ir/evaluate.h"
#include "lib/ir/ir.h"
#include "lib/support/overloaded.h"

namespace kiln::ir {
namespace {

std::string literal_text(Scalar scalar, Literal literal) {
  if (is_float(scalar)) return fmt::to_string(as_float(scalar, literal.bits));
  if (is_signed(scalar) || literal.bits < 256) {
    return fmt::to_string(as_integer(scalar, literal.bits));
  }
  return fmt::format("{:#x}", literal.bits);
}

template <typename Declaration>
std::string name_at(const std::vector<Declaration>& declarations, int index) {
  return static_cast<std::size_t>(index) < declarations.size() ? declarations[index].name : "?";
}

std::string attribute_text(const Kernel& kernel, const Instruction& instruction) {
  using Text = std::string;
  const auto name = [&](int memory) { return name_at(kernel.memories, memory); };
  return std::visit(
      Overloaded{
          [](std::monostate) -> Text { return ""; },
          [&](Literal literal) -> Text { return literal_text(instruction.type.scalar, literal); },
          [](ParameterRef parameter) -> Text { return fmt::to_string(parameter.index); },
          [&](VariableRef variable) -> Text {
            return fmt::format("{}.{}", name_at(kernel.variables, variable.index), variable.index);
          },
          [](TableRef table) -> Text { return fmt::format("table {}", table.index); },
          [](MatrixRef matrix) -> Text { return fmt::format("instruction {}", matrix.index); },
          [](Lane lane) -> Text { return fmt::format("lane {}", lane.index); },
          [](Axis axis) -> Text { return axis == Axis::X ? "x" : "y"; },
          [&](Access access) -> Text {
            return (access.streaming ? "streaming " : "") + name(access.memory);
          },
          [&](Copy copy) -> Text {
            return fmt::format("{}{} from {} on {}", copy.bulk ? "bulk " : "", name(copy.to),
                               name(copy.from), name(copy.signals));
          },
          [&](Multiply multiply) -> Text {
            return fmt::format("instruction {}, {} pitch {} into {}", multiply.matrix.index,
                               name(multiply.b), multiply.pitch, name(multiply.sums));
          },
          [&](TileMultiply tiles) -> Text {
            return fmt::format("instruction {} by {}x{}x{}, {} pitch {} and {} {} {}",
                               tiles.matrix.index, tiles.down, tiles.across, tiles.deep,
                               name(tiles.a), tiles.a_pitch, name(tiles.b),
                               tiles.adds ? "onto" : "into", name(tiles.sums));
          },
          [](Pending pending) -> Text { return fmt::format("pending {}", pending.count); },
          [](Loop loop) -> Text {
            return fmt::format("{}step {}", loop.unroll ? "unrolled " : "", loop.step);
          },
      },
      instruction.attribute);
}

std::string declaration(const Memory& memory) {
  static constexpr std::array kSpaces = {"input", "output", "shared", "private"};
  return fmt::format("{}{} {}: {}[{}]",
                     memory.constant  ? "constant "
                     : memory.dynamic ? "dynamic "
                                      : "",
                     kSpaces.at(static_cast<std::size_t>(memory.space)), memory.name,
                     to_string(Type(memory.element)),
                     memory.is_global() ? "" : fmt::to_string(memory.size));
}

void print(const Kernel& kernel, const Region& region, const std::string& indent,
           std::string& text) {
  for (const Instruction& instruction : region) {
    text += indent + to_string(kernel, instruction);
    for (const Region& nested : instruction.regions) {
      const bool first = &nested == instruction.regions.data();
      if (!first && nested.empty()) continue;
      text += first ? " {\n" : " else {\n";
      print(kernel, nested, indent + "  ", text);
      text += indent + "}";
    }
    text += '\n';
  }
}

}  // namespace

std::string to_string(const Kernel& kernel, const Instruction& instruction) {
  std::string text;
  if (instruction.result != kNoValue) {
    text = fmt::format("%{}: {} = ", instruction.result, to_string(instruction.type));
  }
  text += to_string(instruction.op);
  const char* separator = " ";
  if (const std::string attribute = attribute_text(kernel, instruction); !attribute.empty()) {
    text += std::exchange(separator, ", ") + attribute;
  }
  for (const ValueId operand : instruction.operands) {
    text += fmt::format("{}%{}", std::exchange(separator, ", "), operand);
  }
  return text;
}

std::string to_string(const Kernel& kernel) {
  std::vector<std::string> parameters;
  for (const Parameter& parameter : kernel.parameters) {
    if (const auto* scalar = std::get_if<ScalarParameter>(&parameter)) {
      parameters.push_back(fmt::format("{}: {}", scalar->name, to_string(Type(scalar->type))));
    } else {
      parameters.push_back(
          declaration(kernel.memories.at(std::get<PointerParameter>(parameter).memory)));
    }
  }
  std::string text = fmt::format("kernel {}({}) threads {} {{\n", kernel.name,
                                 fmt::join(parameters, ", "), kernel.threads);
  for (const Memory& memory : kernel.memories) {
    if (!memory.is_global()) text += fmt::format("  {}\n", declaration(memory));
  }
  for (std::size_t i = 0; i < kernel.tables.size(); ++i) {
    text += fmt::format("  table {}: {:#x}\n", i, fmt::join(kernel.tables[i], ", "));
  }
  print(kernel, kernel.body, "  ", text);
  return text + "}\n";
}

}  // namespace kiln::ir
