#include "lib/ops/definition.h"

#include <utility>

#include <fmt/format.h>

#include "lib/ops/json.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/support/overloaded.h"

namespace kiln {
namespace {

using ops::Field;
using ops::OtherDType;

void validate_dtype(std::string_view name, DType dtype) {
  require(is_float(dtype), "the {} is {}, but must be f32, f16 or bf16", name, to_string(dtype));
}

void validate_quantization(const Quantization& quantization) {
  require_known("ScaleMode", quantization.mode, ScaleMode::PerGroup);
  require_known("Ties", quantization.ties, Ties::AwayFromZero);
  const bool is_static = quantization.mode == ScaleMode::Static;
  require(quantization.dtype == DType::I8 || quantization.dtype == DType::F8E4M3,
          "the quantised dtype is {}, but must be i8 or f8e4m3", to_string(quantization.dtype));
  require(quantization.mode != ScaleMode::PerGroup ||
              (quantization.group >= 1 && quantization.group <= kMaxExtent),
          "the quantisation group is {}, but must be between 1 and {}", quantization.group,
          kMaxExtent);
  require(!is_static || !quantization.power_of_two,
          "power_of_two rounds a dynamic scale, but the scale is static");
}

void validate_field(const Field& field) {
  const auto extent = [&](const std::int64_t* value) {
    require(*value >= 1 && *value <= kMaxExtent, "{} is {}, but must be between 1 and {}",
            field.name, *value, kMaxExtent);
  };
  std::visit(
      Overloaded{extent, [](bool*) {}, [](Formula*) {}, [](std::optional<Formula>*) {},
                 [&](DType* dtype) { validate_dtype(field.name, *dtype); },
                 [&](OtherDType dtype) {
                   if (!dtype.may_be_fp8 || dtype.get() != DType::F8E4M3)
                     validate_dtype(field.name, dtype.get());
                 },
                 [](Rounding* how) { require_known("Rounding", *how, Rounding::Stepwise); },
                 [](std::optional<Quantization>* how) {
                   if (*how) validate_quantization(**how);
                 },
                 [](WeightType* type) { validate(*type); }, [](Gemv* gemv) { validate(*gemv); },
                 [](Score* score) { require_known("Score", *score, Score::SqrtSoftplus); },
                 [&](std::optional<std::int64_t>* value) {
                   if (*value) extent(&**value);
                 },
                 [](std::optional<Pairing>* how) {
                   if (*how) require_known("Pairing", **how, Pairing::Interleaved);
                 },
                 [](std::optional<WeightType>* type) {
                   if (*type) validate(**type);
                 }},
      field.value);
}

std::string_view flag(bool present, std::string_view text) { return present ? text : ""; }

std::string formula_text(const Formula& formula) {
  std::string text = formula.name();
  if (formula.name() != formula.text()) return text;  // A built-in one.
  for (const FormulaParameter& parameter : formula.parameters()) text += " $" + parameter.name;
  return fmt::format("[{}]{}{}", text,
                     flag(formula.pairing() == Pairing::GateSecond, " gate_second"),
                     flag(formula.pairing() == Pairing::Interleaved, " interleaved"));
}

std::string quantization_text(const Quantization& quantization) {
  return fmt::format("{} {}{}{}", to_string(quantization.dtype),
                     quantization.mode == ScaleMode::Static ? "static"
                     : quantization.mode == ScaleMode::PerRow
                         ? "per_row"
                         : fmt::format("group={}", quantization.group),
                     flag(quantization.ties == Ties::AwayFromZero, " ties_away"),
                     flag(quantization.power_of_two, " power_of_two"));
}

// Empty for an optional part that the operation lacks.
std::string text_of(const Field& field) {
  using Text = std::string;
  return std::visit(
      Overloaded{
          [&](bool* set) { return Text(flag(*set, field.name)); },
          [&](std::int64_t* value) { return fmt::format("{}={}", field.name, *value); },
          [](DType* dtype) { return Text(to_string(*dtype)); },
          [](OtherDType dtype) {
            return Text(flag(dtype.get() != *dtype.usual, to_string(dtype.get())));
          },
          [](Rounding* how) { return Text(flag(*how == Rounding::Stepwise, "stepwise")); },
          [](Formula* formula) { return formula_text(*formula); },
          [](std::optional<Formula>* formula) { return *formula ? formula_text(**formula) : ""; },
          [](std::optional<Quantization>* how) { return *how ? quantization_text(**how) : ""; },
          [](WeightType* type) { return to_string(*type); },
          [](Gemv* gemv) { return to_string(*gemv); },
          [](Score* score) { return io::name_of(*score, ops::kScores).get<Text>(); },
          [&](std::optional<std::int64_t>* value) {
            return *value ? fmt::format("{}={}", field.name, **value) : "";
          },
          [](std::optional<Pairing>* how) {
            return *how ? io::name_of(**how, ops::kPairings).get<Text>() : "";
          },
          [](std::optional<WeightType>* type) { return *type ? to_string(**type) : ""; }},
      field.value);
}

}  // namespace

std::vector<Operation> ops::every_kind() {
  return []<std::size_t... I>(std::index_sequence<I...>) {
    return std::vector{Operation(std::in_place_index<I>)...};
  }(std::make_index_sequence<std::variant_size_v<Operation>>());
}

std::string_view ops::kind_of(const Operation& op) {
  return std::visit([](const auto& own) { return definition_of(own).kind; }, op);
}

std::string_view ops::summary_of(const Operation& op) {
  return std::visit([](const auto& own) { return definition_of(own).summary; }, op);
}

std::vector<Field> ops::fields_of(Operation& op) {
  return std::visit([](auto& own) { return definition_of(own).fields(own); }, op);
}

ops::Signature ops::signature_of(const Operation& op) {
  return std::visit([](const auto& own) { return definition_of(own).signature(own); }, op);
}

std::vector<ops::Strategy> ops::strategies_of(const Operation& op, const Target& target) {
  return std::visit([&](const auto& own) { return definition_of(own).strategies(own, target); },
                    op);
}

std::optional<Operation> ops::with_widened_weights(Operation op) {
  for (const Field& field : fields_of(op)) {
    WeightType* type = nullptr;
    if (auto* const* own = std::get_if<WeightType*>(&field.value)) type = *own;
    if (auto* const* gemv = std::get_if<Gemv*>(&field.value)) type = &(*gemv)->weights;
    if (const auto wide = type != nullptr ? widened(*type) : std::nullopt) {
      *type = *wide;
      return op;
    }
  }
  return std::nullopt;
}

void ops::check_width(const Formula& formula, std::string_view name, std::int64_t width) {
  require(!formula.gated() || width % 2 == 0,
          "{} is {}, but must be even: {} gates one half of a row with the other", name, width,
          formula.name());
}

void ops::check_epsilon(float epsilon) {
  require(epsilon >= 0, "epsilon is {}, but cannot be negative", epsilon);
}

void validate(const Operation& op) {
  Operation copy = op;
  for (const Field& field : ops::fields_of(copy)) validate_field(field);
  const auto check = [](const auto& own) {
    if (const auto function = ops::definition_of(own).check) function(own);
  };
  std::visit(check, op);
}

std::string to_string(const Operation& op) {
  Operation copy = op;
  std::string text(ops::kind_of(op));
  for (const Field& field : ops::fields_of(copy)) {
    const std::string value = text_of(field);
    if (value.empty()) continue;
    text += field.label.empty() ? " " + value : fmt::format(" {} {}", field.label, value);
  }
  return text;
}

std::vector<OperandInfo> operands_of(const Operation& op) {
  validate(op);
  return ops::signature_of(op).operands();
}

}  // namespace kiln
