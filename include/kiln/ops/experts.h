#pragma once

// Mixtures of experts. Each token has `top_k` slots, and each slot has the id of an expert. The ids
// are in device memory, so a captured launch can be replayed with others. A slot whose id is
// outside the stack reads no weights and gives 0.
//
// With `global_experts`, an id names one of so many experts, and `expert_map` gives its place in
// the stack, or -1 for one that is elsewhere. Both operations need a workspace.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kiln/dtype.h"
#include "kiln/export.h"
#include "kiln/formula.h"
#include "kiln/weights.h"

namespace kiln {

struct ExpertsArgs;
struct ExpertGemvArgs;

/// The experts of a layer. With e as the expert of slot j, and every part optional:
///
///     a   = x / sqrt(mean(x^2) + epsilon) * x_scale
///     h_j = activation(gate[e] * a + gate_bias[e], up[e] * a + up_bias[e])     rounded to `dtype`
///     y   = sum(routing[j] * (down[e] * h_j + down_bias[e])) + residual
///
/// The slots are summed in f32 and in their order, and y is rounded once.
struct KILN_API Experts {
  using Args = ExpertsArgs;

  WeightType up{};  ///< For a gated activation it holds the gate too, unless `gate` is set.
  WeightType down{};
  std::int64_t top_k = 0;
  DType dtype = DType::F16;  ///< f32, f16 or bf16: of x, its scale and the biases.
  Formula activation = Formula::named("swiglu");
  /// How `up` holds the gate; by default as the activation says.
  std::optional<Pairing> pairing{};
  std::optional<WeightType> gate{};  ///< For one that cannot be joined to `up`. That is slower.
  bool up_bias = false;              ///< And the gate's.
  bool down_bias = false;
  bool routing_on_input = false;  ///< Whether the routing weight multiplies `a` instead.
  bool x_scale = false;
  bool rms_norm = false;
  bool residual = false;
  std::optional<std::int64_t> global_experts{};
  std::optional<DType> output_dtype{};  ///< Of y and the residual; by default `dtype`.
  bool int8_activations = false;        ///< As in `Gemv`, for both `a` and h.
  /// Lets many tokens go through a `Gemm`'s kernels. That is faster, but not batch-invariant.
  bool gemm = false;

  DType y_dtype() const { return output_dtype.value_or(dtype); }
};

struct ExpertsArgs {
  std::int64_t rows = 1;              ///< Tokens.
  const void* x = nullptr;            ///< `[rows, up.k]`
  const std::int32_t* ids = nullptr;  ///< `[rows, top_k]`
  const float* routing = nullptr;     ///< `[rows, top_k]`
  // As `ExpertsKernel::pack` wrote them; aligned to 16 bytes.
  const void* gate = nullptr;
  const void* up = nullptr;
  const void* down = nullptr;
  /// `[rows, down.n]`. It may be x or the residual itself, if both have the same shape and stride.
  void* y = nullptr;
  const void* gate_bias = nullptr;  ///< `[experts, gate.n]`
  const void* up_bias = nullptr;    ///< `[experts, up.n]`
  const void* down_bias = nullptr;  ///< `[experts, down.n]`
  const void* x_scale = nullptr;    ///< `[up.k]`
  float epsilon = 1e-6F;
  const void* residual = nullptr;            ///< `[rows, down.n]`
  const std::int32_t* expert_map = nullptr;  ///< `[global_experts]`
  std::span<const float> parameters{};       ///< As in `GemvArgs`.
  std::int64_t x_stride = 0;
  std::int64_t ids_stride = 0;
  std::int64_t routing_stride = 0;
  std::int64_t y_stride = 0;
  std::int64_t residual_stride = 0;
};

/// What a launch of `Experts` reads, on the host. What the operation lacks is empty.
struct ExpertWeights {
  Weights up;
  Weights down;
  std::optional<Weights> gate{};
  std::vector<float> up_bias{};
  std::vector<float> down_bias{};
  std::vector<float> gate_bias{};
  std::vector<std::int32_t> expert_map{};
};

/// One projection of a stack for each slot, as ggml's `mul_mat_id` is:
///
///     y_j = activation(w[e] * x + bias[e])
///
/// It gives the bits of a `Gemv` for that expert.
struct KILN_API ExpertGemv {
  using Args = ExpertGemvArgs;

  WeightType weights{};
  std::int64_t top_k = 0;
  DType dtype = DType::F16;
  bool x_per_slot = false;  ///< If not, the slots of a token share one x.
  bool bias = false;
  std::optional<Formula> activation{};
  std::optional<std::int64_t> global_experts{};
  std::optional<DType> output_dtype{};
  bool int8_activations = false;
};

struct ExpertGemvArgs {
  std::int64_t rows = 1;
  const void* x = nullptr;            ///< `[rows, k]`, or `[rows, top_k * k]`
  const std::int32_t* ids = nullptr;  ///< `[rows, top_k]`
  const void* weights = nullptr;
  void* y = nullptr;           ///< `[rows, top_k * n]`; a gated activation halves n.
  const void* bias = nullptr;  ///< `[experts, n]`
  const std::int32_t* expert_map = nullptr;
  std::span<const float> parameters{};
  std::int64_t x_stride = 0;
  std::int64_t ids_stride = 0;
  std::int64_t y_stride = 0;
};

template <typename Op>
class KernelFor;
using ExpertsKernel = KernelFor<Experts>;
using ExpertGemvKernel = KernelFor<ExpertGemv>;

}  // namespace kiln
