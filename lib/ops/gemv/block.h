#pragma once

#include <string>

#include "kiln/ops.h"

#include "lib/ir/builder.h"
#include "lib/ops/gemv/shape.h"
#include "lib/ops/parts/product.h"

namespace kiln::ops {

/// The parameters of a GEMV, and a block's part of the work.
///
/// Tiles count from the block's first. The inner loops need no guards: rows past the end repeat the
/// last one, the last block moves back over its neighbour's tiles, and the epilogue drops both.
struct GemvBlock : Product {
  GemvBlock(ir::Builder& builder, const Gemv& gemv, const BlockShape& block_shape,
            const Parameters& of_gemv, const BlockRows& block_rows, ir::Value block_index);

  /// The index of one of the block's tiles among all, as an i64.
  ir::Value tile_index(const ir::Operand& tile) const;
  /// An f32 array that all threads of the block see.
  ir::Array common_array(const std::string& name, std::int64_t size, bool dynamic = false) const;

  const BlockShape& shape;
  ir::Array x = parameters.array("x");
  ir::Array y = parameters.array("y");
  ir::Value index;  ///< Along N.
  ir::Value first_tile;
};

/// The kernel of a `Gemv`.
Program gemv_program(const Gemv& op, const BlockProgram& block);

}  // namespace kiln::ops
