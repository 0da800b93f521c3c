#pragma once

// An operation is declared once, in its own folder. Its checks, its keys, its JSON, the parameters
// of its kernels and every way to launch it follow from that. docs/extending.md shows how.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/ops.h"

#include "lib/ops/plan.h"
#include "lib/ops/signature.h"
#include "lib/weights/type.h"

namespace kiln::ops {

/// A dtype that is `usual` unless it is set.
struct OtherDType {
  std::optional<DType>* value;
  const DType* usual;
  bool may_be_fp8 = false;

  DType get() const { return value->value_or(*usual); }
};

/// A member of an operation's struct. An integer is an extent, and a dtype is that of floats.
struct Field {
  std::string_view name;
  std::variant<bool*, std::int64_t*, DType*, OtherDType, Rounding*, Formula*,
               std::optional<Formula>*, std::optional<Quantization>*, WeightType*, Gemv*, Score*,
               std::optional<std::int64_t>*, std::optional<Pairing>*, std::optional<WeightType>*>
      value;
  std::string_view help{};   ///< For its option, unless an operand of its name explains it.
  std::string_view label{};  ///< Stands before its value in the operation's text.
};

/// One family's way to run an operation on a target.
struct Strategy {
  Family family;
  std::string_view why_not;  ///< Empty if it can.
  /// Schedules every size class. The result refers to neither the operation nor the target.
  std::function<Plan()> plan;
};

template <typename Op>
struct Definition {
  std::string_view kind;
  std::string_view summary;
  /// In the order of the operation's text. Bundles store that text, so a new field must add
  /// nothing to it while it has its default.
  std::vector<Field> (*fields)(Op& op);
  /// Throws if fields that are each valid do not go together. It may be null.
  void (*check)(const Op& op);
  /// It must return for any values of the fields.
  Signature (*signature)(const Op& op);
  /// The preferred one first. They refer to both arguments.
  std::vector<Strategy> (*strategies)(const Op& op, const Target& target);
};

Definition<Activation> definition_of(const Activation& op);
Definition<Gemv> definition_of(const Gemv& op);
Definition<Gemm> definition_of(const Gemm& op);
Definition<Dequantize> definition_of(const Dequantize& op);
Definition<Embedding> definition_of(const Embedding& op);
Definition<Norm> definition_of(const Norm& op);
Definition<Route> definition_of(const Route& op);
Definition<Experts> definition_of(const Experts& op);
Definition<ExpertGemv> definition_of(const ExpertGemv& op);
Definition<Attention> definition_of(const Attention& op);
Definition<Argmax> definition_of(const Argmax& op);

/// One of each kind, with its defaults.
std::vector<Operation> every_kind();

std::string_view kind_of(const Operation& op);
std::string_view summary_of(const Operation& op);
std::vector<Field> fields_of(Operation& op);
Signature signature_of(const Operation& op);
std::vector<Strategy> strategies_of(const Operation& op, const Target& target);

/// `op` for the form that version 1 of bundles had for its weights, if that is another.
std::optional<Operation> with_widened_weights(Operation op);

/// Throws unless `width` values can be paired as `formula` pairs them.
void check_width(const Formula& formula, std::string_view name, std::int64_t width);
void check_epsilon(float epsilon);

}  // namespace kiln::ops

namespace kiln {

/// Throws if the operation breaks a rule.
void validate(const Operation& op);

/// Text that differs whenever the operations' kernels do, and so can key a cache or a bundle.
std::string to_string(const Operation& op);

}  // namespace kiln
