#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/target.h"

#include "lib/weights/layout.h"

namespace kiln {

/// How a GEMV is mapped to a device. A block computes `rows` rows of `tiles` tiles over all of K.
///
/// `layout`, `splits` and `warp` fix the order of summation, so all size classes share them. The
/// other fields change only the speed.
struct GemvSchedule {
  Family family = Family::Portable;
  WeightLayout layout{};
  int splits = 1;  ///< A block's threads form this many teams, which take the steps in turn.
  int team = 1;    ///< Threads in a team.
  int warp = 1;    ///< Threads that sum the squares of one row of x together.

  int rows = 1;
  int tiles = 1;
  int depth = 1;  ///< Steps of weights that a team has in flight.
  /// A team prepares the next step's x while its weights are in flight. Needs a depth of 1, and K
  /// to be whole turns.
  bool x_ahead = false;
  int resident_blocks = 0;  ///< As in the IR.

  int threads() const { return splits * team; }
  int channels() const { return tiles * layout.tile_channels; }
  /// The most steps that a team takes. In turn i it takes step `split + i * splits`.
  std::int64_t turns() const;
  /// Blocks along N.
  std::int64_t blocks() const;
  /// Teams leave their sums in an f32 array `[splits][rows][sums_pitch()]`. The padding spreads the
  /// rows over the banks of shared memory.
  int sums_pitch() const { return channels() + 4; }
  int sums_size() const { return splits * rows * sums_pitch(); }
};

std::vector<Family> gemv_families(const Gemv& op, const Target& target);

/// A schedule for each size class, the smallest first. The last one serves any number of rows.
/// `family` is one of `gemv_families`.
std::vector<GemvSchedule> schedule_gemv(const Gemv& op, const Target& target, Family family);

std::string to_string(const GemvSchedule& schedule);

}  // namespace kiln
