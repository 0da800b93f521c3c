#pragma once

#include <functional>
#include <vector>

#include "lib/ops/decode.h"
#include "lib/ops/gemv/block.h"

namespace kiln::ops {

/// What one GPU thread holds of one tile during one step.
struct TileWeights {
  std::vector<ir::Value> loads;
  std::vector<Scaling> runs;

  ir::Value word(int index) const;
  /// For one of the thread's own channels.
  Decoder decoder(int bits, int run, int channel) const;
};

/// One step along K, as a GPU thread sees it.
struct Step {
  std::vector<TileWeights> tiles;
  /// Loads `count` elements, at most 16 bytes, at `k` within the step, from the row that starts at
  /// `x_row`. `k` is a multiple of `count`. Elements past the end of the row are 0.
  std::function<ir::Value(ir::Value x_row, const ir::Operand& k, int count)> load_x;
};

/// A GPU thread's place in its team, and the team's walk along K.
class Team {
 public:
  /// The thread works on `channels` adjacent channels of each tile, as do `threads_per_channel - 1`
  /// of its neighbours.
  Team(const GemvBlock& block, int channels, int threads_per_channel);

  ir::Value split() const { return split_; }
  ir::Value lane() const { return lane_; }
  /// The thread's first channel within a tile.
  ir::Value channel() const { return channel_; }

  /// Has `multiply` write the code for each of the team's steps, in order, and keeps the weights of
  /// the next steps in flight meanwhile.
  void walk(const std::function<void(const Step&)>& multiply) const;

 private:
  struct XAccess {
    bool aligned;
    bool clipped;  // The step may reach past K.
  };

  void walk_pipelined(const std::function<void(const Step&)>& multiply) const;
  std::vector<TileWeights> fetch(ir::Value step) const;
  Step make_step(ir::Value step, std::vector<TileWeights> tiles, XAccess access) const;

  const GemvBlock& block_;
  int channels_;
  ir::Value split_, lane_, channel_;
  std::vector<Scaling> whole_row_;  // For each tile, if one group covers all of K.
};

}  // namespace kiln::ops
