#pragma once

// Makes programs of the stages, for a product whose rows are adjacent.

#include "lib/ops/gemm/shape.h"

namespace kiln::ops {

/// More rows are launched in slices, which bounds the workspace.
inline constexpr int kGemmSliceRows = 4096;

/// It takes those of `operands` that the stage needs.
Program stage_program(const Gemv& op, const Signature& operands, const GemmShape& shape,
                      const GemmStage& stage);

inline bool can_gather_once(const Gemv& op, const WeightLayout& layout) {
  return op.weights.format.ordered && layout.order == CodeOrder::Fragments;
}

/// A size class of a GEMV that stages x, and then needs no prologue.
SizeClass gathering_class(const Gemv& op, const WeightLayout& layout, int rows,
                          const Target& target);

}  // namespace kiln::ops
