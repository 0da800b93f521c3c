#pragma once

#include <cstdint>
#include <optional>

#include "kiln/dtype.h"

namespace kiln {

struct AttentionArgs;

/// Causal attention over a cache of keys and values, to which it first appends its rows. A row is a
/// new token, with a position in one of the sequences. Every part but the softmax is optional:
///
///     q = rotate(x / sqrt(mean(x^2) + epsilon) * q_norm)     for each head, rounded to `dtype`
///     keys[position]   = the same of k, over key_scale       rounded to the cache's dtype
///     values[position] = v / value_scale
///     s_j = cap * tanh(scale * q . key_j / cap)              for position - window < j <= position
///     y   = sum(exp(s_j) * value_j) / (sum(exp(s_j)) + exp(sink))
///
/// The positions are in device memory, so one graph serves every step. A row's bits depend on
/// neither its batch nor the placement of its pages. It needs a workspace.
struct Attention {
  using Args = AttentionArgs;

  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;           ///< Each serves `heads / kv_heads` adjacent heads.
  std::int64_t head_size = 0;          ///< Even, and at most 256.
  std::int64_t context = 0;            ///< The most positions that a sequence has.
  DType dtype = DType::F16;            ///< f32, f16 or bf16: of x, k, v, y and the norms.
  std::optional<DType> cache_dtype{};  ///< One of those or f8e4m3; by default `dtype`.
  std::int64_t sequences = 1;
  /// With these two, the cache is so many pages of so many positions, which a table deals out.
  /// Without them, sequence s has page s, of `context` positions.
  std::optional<std::int64_t> pages{};
  std::optional<std::int64_t> page_size{};
  std::optional<std::int64_t> rotary{};  ///< How many of a head's first channels RoPE turns.
  /// Whether RoPE pairs channel 2i with 2i + 1, rather than i with `i + rotary / 2`.
  bool interleaved = false;
  bool qk_norm = false;
  std::optional<std::int64_t> window{};
  bool sinks = false;
  bool soft_cap = false;
};

/// The rows of a sequence come in the order of their positions, and are fastest if they are
/// adjacent. One whose position or sequence is out of range gives zeros and writes nothing, and so
/// can pad a batch. The positions of a page that is out of range are neither written nor attended.
struct AttentionArgs {
  std::int64_t rows = 1;
  const void* x = nullptr;                 ///< The queries, `[rows, heads * head_size]`.
  const void* k = nullptr;                 ///< `[rows, kv_heads * head_size]`
  const void* v = nullptr;                 ///< The same.
  void* y = nullptr;                       ///< `[rows, heads * head_size]`
  const std::int32_t* position = nullptr;  ///< `[rows, 1]`
  /// Both are `[pages, kv_heads, page_size, head_size]`, and aligned to 16 bytes.
  void* keys = nullptr;
  void* values = nullptr;
  const std::int32_t* sequence = nullptr;    ///< `[rows, 1]`, if there are several.
  const std::int32_t* page_table = nullptr;  ///< `[sequences, ceil(context / page_size)]`
  /// `[context, rotary]`: for each position, the cosines of its pairs and then their sines.
  const float* rotation = nullptr;
  const void* q_norm = nullptr;  ///< `[head_size]`
  const void* k_norm = nullptr;  ///< `[head_size]`
  const float* sinks = nullptr;  ///< `[heads]`
  std::optional<float> scale{};  ///< By default `1 / sqrt(head_size)`.
  float cap = 50;                ///< Above 0.
  float epsilon = 1e-6F;
  float key_scale = 1;  ///< These two are above 0, and fit the cache to the range of its dtype.
  float value_scale = 1;
  std::int64_t x_stride = 0;
  std::int64_t k_stride = 0;
  std::int64_t v_stride = 0;
  std::int64_t y_stride = 0;
  std::int64_t position_stride = 0;
  std::int64_t sequence_stride = 0;
};

template <typename Op>
class KernelFor;
using AttentionKernel = KernelFor<Attention>;

}  // namespace kiln
