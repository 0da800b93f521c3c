#pragma once

// The operations. A description holds what is fixed when a kernel is compiled, and its arguments
// hold what may change from one launch to the next.
//
// Pointers are in the device's memory and need only be aligned to their element. Strides are the
// distance between rows in elements; 0 means that the rows are dense. An output may not overlap
// an input.

#include <cstdint>
#include <optional>
#include <variant>

#include "kiln/dtype.h"
#include "kiln/export.h"
#include "kiln/formula.h"
#include "kiln/weights.h"

namespace kiln {

/// `y = formula(x + bias)`, evaluated in f32 and rounded once.
struct KILN_API Activation {
  Formula formula = Formula::named("gelu");
  std::int64_t cols = 0;     ///< The width of x. A gated formula halves it.
  DType dtype = DType::F16;  ///< Of x, the bias and y: f32, f16 or bf16.
  bool bias = false;

  std::int64_t output_cols() const;
};

struct ActivationArgs {
  std::int64_t rows = 1;
  const void* x = nullptr;     ///< `[rows, cols]`
  const void* bias = nullptr;  ///< `[cols]`
  void* y = nullptr;           ///< `[rows, output_cols()]`
  std::int64_t x_stride = 0;
  std::int64_t y_stride = 0;
};

/// `y = activation(x * transpose(w) + bias)`, summed in f32 and rounded once.
struct KILN_API Gemv {
  WeightType weights{};
  DType dtype = DType::F16;  ///< Of x, the bias and y: f32, f16 or bf16.
  bool bias = false;
  std::optional<Formula> activation{};  ///< If gated, the first n / 2 channels are the gate.

  std::int64_t output_cols() const;
};

struct GemvArgs {
  std::int64_t rows = 1;
  const void* x = nullptr;        ///< `[rows, k]`
  const void* weights = nullptr;  ///< As `GemvKernel::pack` wrote them; aligned to 16 bytes.
  const void* bias = nullptr;     ///< `[n]`
  void* y = nullptr;              ///< `[rows, output_cols()]`
  std::int64_t x_stride = 0;
  std::int64_t y_stride = 0;
};

/// Later releases add alternatives, so give every visitor a catch-all.
using Operation = std::variant<Activation, Gemv>;

}  // namespace kiln
