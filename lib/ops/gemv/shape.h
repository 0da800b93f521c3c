#pragma once

// What the schedules of all families share. docs/gemv.md defines the terms.
//
// All families sum in the same shape: exact weights times x over a run of K, in f32; that times the
// run's scale, added to a running total; and last the totals of the splits, in order.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/ops.h"
#include "kiln/target.h"

#include "lib/ops/definition.h"
#include "lib/weights/layout.h"

namespace kiln::ops {

/// A block computes `rows` rows of `tiles` tiles over all of K.
struct BlockShape {
  // These fix the order of summation, so all size classes share them.
  Family family = Family::Portable;
  WeightLayout layout{};
  int splits = 1;  ///< K is dealt out, step by step, to this many partial sums.
  int team = 1;    ///< The threads that compute a split together.
  int warp = 1;    ///< Threads that sum the squares of one row of x together.

  int size_class = 1;
  std::int64_t matrices = 1;  ///< How many of a stack a launch is expected to multiply by.
  int rows = 1;
  int tiles = 1;   ///< At most those of the layout.
  int passes = 1;  ///< The splits that a team takes, one after the other.
  /// Whether the launch reserves the shared memory for the sums, of which it can have more.
  bool dynamic_sums = false;
  int table_bytes = 0;      ///< Of shared memory, for decoding.
  int resident_blocks = 0;  ///< As in the IR.

  int teams() const { return splits / passes; }
  int threads() const { return teams() * team; }
  int channels() const { return tiles * layout.tile_channels; }
  /// The most steps that a team takes. In turn i it takes step `split + i * splits`.
  std::int64_t turns() const;
  /// Blocks along N.
  std::int64_t blocks() const;
  /// Teams leave their sums in an f32 array `[splits][rows][sums_pitch()]`. The padding spreads the
  /// rows over the banks of shared memory.
  int sums_pitch() const { return channels() + 4; }
  int sums_size() const { return splits * rows * sums_pitch(); }
  int dynamic_bytes() const { return dynamic_sums ? sums_size() * int{sizeof(float)} : 0; }
  /// With the squares that a norm needs.
  std::int64_t shared_bytes() const;
  /// Whether a block has the threads and the shared memory for it.
  bool fits(const GpuLimits& gpu) const;
  /// Empty unless tuning has made it one that cannot run.
  std::string_view broken_rule(const Target& target) const;
};

struct GemvBlock;

/// A scheduled block, of which an operation makes a kernel.
struct BlockProgram {
  BlockShape shape;
  std::string details;  ///< The family's own part of the schedule's text.
  std::function<void(const GemvBlock&)> write;

  /// Has a block for each `shape.rows` rows. `body` declares the parameters and calls `write`.
  Program program(const std::string& entry, const std::function<void(ir::Builder&)>& body) const;
};

/// What an operation wants of a family.
struct GemvDemand {
  int size_class;
  std::int64_t matrices;  ///< As in `BlockShape`.
  std::function<Program(const BlockProgram&)> make_kernel;
};

/// One family's way to multiply by some weights.
struct GemvFamily {
  Family family;
  std::string_view why_not;  ///< Empty if it can. Otherwise nothing below is set.
  WeightLayout layout{};
  std::vector<int> size_classes{};  ///< The smallest first.
  std::function<ScheduleSpace(const GemvDemand&)> space{};
};

/// The preferred one first.
std::vector<GemvFamily> gemv_families(const Gemv& op, const Target& target);

Plan plan_gemv(const Gemv& op, const GemvFamily& family, const Target& target);

/// How many matrices the layout of these weights is chosen for. It depends on their type alone, so
/// that all operations pack them alike.
std::int64_t usual_matrices(const WeightType& type);

WeightLayout layout_of(const Gemv& op, CodeOrder order, int tile_channels, int step,
                       int load_words);

/// The least shape in which each thread of a team loads 16 bytes, `loads` times in a step.
BlockShape smallest_gpu_shape(const Gemv& op, Family family, CodeOrder order, int team, int loads);
/// Empty if the operands of a matrix instruction can have the dtype of x.
std::string_view why_not_in_halves(const Gemv& op);
/// Whether x times its scale, as such an operand, can overflow or lose its bits to underflow.
inline bool can_leave_range(const Gemv& op) { return op.x_scale && op.dtype == DType::F16; }
inline constexpr std::string_view kBlocksTooSmall =
    "a block has too few threads or too little shared memory";

/// `shape` with as many splits as keep the memory of `gpu` busy.
BlockShape split_for(BlockShape shape, const GpuLimits& gpu);

}  // namespace kiln::ops
