#include "lib/ops/gemv/block.h"

#include <algorithm>

#include <fmt/core.h>

namespace kiln::ops {
namespace {

using namespace ir;

Value first_tile_of(Value index, const BlockShape& shape) {
  const std::int64_t tiles = shape.layout.tiles();
  const Value first = index * shape.tiles;
  return tiles % shape.tiles == 0 ? first : min(first, tiles - shape.tiles);
}

}  // namespace

GemvBlock::GemvBlock(Builder& builder, const Gemv& gemv, const BlockShape& block_shape,
                     const Parameters& of_gemv, const BlockRows& block_rows, Value block_index)
    : Product{builder, gemv, block_shape.family, block_shape.layout, of_gemv, block_rows},
      shape(block_shape),
      index(block_index),
      first_tile(first_tile_of(index, block_shape)) {}

Value GemvBlock::tile_index(const Operand& tile) const {
  return convert(first_tile + tile, Scalar::I64);
}

Array GemvBlock::common_array(const std::string& name, std::int64_t size, bool dynamic) const {
  if (dynamic) return b.dynamic_array(name, Scalar::F32, size);
  if (shape.family == Family::CpuVector) return b.private_array(name, Scalar::F32, size);
  return b.shared_array(name, Scalar::F32, size);
}

// Blocks that have the same weights are neighbours in the grid. They run at the same time, and so
// the memory is read once for all the rows of a size class. A gather gains more if the blocks of a
// multiprocessor have the same rows instead, which then stay in its cache.
Program gemv_program(const Gemv& op, const BlockProgram& block) {
  const BlockShape& shape = block.shape;
  const int neighbours = op.weights.format.ordered ? 1 : std::max(shape.size_class / shape.rows, 1);
  Program program = block.program("kiln_gemv", [=](Builder& b) {
    const Parameters parameters(b, signature_of(op), &block.shape.layout);
    const Value x = b.block_index(Axis::X);
    const AdjacentRows rows(parameters, block.shape.rows,
                            b.block_index(Axis::Y) * neighbours + x % neighbours);
    const auto write = [&] { block.write({b, op, block.shape, parameters, rows, x / neighbours}); };
    neighbours == 1 ? write() : b.when(rows.count() > 0, write, [&] { rows.await(); });
  });
  program.geometry.blocks_x *= neighbours;
  program.geometry.rows_per_block *= neighbours;
  if (neighbours > 1) program.schedule += fmt::format(" neighbours={}", neighbours);
  return program;
}

}  // namespace kiln::ops
