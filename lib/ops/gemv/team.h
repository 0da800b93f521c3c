#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lib/ops/gemv/block.h"
#include "lib/ops/gemv/prologue.h"
#include "lib/ops/parts/tile_reader.h"

namespace kiln::ops {

/// A vector of x that a thread needs in every step: `count` elements, at most 16 bytes, at `k`
/// within the step.
struct XRequest {
  ir::Value row;
  ir::Value k;
  int count;
};

/// What a family does in one step along K: it prepares its x once, and multiplies each tile by it.
struct StepWork {
  std::vector<XRequest> requests;
  std::function<std::vector<ir::Value>(std::span<const XVector>)> prepare;
  std::function<void(int tile, const TileWeights&, std::span<const ir::Value> x)> multiply;
};

/// How far a team's loads run ahead of its arithmetic.
struct Pipeline {
  int depth = 1;     ///< Steps of weights that it holds in registers, or waits for.
  int prefetch = 0;  ///< Further turns whose weights it brings into the cache before it needs x.
  /// It prepares the next step's x while that step's weights are in flight. This needs a depth of
  /// 1, and K to be whole turns.
  bool x_ahead = false;
  /// Several teams multiply together, so one with no step in the last turn takes it too, with an x
  /// of 0.
  bool in_lockstep = false;
};

/// A GPU thread's place in its team, and the team's walk along K.
class Team {
 public:
  /// Requests the thread's first weights at once.
  Team(const GemvBlock& block, const Pipeline& pipeline);

  /// Input channels in a step.
  int step() const { return block_.shape.layout.step; }
  ir::Value split() const { return split_; }
  ir::Value lane() const { return reader_.lane(); }
  /// The thread's first channel within a tile.
  ir::Value channel() const { return reader_.channel(); }

  /// Calls `body` with the team as it takes each of its splits.
  void for_each_split(const std::function<void(const Team&)>& body) const;

  /// Writes the code for all steps of the split, in order, if `Prologue::can_load_aligned`. The
  /// weights of the next steps are in flight meanwhile. Call it inside a branch: otherwise the
  /// compiler saves registers by moving the constructor's loads down to their first use.
  void walk(const Prologue& prologue, const StepWork& work) const;
  /// The same arithmetic for one tile, and so the same bits, in a small and slow loop that takes
  /// any alignment. `work` is told that it is tile 0.
  void walk_plainly(const Prologue& prologue, const StepWork& work, ir::Value tile) const;
  /// The loop of `walk_plainly`, with any body.
  void for_each_step(const std::function<void(ir::Value step, XAccess)>& body) const;

 private:
  /// Whether the last turn reaches past K.
  bool is_clipped() const;
  Step step_at(const ir::Operand& turn) const;
  Step step_to_fetch(std::int64_t turn) const;
  std::vector<TileWeights> fetch(const Step& step) const { return reader_.fetch(tiles_, step); }
  std::vector<ir::Value> fetch_x(const Prologue& prologue, const StepWork& work, ir::Value step,
                                 XAccess access) const;

  const GemvBlock& block_;
  Pipeline pipeline_;
  ir::Value split_;
  TileReader reader_;
  std::vector<TileReader::Tile> tiles_;
  std::vector<HeldWeights> ring_;
};

}  // namespace kiln::ops
