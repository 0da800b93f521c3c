#include "lib/ops/gemv/shape.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "lib/ir/builder.h"
#include "lib/support/math.h"

namespace kiln::ops {
namespace {

// The threads that each multiprocessor gets if every tile has a block.
std::int64_t threads_per_multiprocessor(const BlockShape& shape, const GpuLimits& gpu) {
  return usual_matrices(shape.layout.type) * shape.layout.tiles() * shape.threads() /
         gpu.multiprocessors;
}

// A stack has blocks enough to do with small ones, if a further split would leave teams one turn.
int fewest_threads(const BlockShape& shape) {
  return shape.layout.type.experts > 1 && shape.layout.steps() < 4 * shape.splits ? 64 : 128;
}

// Splits K until the grid has enough threads to keep the memory busy. Teams that would take many
// turns are split once more, since each turn waits for its loads.
int choose_splits(BlockShape shape, const GpuLimits& gpu) {
  constexpr int kMostThreads = 512;  // More would leave each too few registers.
  constexpr int kFewTurns = 8;
  const int busy = gpu.max_threads_per_multiprocessor / 5;
  while (shape.threads() < fewest_threads(shape) ||
         threads_per_multiprocessor(shape, gpu) < (shape.turns() > kFewTurns ? 2 : 1) * busy) {
    BlockShape wider = shape;
    wider.splits = static_cast<int>(std::min<std::int64_t>(2 * shape.splits, shape.layout.steps()));
    if (wider.splits == shape.splits || wider.threads() > kMostThreads || !wider.fits(gpu)) break;
    shape = wider;
  }
  return shape.splits;
}

}  // namespace

std::int64_t BlockShape::turns() const { return ceil_div(layout.steps(), splits); }

std::int64_t BlockShape::blocks() const { return ceil_div(layout.tiles(), tiles); }

std::int64_t BlockShape::shared_bytes() const {
  return (sums_size() + splits * rows) * std::int64_t{sizeof(float)} + table_bytes;
}

bool BlockShape::fits(const GpuLimits& gpu) const {
  return threads() <= gpu.max_threads_per_block &&
         shared_bytes() - dynamic_bytes() <= gpu.shared_memory_per_block &&
         shared_bytes() <= gpu.shared_memory_per_block_opt_in;
}

std::string_view BlockShape::broken_rule(const Target& target) const {
  if (tiles > layout.tiles()) return "a block cannot have more tiles than N has";
  if (splits % passes != 0) return "passes must divide the splits";
  const auto* const gpu = std::get_if<GpuLimits>(&target.limits);
  if (gpu != nullptr && !fits(*gpu)) return "the sums must fit in a block's shared memory";
  if (gpu != nullptr && blocks() * ceil_div(size_class, rows) > gpu->max_grid[0])
    return "the blocks must fit in the grid";
  return "";
}

Program BlockProgram::program(const std::string& entry,
                              const std::function<void(ir::Builder&)>& body) const {
  const ir::Declarations declarations{entry, shape.threads(), shape.resident_blocks};
  return {.entry = entry,
          .schedule =
              fmt::format("rows={} tiles={}x{} step={} {} blocks={}", shape.rows, shape.tiles,
                          shape.layout.tile_channels, shape.layout.step, details, shape.blocks()),
          .geometry = {shape.threads(), shape.blocks(), shape.rows, shape.dynamic_bytes()},
          .build = [=] {
            ir::Builder builder(declarations);
            body(builder);
            return std::move(builder).finish();
          }};
}

std::int64_t usual_matrices(const WeightType& type) {
  return std::min<std::int64_t>(type.experts, 8);
}

WeightLayout layout_of(const Gemv& op, CodeOrder order, int tile_channels, int step,
                       int load_words) {
  return {
      op.weights,
      order,
      tile_channels,
      step,
      load_words,
      op.activation && op.activation->gated() && op.activation->pairing() != Pairing::Interleaved};
}

BlockShape smallest_gpu_shape(const Gemv& op, Family family, CodeOrder order, int team, int loads) {
  constexpr int kTileChannels = 16;
  constexpr int kLoadWords = 4;
  const int bits = op.weights.format.bits;
  // In place of a load, a thread takes a packet if there are any.
  const int codes = loads * (bits < field_bits(op.weights.format) ? 32 : kLoadWords * 32 / bits);
  const int step = std::max(team * codes / kTileChannels, 16);
  return {
      .family = family,
      .layout = layout_of(op, order, kTileChannels, step, std::gcd(codes * bits / 32, kLoadWords)),
      .team = team,
      .table_bytes = is_looked_up(op.weights.format) ? int{sizeof(ir::Table)} : 0};
}

std::string_view why_not_in_halves(const Gemv& op) {
  if (op.dtype == DType::F32) return "it would have to round an x of f32";
  if (code_of(op.weights.format).dense.value_or(op.dtype) != op.dtype)
    return "it would have to round the weights to the dtype of x";
  return "";
}

BlockShape split_for(BlockShape shape, const GpuLimits& gpu) {
  shape.layout.band = shape.splits = choose_splits(shape, gpu);
  shape.warp = shape.threads() % gpu.warp_size == 0 ? gpu.warp_size : 1;
  return shape;
}

}  // namespace kiln::ops
