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

struct FormulaFlags {
  std::optional<Formula> act;
  std::optional<std::string> expr;
  std::vector<FormulaParameter> parameters;
  std::optional<Pairing> pairing;
};

/// Nothing if neither `--act` nor `--expr` was given.
std::optional<Formula> resolve(const FormulaFlags& flags);

/// The value of `--quant-per` that gives each row a single scale.
inline constexpr std::int64_t kPerToken = 0;

struct QuantizationFlags {
  float scale = -1;  ///< Paddle's: if it is positive, the quantisation is static.
  int round_type = 0;
  std::optional<DType> dtype;  ///< With one, the quantisation is dynamic.
  std::int64_t group = kPerToken;
  bool power_of_two = false;
  QuantizationArgs limits;
};

struct ActivationFlags {
  Activation op;  ///< The other members fill in the rest of it.
  FormulaFlags formula;
  bool output_bias = false;
  QuantizationFlags quantization;
};

paddle::Mapping resolve(const ActivationFlags& flags);

struct GemvFlags {
  Gemv op;  ///< Its activation comes from `formula`.
  FormulaFlags formula;
  bool is_gemm = false;
};

Gemv resolve(const GemvFlags& flags);

inline Operation as_product(const Gemv& op, bool is_gemm) {
  return is_gemm ? Operation(Gemm{op}) : Operation(op);
}

/// The matrix has the dtype of the GEMV's output.
struct DequantizeFlags {
  GemvFlags gemv;
};

/// The flags of any other kind set its fields directly.
using OperationFlags = std::variant<ActivationFlags, GemvFlags, DequantizeFlags, Operation>;

Operation resolve(const OperationFlags& flags);

}  // namespace kiln::cli
