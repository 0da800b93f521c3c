#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kiln/dtype.h"
#include "kiln/export.h"
#include "kiln/formula.h"
#include "kiln/weights.h"

namespace kiln {

struct GemvArgs;

/// A product with quantised weights, and what surrounds it in a decoder. Every part is optional:
///
///     h = x + x_residual                      rounded to `dtype`, and written to x_sum
///     a = h / sqrt(mean(h^2) + epsilon) * x_scale
///     y = activation(alpha * a * transpose(w) + bias) + residual
///
/// Sums are in f32, and y is rounded once.
struct KILN_API Gemv {
  using Args = GemvArgs;

  WeightType weights{};
  DType dtype = DType::F16;  ///< f32, f16 or bf16: of every tensor but y and the residual.
  bool bias = false;
  std::optional<Formula> activation{};  ///< A gated one pairs output channels, and halves y.
  bool residual = false;
  bool x_scale = false;  ///< The weight of the norm, or any other scale for each input channel.
  bool rms_norm = false;
  bool x_residual = false;              ///< Needs `rms_norm`.
  std::optional<DType> output_dtype{};  ///< Of y and the residual; by default `dtype`.
  /// Allows `a` to be rounded to 8-bit integers, with a scale for every 32. That is several times
  /// as fast on a CPU, and coarser than the accuracy promise; see docs/cpu.md.
  bool int8_activations = false;
  /// For weights with an activation order, lets NVIDIA's tensor cores gather x into a workspace,
  /// instead of in every block. That is faster, and still batch-invariant. A `Gemm` always does it.
  bool gather_once = false;

  std::int64_t output_cols() const;
  DType y_dtype() const;
};

/// A `Gemv` for any number of rows, on the same packed weights: `Gemm{gemv}`. It takes whichever
/// kernels are faster for a launch's rows, and may need a workspace. A row's bits are the same in
/// every run, but may depend on the size of its batch, and each weight may be rounded to `dtype`.
/// With `int8_activations`, a CPU with AMX may round both factors to bf16 instead.
struct KILN_API Gemm : Gemv {};

template <typename Op>
class KernelFor;
using GemmKernel = KernelFor<Gemm>;

struct GemvArgs {
  std::int64_t rows = 1;
  const void* x = nullptr;        ///< `[rows, k]`
  const void* weights = nullptr;  ///< As `GemvKernel::pack` wrote them; aligned to 16 bytes.
  const void* bias = nullptr;     ///< `[n]`
  /// `[rows, output_cols()]`. It may be the residual itself, if both have the same stride.
  void* y = nullptr;
  std::int64_t x_stride = 0;
  std::int64_t y_stride = 0;
  float alpha = 1;
  /// In host memory: a value for each of the activation's parameters, or none for their defaults.
  std::span<const float> parameters{};
  const void* residual = nullptr;  ///< `[rows, output_cols()]`
  std::int64_t residual_stride = 0;
  const void* x_scale = nullptr;  ///< `[k]`
  float epsilon = 1e-6F;
  const void* x_residual = nullptr;  ///< `[rows, k]`
  std::int64_t x_residual_stride = 0;
  void* x_sum = nullptr;  ///< `[rows, k]`, given with `x_residual`. It overlaps neither summand.
  std::int64_t x_sum_stride = 0;
  std::int64_t expert = 0;  ///< The matrix of a stack to multiply by.
};

}  // namespace kiln
