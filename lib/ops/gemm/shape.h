#pragma once

// A product for many rows is up to three kernels. docs/gemm.md has the terms and the reasons.
//
//     x -> staging -> multiplying -> [finishing] -> y

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/ops/gemv/shape.h"
#include "lib/ops/parts/output_part.h"
#include "lib/ops/parts/stage.h"

namespace kiln::ops {

/// How a block of staged x is arranged, which suits what reads it.
enum class Arrangement {
  Rows,        ///< `[row][k]`
  Warps,       ///< Slabs of the squares of lib/ir/instructions.h. A vector is one thread's.
  Warpgroups,  ///< The same, with k in the order in which the weights' fragments have it.
};

/// A block multiplies `rows` rows by `teams * tiles` tiles, over one split of K.
struct GemmShape {
  Family family = Family::Portable;
  WeightLayout layout{};
  int rows = 1;
  int slab = layout.step;  ///< The inputs that it takes at once: whole steps.
  int tiles = 1;           ///< Of each team.
  int teams = 1;
  int splits = 1;
  /// The blocks of rows that run side by side, and so share their weights in the cache.
  int neighbours = 1;
  /// The threads of a team. If a tile has fewer holders, the others hold copies of it.
  int team = layout.holders();
  /// Whether the multiplying kernel has an epilogue. Without one, it always leaves partial sums.
  bool can_write_y = true;

  int threads() const { return family == Family::CpuVector ? 1 : teams * team; }
  int channels() const { return teams * tiles * layout.tile_channels; }
  /// Along N.
  std::int64_t blocks() const { return ceil_div(layout.type.n, channels()); }
  std::int64_t slabs() const { return ceil_div(layout.type.k, slab); }
  /// Whether the kernel that multiplies also writes y.
  bool is_final() const { return can_write_y && splits == 1; }

  // The arrays between the kernels have `rows` rows for each block of rows.

  /// x as a GPU stages it: in its own dtype for tensor cores, and otherwise in f32.
  WorkArray staged(const Gemv& op) const;
  /// What multiplies a row's sums, if `has_row_factors`.
  static constexpr WorkArray kRowFactors{"row_factors", DType::F32, 1};
  bool has_row_factors(const Gemv& op) const;
  /// `[block of rows][split][row][channel]`, unless `is_final`.
  WorkArray partial_sums() const {
    return {"partial_sums", DType::F32, splits * blocks() * channels()};
  }
};

/// What one block of a kernel works on.
struct GemmBlock : Product {
  const GemmShape& shape;
  ir::Value index;      ///< Among those that have the same rows.
  ir::Value row_block;  ///< Which of the blocks of rows they are.

  /// Where the block's rows start in an array between the kernels, as an i64.
  ir::Value start_in(const WorkArray& array) const;
  /// The index of a sum in `partial_sums`.
  ir::Value sum_index(const ir::Operand& split, ir::Value place, ir::Value channel) const;
  /// All that multiplies the sums of a row.
  ir::Value row_factor(ir::Value place) const;
  void write_y(const OutputPart& part, const LoadSums& load) const;
};

/// One of the kernels. An operation makes a program of it by saying where its rows come from.
struct GemmStage {
  std::string_view name{};
  std::string schedule{};
  int threads = 1;
  std::int64_t blocks = 1;  ///< For each block of rows.
  int neighbours = 1;
  int resident_blocks = 0;
  int dynamic_bytes = 0;
  bool reads_x = false;
  bool writes_y = false;
  std::vector<WorkArray> reads{};
  std::vector<WorkArray> writes{};
  std::function<void(const GemmBlock&)> write{};
};

/// What an operation wants of a family.
struct GemmDemand {
  std::int64_t size_class;  ///< The rows that each matrix is expected to have.
  /// In a mixture, the rows of a block are given, as is the number of such blocks.
  std::optional<int> rows{};
  std::int64_t row_blocks = 0;
  std::function<Program(const GemmShape&, const GemmStage&)> make_kernel{};

  std::int64_t blocks_of(int block_rows) const {
    return rows ? row_blocks : ceil_div(size_class, block_rows);
  }
  std::int64_t padded_rows(int block_rows) const { return blocks_of(block_rows) * block_rows; }
};

/// One family's way to multiply many rows.
struct GemmFamily {
  int gemv_rows;  ///< The most rows for which the family's GEMV is faster.
  std::vector<int> size_classes;
  std::vector<int> group_rows;  ///< For the blocks of a mixture, the fewest first.
  std::function<ScheduleSpace(const GemmDemand&)> space;
};

/// Nothing where the GEMV is the fastest for any number of rows.
std::optional<GemmFamily> gemm_family(const Gemv& op, const GemvFamily& gemv, const Target& target);
std::optional<GemmFamily> tensor_core_gemm(const Gemv& op, const WeightLayout& layout,
                                           const Target& target);
/// The tensor-core family of a target with a `wave_instruction`.
GemmFamily wave_gemm(const Gemv& op, const WeightLayout& layout, const Target& target);
GemmFamily portable_gemm(const Gemv& op, const WeightLayout& layout, const Target& target);
GemmFamily cpu_gemm(const Gemv& op, const WeightLayout& layout, const Target& target);

/// For a GPU kernel that takes x by rows and leaves partial sums. It chooses the splits.
ScheduleSpace portable_gemm_space(const Gemv& op, GemmShape standard, const GemmStage& multiplying,
                                  const GemmDemand& demand, const Target& target);

/// The programs of a schedule. `multiplying` needs only what is its own: its text, its resources
/// and `write`.
std::vector<Program> gemm_programs(const Gemv& op, const GemmShape& shape, const GemmStage& staging,
                                   GemmStage multiplying, const GemmDemand& demand,
                                   const Target& target);

/// A GPU's staging kernel, scheduled for a launch of `rows` rows.
GemmStage staging_stage(const Gemv& op, const GemmShape& shape, Arrangement arrangement,
                        std::int64_t rows, const Target& target);
/// The rows that are staged for a block of `count`, the last of which is repeated.
ir::Value staged_rows(const GemmShape& shape, Arrangement arrangement, ir::Value count);

GemmStage finishing_stage(const Gemv& op, const GemmShape& shape, const Target& target);
/// The `OutputPart::lanes` of a GPU's kernels.
int gpu_output_lanes(const Gemv& op);

}  // namespace kiln::ops
