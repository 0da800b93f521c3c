#pragma once

// Weights on their way from memory straight to the registers of a GPU thread.

#include <optional>
#include <span>
#include <vector>

#include "lib/ops/parts/product.h"
#include "lib/weights/codes/code.h"

namespace kiln::ops {

/// What one GPU thread holds of one tile during one step.
struct TileWeights {
  std::vector<ir::Value> loads;
  /// Those of the thread. If they share their super-group, only the first has its values.
  std::vector<Scaling> runs;

  ir::Value word(const WeightLayout& layout, int index) const;
  Scaling scaling(int run) const;
  /// For one of the thread's own channels.
  Decoder decoder(const WeightFormat& format, int run, int channel) const;
};

/// The registers that carry a step's weights from their load to their use.
class HeldWeights {
 public:
  HeldWeights(ir::Builder& builder, std::vector<TileWeights> first);

  void set(std::vector<TileWeights> tiles) const;
  std::vector<TileWeights> get() const;

 private:
  std::vector<TileWeights> shape_;
  std::vector<ir::Var> variables_;
};

/// Each `WeightLayout::holders` neighbouring threads read a tile together.
class TileReader {
 public:
  struct Tile {
    ir::Value index;                     ///< An i64.
    std::optional<Scaling> whole_row{};  ///< If one group covers all of K, and it is loaded.
  };

  explicit TileReader(const Product& product);

  ir::Value lane() const { return lane_; }
  /// The first of the thread's adjacent channels within a tile: two of a fragment, or else one.
  ir::Value channel() const { return channel_; }

  /// Loads what all steps of a tile share.
  Tile open(ir::Value index) const;
  TileWeights fetch(const Tile& tile, const Step& step) const;
  std::vector<TileWeights> fetch(std::span<const Tile> tiles, const Step& step) const;
  void prefetch(std::span<const Tile> tiles, const Step& step) const;

 private:
  const PackedWeights& weights_;
  const WeightLayout& layout_;
  int channels_ = layout_.order == CodeOrder::Fragments ? 2 : 1;
  int sharers_ = layout_.holders() / layout_.tile_channels * channels_;  // Of the same channels.
  ir::Value lane_;
  ir::Value channel_ = lane_ / sharers_ * channels_;
};

}  // namespace kiln::ops
