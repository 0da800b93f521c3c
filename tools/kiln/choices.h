#pragma once

// Operations as a command line gives them. `run`, `emit`, `compile` and `supports` resolve them
// alike, so the same options name the same kernel in each.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kiln/formula.h"
#include "kiln/ops.h"
#include "kiln/paddle.h"

namespace kiln::cli {

struct FormulaChoice {
  std::optional<Formula> act;
  std::optional<std::string> expr;
  std::vector<FormulaParameter> parameters;
  std::optional<Pairing> pairing;
};

/// Nothing if neither `--act` nor `--expr` was given.
std::optional<Formula> resolve(const FormulaChoice& choice);

/// The value of `--quant-per` that gives each row a single scale.
inline constexpr std::int64_t kPerToken = 0;

struct QuantizationChoice {
  float scale = -1;  ///< Paddle's: if it is positive, the quantisation is static.
  int round_type = 0;
  std::optional<DType> dtype;  ///< With one, the quantisation is dynamic.
  std::int64_t group = kPerToken;
  bool power_of_two = false;
  QuantizationArgs limits;
};

struct ActivationChoice {
  Activation op;  ///< But for what the other members say.
  FormulaChoice formula;
  bool output_bias = false;
  QuantizationChoice quantization;
};

paddle::Mapping resolve(const ActivationChoice& choice);

struct GemvChoice {
  Gemv op;  ///< But for its activation.
  FormulaChoice formula;
};

Gemv resolve(const GemvChoice& choice);

/// The matrix has the dtype of the GEMV's output.
struct DequantizeChoice {
  GemvChoice gemv;
};

using OperationChoice = std::variant<ActivationChoice, GemvChoice, DequantizeChoice>;

Operation resolve(const OperationChoice& choice);

}  // namespace kiln::cli
