#pragma once

#include <vector>

#include "lib/ops/gemm/shape.h"
#include "lib/ops/parts/tile_reader.h"

namespace kiln::ops {

/// A GPU team's tiles, and its walk over the slabs of its split. The weights of the next slab are
/// in flight meanwhile.
class TeamTiles {
 public:
  /// `weights` are `[step][tile]`.
  using Work = std::function<void(ir::Value turn, std::span<const TileWeights> weights)>;

  /// Requests the first weights at once.
  explicit TeamTiles(const GemmBlock& block);

  const TileReader& reader() const { return reader_; }
  /// Those past the end of N repeat the last.
  const std::vector<TileReader::Tile>& tiles() const { return tiles_; }
  /// The block's first, and the thread's first of a tile within the block.
  ir::Value first_channel() const;
  ir::Value channel_in_block(int tile) const;

  ir::Value split() const { return split_; }
  /// The slabs of the split.
  ir::Value turns() const { return turns_; }
  ir::Value slab_of(ir::Value turn) const { return first_slab_ + turn; }

  void walk(const Work& work) const;

 private:
  std::vector<TileReader::Tile> open_tiles() const;
  std::vector<Step> steps_of(const ir::Operand& turn) const;
  std::vector<TileWeights> fetch(const ir::Operand& turn) const;

  const GemmBlock& block_;
  const GemmShape& shape_ = block_.shape;
  TileReader reader_{block_};
  ir::Value team_ = block_.b.thread_index() / shape_.team;
  ir::Value split_ = block_.index / shape_.blocks();
  ir::Value first_slab_ = split_ * shape_.slabs() / shape_.splits;
  ir::Value turns_ = (split_ + 1) * shape_.slabs() / shape_.splits - first_slab_;
  std::vector<TileReader::Tile> tiles_ = open_tiles();
  HeldWeights next_{block_.b, fetch(0)};
};

}  // namespace kiln::ops
