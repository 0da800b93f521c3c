#include "lib/ops/gemv/block.h"

#include "lib/ops/formula_inputs.h"

namespace kiln::ops {
namespace {

using namespace ir;

Value tile_index(const GemvBlock& block, int tile) {
  const std::int64_t tiles = block.schedule.layout.tiles();
  const Value index = block.b.block_index(Axis::X) * block.schedule.tiles + tile;
  return convert(tiles % block.schedule.tiles == 0 ? index : min(index, tiles - 1), Scalar::I64);
}

}  // namespace

GemvBlock::GemvBlock(Builder& builder, const Gemv& gemv, const GemvSchedule& plan)
    : b(builder), op(gemv), schedule(plan) {
  if (op.activation) formula_parameters = declare_parameters(b, *op.activation);
}

Value GemvBlock::load_codes(int tile, Value step, const Operand& word, int words) const {
  return weights.codes().load_streaming(weights.first_word(tile_index(*this, tile), step) + word,
                                        words);
}

Scaling GemvBlock::load_scaling(int tile, const Operand& group, const Operand& channel,
                                int channels) const {
  return weights.load_scaling(tile_index(*this, tile), group, channel, channels);
}

std::vector<Var> GemvBlock::accumulators(const std::string& name, int count, Type type) const {
  std::vector<Var> variables(count);
  for (Var& variable : variables) variable = b.variable(name, b.constant(type, 0));
  return variables;
}

Array GemvBlock::common_array(const std::string& name, std::int64_t size) const {
  const bool on_cpu = schedule.family == Family::CpuVector;
  return b.allocate(name, on_cpu ? Space::Private : Space::Shared, Scalar::F32, size);
}

}  // namespace kiln::ops
