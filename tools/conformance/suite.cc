#include "tools/conformance/suite.h"

#include <utility>
#include <variant>

#include <fnmatch.h>

#include "kiln/by_name.h"

namespace kiln::conformance {

void add(CaseList& list, const Operation& op, std::initializer_list<Launch> launches) {
  for (const Launch& launch : launches) {
    Case& test = list.emplace_back(Case{"", op, launch.rows, launch.layout, launch.values,
                                        launch.invariance, launch.every_batch, launch.numbers,
                                        launch.parameters, launch.in_place, launch.transposed});
    test.name = name_of(test);
  }
}

std::vector<Case> cases(const std::string& glob) {
  CaseList list;
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    (suite_of(std::variant_alternative_t<I, Operation>{}).add_cases(list), ...);
  }(std::make_index_sequence<std::variant_size_v<Operation>>());

  std::erase_if(list,
                [&](const Case& test) { return fnmatch(glob.c_str(), test.name.c_str(), 0) != 0; });
  return list;
}

std::string name_of(const Case& test) {
  return std::visit([&](const auto& op) { return suite_of(op).spell(op, test); }, test.op) +
         flag(test.in_place, "in_place") + flag(!test.transposed.empty(), "transposed") +
         flag(test.layout == Layout::Strided, "strided") +
         flag(test.layout == Layout::Misaligned, "misaligned") +
         flag(test.values == Values::Extreme, "extreme") +
         flag(test.values == Values::Huge, "huge") + flag(test.values == Values::Tiny, "tiny") +
         flag(test.values == Values::Bytes, "bytes") +
         flag(test.values == Values::CancellingOffsets, "cancelling") +
         flag(test.values == Values::HugeWeights, "huge_weights") +
         flag(test.values == Values::TinyWeights, "tiny_weights") +
         flag(test.every_batch, "every_batch") + flag(test.invariance, "invariance");
}

Inputs make_inputs(const Case& test, std::uint64_t seed) {
  Random random(seed, test.name);
  Inputs inputs = std::visit(
      [&](const auto& op) { return suite_of(op).draw_inputs(op, test, random); }, test.op);
  inputs.numbers = test.numbers;
  inputs.parameters = test.parameters;
  return inputs;
}

Inputs last_rows(const Operation& op, Inputs inputs, std::int64_t count) {
  for (const OperandInfo& operand : operands_of(op)) {
    if (operand.rows != kEachRow || !inputs.tensors.contains(operand.name)) continue;
    Matrix& matrix = inputs.tensors.at(operand.name);
    matrix = matrix.slice(matrix.rows - count, count);
  }
  return inputs;
}

Expectations reference(const Operation& op, const Inputs& inputs, Path path) {
  return std::visit([&](const auto& own) { return suite_of(own).reference(own, inputs, path); },
                    op);
}

}  // namespace kiln::conformance
