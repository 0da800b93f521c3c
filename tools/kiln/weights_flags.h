#pragma once

// Quantised weights as a command line gives them.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/checkpoint.h"
#include "kiln/weights.h"

#include "lib/io/tensor.h"

namespace kiln::cli {

/// What a buffer of Paddle, FasterTransformer or TensorRT-LLM does not say about itself.
struct BufferFlags {
  std::optional<WeightOnlyLayout> layout;  ///< Without one, there is no buffer.
  int bits = 0;
  std::optional<std::int64_t> group;
  std::string scales;
  std::optional<std::string> offsets;
};

struct WeightsFlags {
  std::string path;                  ///< A checkpoint, or the tensor of a buffer.
  std::optional<std::string> layer;  ///< It may be left out if just one is quantised.
  BufferFlags buffer;
};

Weights load_weights(const WeightsFlags& flags);
/// Nothing unless `flags` name a layer of floats that are not quantised.
std::optional<io::Tensor> load_plain_floats(const WeightsFlags& flags);

/// Of one layer of a checkpoint, or else of all that are quantised.
std::vector<WeightType> layer_types(const std::string& path,
                                    const std::optional<std::string>& layer);

// The shapes that `kiln bench` and `kiln tune` take by default: those of Llama-3-8B.

inline constexpr std::int64_t kHidden = 4096;
inline constexpr std::int64_t kQueryKeyValue = 6144;
inline constexpr std::int64_t kIntermediate = 14336;

/// The matrix of `--n` and `--k`, or with neither of them the four of a layer.
inline std::vector<WeightType> matrices(std::optional<std::int64_t> n,
                                        std::optional<std::int64_t> k, const WeightFormat& format) {
  if (n || k) return {{n.value_or(kHidden), k.value_or(kHidden), format}};
  return {{kQueryKeyValue, kHidden, format},
          {kHidden, kHidden, format},
          {2 * kIntermediate, kHidden, format},
          {kHidden, kIntermediate, format}};
}

}  // namespace kiln::cli
