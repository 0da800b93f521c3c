#include "lib/ops/gemv/team.h"

#include <algorithm>

namespace kiln::ops {
namespace {

using namespace ir;

template <typename Function>
void for_each_value(std::vector<TileWeights>& tiles, const Function& function) {
  for (TileWeights& tile : tiles) {
    for (Value& load : tile.loads) function(load);
    for (Scaling& run : tile.runs) {
      function(run.scales);
      if (run.zeros) function(*run.zeros);
      if (run.offsets) function(*run.offsets);
    }
  }
}

void multiply(const StepWork& work, std::span<const Value> x, std::span<const TileWeights> tiles) {
  for (int tile = 0; tile < std::ssize(tiles); ++tile) work.multiply(tile, tiles[tile], x);
}

}  // namespace

Value TileWeights::word(int index) const {
  const int words = loads[0].type.lanes;
  return loads[index / words][index % words];
}

Decoder TileWeights::decoder(const WeightFormat& format, int run, int channel) const {
  const std::optional<Value>& zeros = runs[run].zeros;
  return {format, zeros ? std::optional((*zeros)[channel]) : std::nullopt};
}

Team::Slot::Slot(Builder& builder, std::vector<TileWeights> first) : shape_(std::move(first)) {
  for_each_value(shape_, [&](Value value) { variables_.push_back(builder.variable("w", value)); });
}

void Team::Slot::set(std::vector<TileWeights> tiles) const {
  auto variable = variables_.begin();
  for_each_value(tiles, [&](Value value) { (variable++)->set(value); });
}

std::vector<TileWeights> Team::Slot::get() const {
  std::vector<TileWeights> tiles = shape_;
  auto variable = variables_.begin();
  for_each_value(tiles, [&](Value& value) { value = (variable++)->get(); });
  return tiles;
}

Team::Team(const GemvBlock& block, int channels, int threads_per_channel)
    : block_(block),
      channels_(channels),
      split_(block.b.thread_index() / block.schedule.team),
      lane_(block.b.thread_index() % block.schedule.team),
      channel_(lane_ / threads_per_channel * channels) {
  const GemvSchedule& schedule = block.schedule;
  for (int tile = 0; tile < schedule.tiles && schedule.layout.groups() == 1; ++tile) {
    whole_row_.push_back(block.load_scaling(tile, 0, channel_, channels));
  }
  for (int turn = 0; turn < schedule.depth && turn < schedule.turns(); ++turn) {
    ring_.emplace_back(block.b, fetch(step_to_fetch(turn)));
  }
}

// The branch also keeps the compiler from delaying the ring's first loads to save registers.
void Team::walk(const Prologue& prologue, const StepWork& work) const {
  if (block_.op.weights.format.ordered) return walk_pipelined(prologue, work);  // It gathers.
  block_.b.when(
      prologue.is_aligned(), [&] { walk_pipelined(prologue, work); },
      [&] { walk_plainly(prologue, work); });
}

// A rolled loop uses and refills every slot of the ring in each round, and the last turns follow
// it. Only the very last turn can fall partly or wholly past the end of K.
void Team::walk_pipelined(const Prologue& prologue, const StepWork& work) const {
  Builder& b = block_.b;
  const GemvSchedule& schedule = block_.schedule;
  const WeightLayout& layout = schedule.layout;
  const std::int64_t turns = schedule.turns();
  const std::int64_t whole_turns = layout.steps() / schedule.splits;
  const int depth = static_cast<int>(ring_.size());
  const std::int64_t rounds = std::max<std::int64_t>(whole_turns / depth - 1, 0);

  const auto load_x = [&](Value step, bool clipped) {
    return fetch_x(prologue, work, step, {.aligned = true, .clipped = clipped});
  };
  std::vector<Var> next_x;
  if (schedule.x_ahead) {
    for (const Value& x : load_x(step_at(0), false)) next_x.push_back(b.variable("next_x", x));
  }
  const auto take_turn = [&](const Slot& slot, Value step, bool clipped,
                             std::optional<Value> refill) {
    std::vector<Value> x = schedule.x_ahead ? std::vector<Value>() : load_x(step, clipped);
    for (const Var& each : next_x) x.push_back(each.get());
    multiply(work, x, slot.get());
    if (!refill) return;
    if (schedule.x_ahead) x = load_x(*refill, false);
    slot.set(fetch(*refill));
    for (std::size_t i = 0; i < next_x.size(); ++i) next_x[i].set(x[i]);
  };

  if (rounds > 0) {
    b.loop(0, rounds * depth, {.step = depth}, [&](Value first) {
      for (int i = 0; i < depth; ++i) {
        take_turn(ring_[i], step_at(first + i), false, step_at(first + (i + depth)));
      }
    });
  }
  for (std::int64_t turn = rounds * depth; turn < turns; ++turn) {
    const auto take = [&] {
      take_turn(ring_[turn % depth], step_at(turn),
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

void Team::walk_plainly(const Prologue& prologue, const StepWork& work) const {
  for_each_step([&](Value step, XAccess access) {
    const std::vector<Value> x = fetch_x(prologue, work, step, access);
    multiply(work, x, fetch(step));
  });
}

void Team::for_each_step(const std::function<void(Value, XAccess)>& body) const {
  const WeightLayout& layout = block_.schedule.layout;
  const XAccess by_element{.aligned = false, .clipped = layout.type.k % layout.step != 0};
  block_.b.loop(split_, layout.steps(), {.step = block_.schedule.splits},
                [&](Value step) { body(step, by_element); });
}

Value Team::step_at(const Operand& turn) const {
  return split_ + turn.as(block_.b, Scalar::I32) * block_.schedule.splits;
}

// A team with no step in this turn loads the last one instead, which spares it a branch.
Value Team::step_to_fetch(std::int64_t turn) const {
  const std::int64_t steps = block_.schedule.layout.steps();
  return turn < steps / block_.schedule.splits ? step_at(turn) : min(step_at(turn), steps - 1);
}

std::vector<TileWeights> Team::fetch(Value step) const {
  const GemvSchedule& schedule = block_.schedule;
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
              ? block_.load_scaling(tile, block_.weights.group_of(step, run), channel_, channels_)
              : whole_row_[tile]);
    }
  }
  return tiles;
}

std::vector<Value> Team::fetch_x(const Prologue& prologue, const StepWork& work, Value step,
                                 XAccess access) const {
  std::vector<XVector> vectors;
  vectors.reserve(work.requests.size());
  for (const auto& [row, k, count] : work.requests) {
    vectors.push_back(prologue.load(row, step * this->step() + k, count, access));
  }
  return work.prepare(vectors);
}

}  // namespace kiln::ops
