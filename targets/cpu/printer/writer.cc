#include "targets/cpu/printer/writer.h"

#include <vector>

#include <fmt/format.h>

#include "lib/ir/evaluate.h"

namespace kiln::cpu {

using namespace ir;

std::string llvm_type(Type type, std::string_view scalar) {
  std::string element(scalar);
  if (scalar.empty()) {
    element = type.scalar == Scalar::F32 ? "float" : fmt::format("i{}", bits_of(type.scalar));
  }
  return type.is_vector() ? fmt::format("<{} x {}>", type.lanes, element) : element;
}

LlvmValue llvm_constant(Type type, std::uint64_t bits) {
  if (type.is_vector()) {
    return {type, fmt::format("splat ({})", llvm_constant(type.scalar, bits).typed())};
  }
  if (type == Scalar::F32) return {type, fmt::format("bitcast (i32 {} to float)", bits)};
  return {type, fmt::to_string(as_integer(type.scalar, bits))};
}

LlvmValue llvm_constant(Scalar scalar, std::span<const std::uint32_t> numbers) {
  const std::uint64_t mask = (std::uint64_t{1} << bits_of(scalar)) - 1;
  std::vector<std::string> lanes;
  for (const std::uint32_t number : numbers) {
    lanes.push_back(llvm_constant(scalar, number & mask).typed());
  }
  return {{scalar, static_cast<int>(lanes.size())}, fmt::format("<{}>", fmt::join(lanes, ", "))};
}

void LlvmWriter::label(std::string_view stem, std::string_view part) {
  body_ += fmt::format("{}.{}:\n", stem, part);
}

std::string LlvmWriter::fresh_name(std::string_view stem) {
  return fmt::format("{}.{}", stem, next_name_++);
}

LlvmValue LlvmWriter::call(Type result, std::string_view intrinsic,
                           std::span<const LlvmValue> arguments) {
  std::vector<std::string> types;
  std::vector<std::string> operands;
  for (const LlvmValue& argument : arguments) {
    types.push_back(llvm_type(argument.type));
    operands.push_back(argument.typed());
  }
  const std::string function = fmt::format("{} @llvm.{}", llvm_type(result), intrinsic);
  declarations_.insert(fmt::format("declare {}({})\n", function, fmt::join(types, ", ")));
  return {result, let("call {}({})", function, fmt::join(operands, ", "))};
}

void LlvmWriter::perform(std::string_view intrinsic, const std::vector<std::string>& arguments) {
  std::vector<std::string> types = arguments;
  for (std::string& type : types) type.resize(type.find(' '));
  declarations_.insert(
      fmt::format("declare void @llvm.{}({})\n", intrinsic, fmt::join(types, ", ")));
  line("call void @llvm.{}({})", intrinsic, fmt::join(arguments, ", "));
}

LlvmValue LlvmWriter::bitcast(const LlvmValue& value, Type type) {
  return {type, let("bitcast {} to {}", value.typed(), llvm_type(type))};
}

LlvmValue LlvmWriter::shuffle(const LlvmValue& a, const LlvmValue& b,
                              std::span<const std::uint32_t> lanes) {
  const LlvmValue mask = llvm_constant(Scalar::U32, lanes);
  return {mask.type.with(a.type.scalar),
          let("shufflevector {}, {}, {}", a.typed(), b.typed(), mask.typed())};
}

}  // namespace kiln::cpu
