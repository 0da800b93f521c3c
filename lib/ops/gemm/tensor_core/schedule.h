#pragma once

#include "lib/ops/gemm/shape.h"

namespace kiln::ops {

/// The multiplies that run while a warpgroup decodes for the next. No turn has fewer.
inline constexpr int kPendingMultiplies = 4;

/// A team is a warp.
struct MatrixSchedule : GemmShape {
  int warpgroups = 0;  ///< Whether four warps multiply together, with x where it lies.
  int buffers = 3;     ///< The slabs of x that are in shared memory, or on their way there.

  Arrangement arrangement() const {
    return warpgroups ? Arrangement::Warpgroups : Arrangement::Warps;
  }
  /// In the end, the buffers hold the sums as f32 `[rows][sums_pitch()]`. The padding spreads the
  /// rows over the banks.
  int sums_pitch() const { return channels() + 4; }
  int shared_bytes() const;
};

void write_matrix_gemm(const GemmBlock& block, const MatrixSchedule& schedule,
                       const Target& target);

}  // namespace kiln::ops
