#pragma once

#include <functional>
#include <span>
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

/// Loads `count` elements, at most 16 bytes, at `k` within a step, from the row that starts at
/// `x_row`. `k` is a multiple of `count`. Elements past the end of the row are 0.
using LoadX = std::function<ir::Value(ir::Value x_row, const ir::Operand& k, int count)>;

/// What a family does in one step along K: it gathers its x once, and multiplies each tile by it.
struct StepWork {
  std::function<std::vector<ir::Value>(const LoadX&)> gather_x;
  std::function<void(int tile, const TileWeights&, std::span<const ir::Value> x)> multiply;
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

  /// Writes the code for all the team's steps, in order. The weights of the next steps are in
  /// flight meanwhile.
  void walk(const StepWork& work) const;

 private:
  class Slot;
  using Ring = std::vector<std::vector<Slot>>;  // [depth][tile]

  struct XAccess {
    bool aligned;
    bool clipped;  // The step may reach past K.
  };

  void walk_pipelined(const StepWork& work, const Ring& ring) const;
  void walk_plainly(const StepWork& work) const;
  ir::Value step_at(const ir::Operand& turn) const;
  ir::Value step_to_fetch(std::int64_t turn) const;
  TileWeights fetch(int tile, ir::Value step) const;
  LoadX x_loader(ir::Value step, XAccess access) const;

  const GemvBlock& block_;
  int channels_;
  ir::Value split_, lane_, channel_;
  std::vector<Scaling> whole_row_;  // For each tile, if one group covers all of K.
};

}  // namespace kiln::ops
