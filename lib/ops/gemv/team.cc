#include "lib/ops/gemv/team.h"

#include <algorithm>

#include "lib/support/math.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kVectorBytes = 16;

template <typename Function>
void for_each_value(std::vector<TileWeights>& tiles, const Function& function) {
  for (TileWeights& tile : tiles) {
    for (Value& load : tile.loads) function(load);
    for (Scaling& run : tile.runs) {
      function(run.scales);
      if (run.zeros) function(*run.zeros);
    }
  }
}

// The registers that carry one step's weights from one turn of a loop to the next.
class Slot {
 public:
  Slot(Builder& builder, std::vector<TileWeights> first) : shape_(std::move(first)) {
    for_each_value(shape_,
                   [&](Value value) { variables_.push_back(builder.variable("w", value)); });
  }

  void set(std::vector<TileWeights> tiles) const {
    auto variable = variables_.begin();
    for_each_value(tiles, [&](Value value) { (variable++)->set(value); });
  }

  std::vector<TileWeights> get() const {
    std::vector<TileWeights> tiles = shape_;
    auto variable = variables_.begin();
    for_each_value(tiles, [&](Value& value) { value = (variable++)->get(); });
    return tiles;
  }

 private:
  std::vector<TileWeights> shape_;
  std::vector<Var> variables_;
};

// Loads from within the row whatever `k` is, so that it needs no branch.
Value load_or_zero(const Array& x, Value row, Value k, int count, std::int64_t row_length) {
  const Value loaded = x.load(row + min(k, row_length - count), count);
  return bitcast(select(k < row_length, bitcast(loaded, storage_of(loaded.type)), 0), loaded.type);
}

}  // namespace

Value TileWeights::word(int index) const {
  const int words = loads[0].type.lanes;
  return loads[index / words][index % words];
}

Decoder TileWeights::decoder(int bits, int run, int channel) const {
  const std::optional<Value>& zeros = runs[run].zeros;
  return {bits, zeros ? std::optional((*zeros)[channel]) : std::nullopt};
}

Team::Team(const GemvBlock& block, int channels, int threads_per_channel)
    : block_(block),
      channels_(channels),
      split_(block.builder().thread_index() / block.schedule().team),
      lane_(block.builder().thread_index() % block.schedule().team),
      channel_(lane_ / threads_per_channel * channels) {
  if (block.schedule().layout.groups() > 1) return;
  for (int tile = 0; tile < block.schedule().tiles; ++tile) {
    whole_row_.push_back(block.load_scaling(tile, 0, channel_, channels));
  }
}

// Misaligned rows take a plain loop. It does the same arithmetic, and so gives the same bits.
void Team::walk(const std::function<void(const Step&)>& multiply) const {
  const GemvSchedule& schedule = block_.schedule();
  const WeightLayout& layout = schedule.layout;
  const XAccess by_element{.aligned = false, .clipped = layout.type.k % layout.step != 0};
  block_.builder().when(
      block_.x_rows_are_aligned(kVectorBytes), [&] { walk_pipelined(multiply); },
      [&] {
        block_.builder().loop(split_, layout.steps(), {.step = schedule.splits}, [&](Value step) {
          multiply(make_step(step, fetch(step), by_element));
        });
      });
}

// The team takes turn i at step `split + i * splits`. A ring of slots is filled first; a rolled
// loop then uses and refills each slot in every round; the last turns follow it. Only the very last
// turn can fall partly or wholly past the end of K.
void Team::walk_pipelined(const std::function<void(const Step&)>& multiply) const {
  Builder& b = block_.builder();
  const GemvSchedule& schedule = block_.schedule();
  const WeightLayout& layout = schedule.layout;
  const std::int64_t turns = ceil_div(layout.steps(), schedule.splits);
  const std::int64_t whole_turns = layout.steps() / schedule.splits;
  const std::int64_t depth = std::min<std::int64_t>(schedule.depth, turns);
  const std::int64_t rounds = std::max<std::int64_t>(whole_turns / depth - 1, 0);

  const auto step_at = [&](const Operand& turn) {
    return split_ + turn.as(b, Scalar::I32) * schedule.splits;
  };
  const auto fetch_turn = [&](std::int64_t turn) {
    return fetch(turn < whole_turns ? step_at(turn) : min(step_at(turn), layout.steps() - 1));
  };
  const auto use = [&](Value step, const Slot& slot, bool clipped) {
    multiply(make_step(step, slot.get(), {.aligned = true, .clipped = clipped}));
  };

  std::vector<Slot> ring;
  ring.reserve(depth);
  for (int turn = 0; turn < depth; ++turn) ring.emplace_back(b, fetch_turn(turn));

  if (rounds > 0) {
    b.loop(0, rounds * depth, {.step = static_cast<int>(depth)}, [&](Value first) {
      for (int i = 0; i < depth; ++i) {
        use(step_at(first + i), ring[i], false);
        ring[i].set(fetch(step_at(first + (i + depth))));
      }
    });
  }

  for (std::int64_t turn = rounds * depth; turn < turns; ++turn) {
    const Slot& slot = ring[turn % depth];
    const Value step = step_at(turn);
    const bool clipped = turn == turns - 1 && layout.type.k % layout.step != 0;
    if (turn < whole_turns) {
      use(step, slot, clipped);
    } else {
      b.when(step < layout.steps(), [&] { use(step, slot, clipped); });
    }
    if (turn + depth < turns) slot.set(fetch_turn(turn + depth));
  }
}

std::vector<TileWeights> Team::fetch(Value step) const {
  const GemvSchedule& schedule = block_.schedule();
  const WeightLayout& layout = schedule.layout;
  std::vector<TileWeights> tiles(schedule.tiles);
  for (int tile = 0; tile < schedule.tiles; ++tile) {
    for (int word = 0; word < layout.step_words(); word += schedule.team * layout.load_words) {
      tiles[tile].loads.push_back(
          block_.load_codes(tile, step, lane_ * layout.load_words + word, layout.load_words));
    }
    for (int run = 0; run < layout.step / layout.run(); ++run) {
      tiles[tile].runs.push_back(
          whole_row_.empty()
              ? block_.load_scaling(tile, block_.group_of(step, run), channel_, channels_)
              : whole_row_[tile]);
    }
  }
  return tiles;
}

Step Team::make_step(Value step, std::vector<TileWeights> tiles, XAccess access) const {
  const WeightLayout& layout = block_.schedule().layout;
  const auto load_x = [&x = block_.x(), first = step * layout.step, length = layout.type.k, access](
                          Value row, const Operand& k, int count) {
    // The row must not end inside a vector.
    const int width = access.aligned && !(access.clipped && length % count != 0) ? count : 1;
    std::vector<Value> parts;
    for (int i = 0; i < count; i += width) {
      const Value at = first + k + i;
      parts.push_back(access.clipped ? load_or_zero(x, row, at, width, length)
                                     : x.load(row + at, width));
    }
    return concat(parts);
  };
  return {std::move(tiles), load_x};
}

}  // namespace kiln::ops
