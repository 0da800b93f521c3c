#include "lib/ops/gemm/tiles.h"

namespace kiln::ops {
namespace {

using namespace ir;

// Shows the compiler that it is not negative.
Value natural(Value index) { return index & (kMaxExtent - 1); }

}  // namespace

TeamTiles::TeamTiles(const GemmBlock& block) : block_(block) {}

Value TeamTiles::first_channel() const {
  return block_.index % shape_.blocks() * shape_.channels();
}

Value TeamTiles::channel_in_block(int tile) const {
  return (team_ * shape_.tiles + tile) * shape_.layout.tile_channels + reader_.channel();
}

void TeamTiles::walk(const Work& work) const {
  // A compiler that cannot see that there is a turn does not pipeline the multiplies.
  block_.b.loop(natural(turns_ - 1) + 1, [&](Value turn) {
    const std::vector<TileWeights> weights = next_.get();
    const std::vector<TileWeights> later = fetch(turn + 1);
    work(turn, weights);
    next_.set(later);
  });
}

std::vector<TileReader::Tile> TeamTiles::open_tiles() const {
  const Value first = (block_.index % shape_.blocks() * shape_.teams + team_) * shape_.tiles;
  const std::int64_t count = shape_.layout.tiles();
  const bool fits = count % (shape_.teams * shape_.tiles) == 0;
  std::vector<TileReader::Tile> tiles(shape_.tiles);
  for (int i = 0; i < shape_.tiles; ++i)
    tiles[i] = reader_.open(convert(fits ? first + i : min(first + i, count - 1), Scalar::I64));
  return tiles;
}

// Repeating the last turn, or the last step, spares a branch. Past the end of K, x is 0.
std::vector<Step> TeamTiles::steps_of(const Operand& turn) const {
  const WeightLayout& layout = shape_.layout;
  const int count = shape_.slab / layout.step;
  const Value first = natural(first_slab_ + min(turn, turns_ - 1)) * count;
  std::vector<Step> steps(count);
  for (int i = 0; i < count; ++i)
    steps[i] = layout.place_step(i == 0 ? first : min(first + i, layout.steps() - 1));
  return steps;
}

std::vector<TileWeights> TeamTiles::fetch(const Operand& turn) const {
  std::vector<TileWeights> weights;
  for (const Step& step : steps_of(turn))
    std::ranges::move(reader_.fetch(tiles_, step), std::back_inserter(weights));
  return weights;
}

}  // namespace kiln::ops
