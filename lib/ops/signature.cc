#include "lib/ops/signature.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/format.h>

#include "lib/io/diagnostics.h"
#include "lib/ir/ir.h"
#include "lib/support/error.h"
#include "lib/support/vectors.h"
#include "lib/weights/planes.h"

namespace kiln::ops {
namespace {

std::int64_t as_index(std::string_view name, float number) {
  require(number == std::trunc(number) && std::abs(number) < 0x1p24F,
          "{} is {}, but must be an index", name, number);
  return static_cast<std::int64_t>(number);
}

}  // namespace

void Signature::add(std::string_view name, Role role, const void* member, int operand, int plane) {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(member) - start_;
  ensure(offset < sizeof(AnyArgs), "{} is no member of the arguments", name);
  parameters_.push_back({std::string(name), role, offset, operand, plane});
}

void Signature::add_operand(Role role, const void* member, OperandKind kind, OperandInfo info) {
  info.kind = kind;
  add(info.name, role, member, static_cast<int>(operands_.size()));
  operands_.push_back(std::move(info));
}

void Signature::stride(const std::int64_t& member, std::string_view name, std::string_view tensor) {
  add(name, Role::Stride, &member, operand_named(tensor));
}

void Signature::column_stride(const std::int64_t& member, std::string_view name,
                              std::string_view tensor) {
  add(name, Role::ColumnStride, &member, operand_named(tensor));
}

void Signature::add_weights(std::string_view name, std::string_view summary, bool present) {
  operands_.push_back({name, summary, DType::U8, 1, 0, present, {}, OperandKind::Weights});
  if (present) planes_ += Plane::kCount;
}

void Signature::rows(const std::int64_t& member) { add("rows", Role::Rows, &member); }

void Signature::number(const float& member, std::string_view name, std::string_view summary) {
  add_operand(Role::Number, &member, OperandKind::Number,
              {.name = name, .summary = summary, .value = member});
}

void Signature::number(const std::optional<float>& member, std::string_view name,
                       std::string_view summary, float fallback) {
  add_operand(Role::OptionalNumber, &member, OperandKind::Number,
              {.name = name, .summary = summary, .value = fallback});
}

void Signature::weights(const void* const& member, const std::int64_t& expert,
                        const WeightType& type) {
  for (const Plane& plane : planes_of(type)) {
    // A host that launches a binary itself may count on the first five.
    if (plane.id > Plane::Order && !plane.present) continue;
    add(plane.name, Role::Plane, static_cast<const void*>(&member),
        static_cast<int>(operands_.size()), planes_ + plane.id);
  }
  add_weights("weights", "the packed weights", true);
  if (type.experts > 1) {
    add_operand(Role::Index, &expert, OperandKind::Number,
                {.name = "expert", .summary = "the matrix of the stack"});
  }
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(&expert) - start_;
  checks_.emplace_back([offset, count = type.experts](const void* args) {
    const auto given = simd::load<std::int64_t>(static_cast<const std::byte*>(args) + offset);
    require(given >= 0 && given < count, "expert is {}, but must be from 0 to {}", given,
            count - 1);
  });
}

void Signature::stack(const void* const& member, std::string_view name, std::string_view summary,
                      const WeightType* type) {
  const auto* const place = static_cast<const void*>(&member);
  if (type == nullptr) {
    // As an absent tensor, it is refused if it is given.
    add(name, Role::Tensor, place, static_cast<int>(operands_.size()));
    return add_weights(name, summary, false);
  }
  for (const Plane& plane : planes_of(*type)) {
    if (plane.id > Plane::Order && !plane.present) continue;
    add(fmt::format("{}_{}", name, plane.name), Role::Plane, place,
        static_cast<int>(operands_.size()), planes_ + plane.id);
  }
  add_weights(name, summary, true);
}

void Signature::add_peaks() {
  for (Parameter each : std::vector(parameters_)) {
    if (each.role != Role::Plane || each.plane % Plane::kCount != Plane::Codes) continue;
    each.name.replace(each.name.rfind("codes"), std::string::npos, "peaks");
    each.plane += Plane::Peaks;
    parameters_.push_back(each);
  }
}

void Signature::formula(const std::span<const float>& member, const Formula* formula) {
  add("parameters", Role::Formula, &member);
  if (formula == nullptr) return;
  for (const FormulaParameter& each : formula->parameters())
    formula_defaults_.push_back(each.value);
}

std::vector<std::string> Signature::names() const {
  const auto names = parameters_ | std::views::transform(&Parameter::name);
  return {names.begin(), names.end()};
}

Signature Signature::only(const std::vector<std::string_view>& operands) const {
  Signature part = *this;
  std::erase_if(part.parameters_, [&](const Parameter& each) {
    const std::string_view owner = each.operand < 0 ? each.name : operands_[each.operand].name;
    return std::ranges::count(operands, owner) == 0;
  });
  return part;
}

int Signature::operand_named(std::string_view name) const {
  const auto found = std::ranges::find(operands_, name, &OperandInfo::name);
  if (found != operands_.end()) return static_cast<int>(found - operands_.begin());
  fail(ErrorCode::InvalidArgument, "there is no operand {}; the operands are {}", io::quote(name),
       fmt::join(operands_ | std::views::transform(&OperandInfo::name), ", "));
}

AnyArgs Signature::make_args(std::int64_t rows, std::span<const NamedArgument> arguments,
                             std::span<const float> formula_values) const {
  std::array<const NamedArgument*, ir::kMaxParameters> given{};
  for (const NamedArgument& argument : arguments) {
    const int operand = operand_named(argument.name);
    const bool is_number = operands_[operand].kind == OperandKind::Number;
    require(std::exchange(given[operand], &argument) == nullptr, "{} is given twice",
            argument.name);
    require(is_number == std::holds_alternative<float>(argument.value), "{} must be a {}",
            argument.name, is_number ? "number" : "tensor");
  }

  // What no parameter takes is left in these.
  std::array<TensorArgument, ir::kMaxParameters> tensors;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    if (given[i] != nullptr && operands_[i].kind != OperandKind::Number)
      tensors[i] = std::get<TensorArgument>(given[i]->value);
  }
  AnyArgs args = defaults_;
  for (const auto& [name, role, member, operand, plane] : parameters_) {
    if (operand >= 0 && given[operand] == nullptr) continue;
    const auto set = [place = &args.bytes[member]](const auto& value) {
      std::memcpy(place, static_cast<const void*>(&value), sizeof value);
    };
    switch (role) {
      case Role::Tensor:
      case Role::Plane: set(tensors[operand].data); break;
      case Role::Stride: set(std::exchange(tensors[operand].stride, 0)); break;
      case Role::ColumnStride: set(std::exchange(tensors[operand].column_stride, 1)); break;
      case Role::Rows: set(std::exchange(rows, 1)); break;
      case Role::Index: set(as_index(name, std::get<float>(given[operand]->value))); break;
      case Role::Number: set(std::get<float>(given[operand]->value)); break;
      case Role::OptionalNumber: set(std::optional(std::get<float>(given[operand]->value))); break;
      case Role::Formula: set(std::exchange(formula_values, {})); break;
    }
  }
  require(rows == 1, "rows is {}, but a launch of this operation has one", rows);
  require(formula_values.empty(), "parameters are given, but the operation has no formula");
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    const OperandInfo& info = operands_[i];
    require(tensors[i].column_stride == 1 &&
                (tensors[i].stride == 0 || tensors[i].stride == info.cols || info.rows == 1),
            "{} has strides that it may not have", info.name);
  }
  return args;
}

}  // namespace kiln::ops
