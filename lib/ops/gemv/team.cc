#include "lib/ops/gemv/team.h"

#include <algorithm>

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kVectorBytes = 16;

template <typename Function>
void for_each_value(TileWeights& weights, const Function& function) {
  for (Value& load : weights.loads) function(load);
  for (Scaling& run : weights.runs) {
    function(run.scales);
    if (run.zeros) function(*run.zeros);
  }
}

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

// The registers that carry a tile's weights from their load to their use.
class Team::Slot {
 public:
  Slot(Builder& builder, TileWeights first) : shape_(std::move(first)) {
    for_each_value(shape_,
                   [&](Value value) { variables_.push_back(builder.variable("w", value)); });
  }

  void set(TileWeights weights) const {
    auto variable = variables_.begin();
    for_each_value(weights, [&](Value value) { (variable++)->set(value); });
  }

  TileWeights get() const {
    TileWeights weights = shape_;
    auto variable = variables_.begin();
    for_each_value(weights, [&](Value& value) { value = (variable++)->get(); });
    return weights;
  }

 private:
  TileWeights shape_;
  std::vector<Var> variables_;
};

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

// The ring is filled ahead of the branch. That also keeps the compiler from delaying those loads to
// save registers.
void Team::walk(const StepWork& work) const {
  Builder& b = block_.builder();
  const GemvSchedule& schedule = block_.schedule();
  Ring ring(std::min<std::int64_t>(schedule.depth, schedule.turns()));
  for (int turn = 0; turn < std::ssize(ring); ++turn) {
    for (int tile = 0; tile < schedule.tiles; ++tile) {
      ring[turn].emplace_back(b, fetch(tile, step_to_fetch(turn)));
    }
  }
  b.when(
      block_.x_rows_are_aligned(kVectorBytes), [&] { walk_pipelined(work, ring); },
      [&] { walk_plainly(work); });
}

// A rolled loop uses and refills every slot of the ring in each round, and the last turns follow
// it. Only the very last turn can fall partly or wholly past the end of K.
void Team::walk_pipelined(const StepWork& work, const Ring& ring) const {
  Builder& b = block_.builder();
  const GemvSchedule& schedule = block_.schedule();
  const WeightLayout& layout = schedule.layout;
  const std::int64_t turns = schedule.turns();
  const std::int64_t whole_turns = layout.steps() / schedule.splits;
  const int depth = static_cast<int>(ring.size());
  const std::int64_t rounds = std::max<std::int64_t>(whole_turns / depth - 1, 0);

  const auto take_turn = [&](const std::vector<Slot>& slots, Value step, bool clipped,
                             std::optional<Value> refill) {
    const std::vector<Value> x =
        work.gather_x(x_loader(step, {.aligned = true, .clipped = clipped}));
    for (int tile = 0; tile < schedule.tiles; ++tile) {
      work.multiply(tile, slots[tile].get(), x);
      if (refill) slots[tile].set(fetch(tile, *refill));
    }
  };

  if (rounds > 0) {
    b.loop(0, rounds * depth, {.step = depth}, [&](Value first) {
      for (int i = 0; i < depth; ++i) {
        take_turn(ring[i], step_at(first + i), false, step_at(first + (i + depth)));
      }
    });
  }
  for (std::int64_t turn = rounds * depth; turn < turns; ++turn) {
    const auto take = [&] {
      take_turn(ring[turn % depth], step_at(turn),
                turn == turns - 1 && layout.type.k % layout.step != 0,
                turn + depth < turns ? std::optional(step_to_fetch(turn + depth)) : std::nullopt);
    };
    if (turn < whole_turns) {
      take();
    } else {
      b.when(step_at(turn) < layout.steps(), take);
    }
  }
}

// For misaligned rows. The arithmetic is the same, and so are the bits of the result.
void Team::walk_plainly(const StepWork& work) const {
  const GemvSchedule& schedule = block_.schedule();
  const WeightLayout& layout = schedule.layout;
  const XAccess by_element{.aligned = false, .clipped = layout.type.k % layout.step != 0};
  block_.builder().loop(split_, layout.steps(), {.step = schedule.splits}, [&](Value step) {
    const std::vector<Value> x = work.gather_x(x_loader(step, by_element));
    for (int tile = 0; tile < schedule.tiles; ++tile) work.multiply(tile, fetch(tile, step), x);
  });
}

Value Team::step_at(const Operand& turn) const {
  return split_ + turn.as(block_.builder(), Scalar::I32) * block_.schedule().splits;
}

// A team with no step in this turn loads the last one instead, which spares it a branch.
Value Team::step_to_fetch(std::int64_t turn) const {
  const std::int64_t steps = block_.schedule().layout.steps();
  return turn < steps / block_.schedule().splits ? step_at(turn) : min(step_at(turn), steps - 1);
}

TileWeights Team::fetch(int tile, Value step) const {
  const GemvSchedule& schedule = block_.schedule();
  const WeightLayout& layout = schedule.layout;
  TileWeights weights;
  for (int word = 0; word < layout.step_words(); word += schedule.team * layout.load_words) {
    weights.loads.push_back(
        block_.load_codes(tile, step, lane_ * layout.load_words + word, layout.load_words));
  }
  for (int run = 0; run < layout.step / layout.run(); ++run) {
    weights.runs.push_back(
        whole_row_.empty()
            ? block_.load_scaling(tile, block_.group_of(step, run), channel_, channels_)
            : whole_row_[tile]);
  }
  return weights;
}

LoadX Team::x_loader(Value step, XAccess access) const {
  const WeightLayout& layout = block_.schedule().layout;
  return [&x = block_.x(), first = step * layout.step, length = layout.type.k, access](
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
}

}  // namespace kiln::ops
