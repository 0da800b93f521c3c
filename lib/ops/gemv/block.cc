#include "lib/ops/gemv/block.h"

namespace kiln::ops {
namespace {

using namespace ir;

Value first_tile_of(Builder& b, const BlockShape& shape) {
  const std::int64_t tiles = shape.layout.tiles();
  const Value first = b.block_index(Axis::X) * shape.tiles;
  return tiles % shape.tiles == 0 ? first : min(first, tiles - shape.tiles);
}

}  // namespace

GemvBlock::GemvBlock(Builder& builder, const Gemv& gemv, const BlockShape& block_shape,
                     const Parameters& of_gemv, const BlockRows& block_rows)
    : Product{builder, gemv, block_shape.family, block_shape.layout, of_gemv, block_rows},
      shape(block_shape),
      first_tile(first_tile_of(builder, block_shape)) {}

Value GemvBlock::tile_index(const Operand& tile) const {
  return convert(first_tile + tile, Scalar::I64);
}

Value GemvBlock::load_codes(const Operand& tile, const Step& step, const Operand& word,
                            int words) const {
  return weights.codes().load_streaming(shape.layout.first_word(tile_index(tile), step) + word,
                                        words);
}

Scaling GemvBlock::load_scaling(const Operand& tile, const Operand& group, const Operand& channel,
                                int channels, bool with_super_group) const {
  return weights.load_scaling(tile_index(tile), group, channel, channels, with_super_group);
}

std::vector<Var> GemvBlock::accumulators(const std::string& name, int count, Type type) const {
  std::vector<Var> variables(count);
  for (Var& variable : variables) variable = b.variable(name, b.constant(type, 0));
  return variables;
}

Array GemvBlock::common_array(const std::string& name, std::int64_t size, bool dynamic) const {
  if (dynamic) return b.dynamic_array(name, Scalar::F32, size);
  if (shape.family == Family::CpuVector) return b.private_array(name, Scalar::F32, size);
  return b.shared_array(name, Scalar::F32, size);
}

Program gemv_program(const Gemv& op, const BlockProgram& block) {
  return block.program("kiln_gemv", [=](Builder& b) {
    const Parameters parameters(b, signature_of(op), &block.shape.layout);
    const AdjacentRows rows(parameters, block.shape.rows, b.block_index(Axis::Y));
    block.write({b, op, block.shape, parameters, rows});
  });
}

}  // namespace kiln::ops
