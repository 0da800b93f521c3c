#include "lib/ops/gemv/team.h"

#include <algorithm>

namespace kiln::ops {
namespace {

using namespace ir;

void multiply(const StepWork& work, std::span<const Value> x, std::span<const TileWeights> tiles) {
  for (int tile = 0; tile < std::ssize(tiles); ++tile) work.multiply(tile, tiles[tile], x);
}

}  // namespace

Team::Team(const GemvBlock& block, const Pipeline& pipeline)
    : block_(block),
      pipeline_(pipeline),
      split_(block.b.thread_index() / block.shape.team),
      reader_(block) {
  const BlockShape& shape = block.shape;
  for (int tile = 0; tile < shape.tiles; ++tile)
    tiles_.push_back(reader_.open(block.tile_index(tile)));
  for (int turn = 0; turn < pipeline_.depth && turn < shape.turns(); ++turn) {
    ring_.emplace_back(block.b, fetch(step_to_fetch(turn)));
  }
  const std::int64_t end =
      std::min<std::int64_t>(pipeline_.depth + pipeline_.prefetch, shape.turns());
  // Prefetching keeps the memory busy while this launch waits for the one ahead of it. But a burst
  // of requests would delay that launch's own loads of x, so it starts only once the first weights
  // have arrived. The condition nearly always holds; to test it, a thread must wait for them.
  const Value last_requested = ring_.back().get().back().loads.back()[0];
  block.b.when(last_requested < 0xffffffff, [&] {
    for (int turn = pipeline_.depth; turn < end; ++turn)
      reader_.prefetch(tiles_, step_to_fetch(turn));
  });
}

void Team::for_each_split(const std::function<void(const Team&)>& body) const {
  const BlockShape& shape = block_.shape;
  if (shape.passes == 1) return body(*this);
  block_.b.loop(0, shape.splits, {.step = shape.teams()}, [&](Value first) {
    Team team = *this;
    team.split_ = split_ + first;
    block_.b.when(first > 0, [&] {
      for (int turn = 0; turn < std::ssize(ring_); ++turn) {
        ring_[turn].set(fetch(team.step_to_fetch(turn)));
      }
    });
    body(team);
  });
}

// The ring has a slot for each step in flight. In each round of a rolled loop, every slot is
// multiplied and then refilled. The last turns, which refill less, are written out after it. Only
// the very last turn can fall partly or wholly past the end of K.
void Team::walk(const Prologue& prologue, const StepWork& work) const {
  Builder& b = block_.b;
  const BlockShape& shape = block_.shape;
  const WeightLayout& layout = shape.layout;
  const std::int64_t turns = shape.turns();
  const std::int64_t whole_turns = layout.steps() / shape.splits;
  const int depth = static_cast<int>(ring_.size());
  const std::int64_t rounds = std::max<std::int64_t>(whole_turns / depth - 1, 0);

  const auto load_x = [&](const Step& step, bool clipped) {
    return fetch_x(prologue, work, step.index(), {.aligned = true, .clipped = clipped});
  };
  std::vector<Var> next_x;
  if (pipeline_.x_ahead) {
    for (const Value& x : load_x(step_at(0), false)) next_x.push_back(b.variable("next_x", x));
  }
  const auto take_turn = [&](const HeldWeights& slot, const Step& step, bool clipped,
                             std::optional<Step> refill) {
    std::vector<Value> x = pipeline_.x_ahead ? std::vector<Value>() : load_x(step, clipped);
    for (const Var& each : next_x) x.push_back(each.get());
    multiply(work, x, slot.get());
    if (!refill) return;
    if (pipeline_.x_ahead) x = load_x(*refill, false);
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
      take_turn(ring_[turn % depth], step_at(turn), turn == turns - 1 && is_clipped(),
                turn + depth < turns ? std::optional(step_to_fetch(turn + depth)) : std::nullopt);
    };
    if (turn < whole_turns || pipeline_.in_lockstep) {
      take();
    } else {
      b.when(step_at(turn).index() < layout.steps(), take);
    }
  }
}

void Team::walk_plainly(const Prologue& prologue, const StepWork& work, Value tile) const {
  for_each_step([&](Value step, XAccess access) {
    const std::vector<Value> x = fetch_x(prologue, work, step, access);
    if (pipeline_.in_lockstep) step = min(step, block_.layout.steps() - 1);
    work.multiply(0, reader_.fetch({block_.tile_index(tile)}, block_.layout.place_step(step)), x);
  });
}

void Team::for_each_step(const std::function<void(Value, XAccess)>& body) const {
  const BlockShape& shape = block_.shape;
  const std::int64_t end =
      pipeline_.in_lockstep ? shape.turns() * shape.splits : shape.layout.steps();
  block_.b.loop(split_, end, {.step = shape.splits},
                [&](Value step) { body(step, {.aligned = false, .clipped = is_clipped()}); });
}

bool Team::is_clipped() const {
  const int together = pipeline_.in_lockstep ? block_.shape.splits : 1;
  return block_.layout.type.k % (block_.layout.step * together) != 0;
}

// A turn is a band of the layout.
Step Team::step_at(const Operand& turn) const {
  const Value splits = block_.b.constant(Scalar::I32, block_.shape.splits);
  return {turn * splits, split_, splits};
}

// A team with no step in the last turn loads its neighbour's instead, which spares it a branch.
Step Team::step_to_fetch(std::int64_t turn) const {
  const int splits = block_.shape.splits;
  const std::int64_t left = block_.shape.layout.steps() - turn * splits;
  if (left >= splits) return step_at(turn);
  return {step_at(turn).first, min(split_, left - 1), block_.b.constant(Scalar::I32, left)};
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
