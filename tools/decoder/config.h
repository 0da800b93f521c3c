#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::decoder {

/// All of a model but its tensors. Those tell which layers have biases, and which have experts.
struct Config {
  bool is_gguf = false;
  bool prefers_bf16 = false;
  std::int64_t layers = 0;
  std::int64_t hidden = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  std::int64_t most_positions = 0;
  bool tied_head = false;
  float epsilon = 1e-6F;
  std::string activation = "swiglu";

  bool qk_norm = false;
  bool sinks = false;
  std::vector<std::optional<std::int64_t>> windows{};  ///< For each layer.
  std::vector<double> frequencies{};  ///< Of RoPE: the angle by which a position turns each pair.
  double amplitude = 1;               ///< Of its cosines and sines.
  bool interleaved = false;

  std::int64_t top_k = 0;
  bool renormalize = true;

  std::optional<float> attention_scale{};
  float embedding_multiplier = 1;
  float residual_multiplier = 1;
  float logits_divisor = 1;
};

/// From `Checkpoint::metadata`. Throws for what would change the result and is not implemented.
Config read_config(const std::string& metadata);

}  // namespace kiln::decoder
