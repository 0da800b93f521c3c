#pragma once

#include <optional>

#include "lib/ops/parts/tile_reader.h"

namespace kiln::ops {

/// Turns a tile's codes into whole weights, as the A operands of matrix instructions. Each weight
/// is rounded once. A factor that is the same for all of a channel is left for the sums.
class WeightOperands {
 public:
  WeightOperands(const Product& product, const TileReader::Tile& tile, ir::Value channel);

  /// For the instruction that starts at `k` within the step.
  ir::Value fragment(const TileWeights& weights, int k) const;
  /// Of the thread's two channels, as f32.
  ir::Value factors() const { return factors_; }

 private:
  ir::Value pair(const TileWeights& weights, int pair, int run) const;
  ir::Value boosted(ir::Value values, int channel) const;

  const WeightLayout& layout_;
  const WeightFormat& format_ = layout_.type.format;
  ir::Scalar dtype_;
  ir::Value factors_;
  std::optional<ir::Value> boosts_;  // What takes the weights into the range of f16.
};

}  // namespace kiln::ops
