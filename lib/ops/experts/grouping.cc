// Gathers the slots of each expert into groups, in one block. A slot's key orders it by its expert
// and then by its number. It finds its place by counting the keys below its own, so nothing depends
// on the order in which threads run. Slots without an expert form the last groups.

#include <algorithm>

#include <fmt/core.h>

#include "lib/ir/math.h"
#include "lib/ops/experts/mixture.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kKeysAtOnce = 16;
constexpr int kWordsPerSlot = 5;
constexpr int kPastAllKeys = 1 << 30;

class GroupingWriter {
 public:
  GroupingWriter(Builder& builder, const Parameters& parameters, const Routing& routing,
                 const Grouping& grouping, int threads, bool on_gpu)
      : b_(builder),
        parameters_(parameters),
        routing_(routing),
        grouping_(grouping),
        threads_(threads),
        on_gpu_(on_gpu) {}

  void write() const {
    b_.await_dependencies();
    b_.start_dependents();
    for_each_slot(padded_, [&](Value slot) {
      const Value key = routing_.expert_of(parameters_, min(slot, slots_ - 1)) * kMostSlots + slot;
      keys_.store(slot, select(slot < slots_, key, kPastAllKeys));
    });
    b_.barrier();
    for_each_slot(padded_, [&](Value slot) { find_place(slot); });
    b_.barrier();
    for_each_slot(slots_, [&](Value slot) { enter(slot); });
  }

 private:
  void find_place(Value slot) const {
    const Value key = keys_.load(slot);
    const Value first = key / kMostSlots * kMostSlots;
    const std::vector<Value> below = count_below(keys_, {first, key, first + kMostSlots});
    const Value row = (below[1] - below[0]) % grouping_.rows;
    places_.store(slot, below[1]);
    rows_.store(slot, row);
    remaining_.store(slot, below[2] - below[1]);
    leaders_.store(slot, select(equal(row, 0), key, kPastAllKeys));
  }

  // The first slot of a group describes it. Each of the others marks one unused row of the table.
  void enter(Value slot) const {
    const Array table = parameters_.array(grouping_.table().name);
    const std::int64_t pitch = grouping_.table().slot_cols;
    const Value key = keys_.load(slot);
    const Value groups = count_below(leaders_, {key + 1})[0];
    const Value row = rows_.load(slot);
    table.store((groups - 1) * pitch + Grouping::kFirstSlot + row, slot);

    const Value leads = equal(row, 0);
    const Value start = (select(leads, groups, slots_ - (places_.load(slot) - groups)) - 1) * pitch;
    table.store(start, key / kMostSlots);
    table.store(start + Grouping::kCount,
                select(leads, min(remaining_.load(slot), grouping_.rows), 0));
  }

  // The sign of a difference counts a key in two instructions.
  std::vector<Value> count_below(const Array& keys, const std::vector<Value>& bounds) const {
    const int lanes = on_gpu_ ? 4 : kKeysAtOnce;
    std::vector<Var> counts(bounds.size());
    for (Var& count : counts) count = b_.variable("count", b_.constant({Scalar::U32, lanes}, 0));
    b_.loop(0, padded_, {.step = kKeysAtOnce}, [&](Value first) {
      for (int offset = 0; offset < kKeysAtOnce; offset += lanes) {
        const Value some = reinterpret(keys.load(first + offset, lanes), Scalar::U32);
        for (std::size_t i = 0; i < bounds.size(); ++i)
          counts[i].set(counts[i].get() + ((some - reinterpret(bounds[i], Scalar::U32)) >> 31));
      }
    });
    std::vector<Value> totals(bounds.size());
    std::ranges::transform(counts, totals.begin(), [](const Var& count) {
      return reinterpret(reduce_lanes(count.get(), std::plus{}), Scalar::I32);
    });
    return totals;
  }

  void for_each_slot(Value end, const Builder::LoopBody& body) const {
    b_.loop(b_.thread_index(), end, {.step = threads_}, body);
  }

  Array slot_array(const std::string& name) const {
    const std::int64_t size = round_up(grouping_.tokens * routing_.top_k, kKeysAtOnce);
    return on_gpu_ ? b_.shared_array(name, Scalar::I32, size)
                   : b_.private_array(name, Scalar::I32, size);
  }

  Builder& b_;
  const Parameters& parameters_;
  const Routing& routing_;
  const Grouping& grouping_;
  int threads_;
  bool on_gpu_;
  Value slots_ = parameters_.scalar("rows") * routing_.top_k;
  Value padded_ = (slots_ + (kKeysAtOnce - 1)) / kKeysAtOnce * kKeysAtOnce;

  Array keys_ = slot_array("keys");
  Array leaders_ = slot_array("leaders");  // The keys of the first slots of groups.
  Array places_ = slot_array("places");    // Among all slots, by their keys.
  Array rows_ = slot_array("rows_in_group");
  Array remaining_ = slot_array("remaining");  // The expert's slots from this one on.
};

}  // namespace

int most_grouped_tokens(const Routing& routing, const Target& target) {
  const std::int64_t room = target.is_gpu() ? target.gpu().shared_memory_per_block /
                                                  (4 * kWordsPerSlot * kKeysAtOnce) * kKeysAtOnce
                                            : kMostSlots;
  return static_cast<int>(std::min<std::int64_t>(room, kMostSlots) / routing.top_k);
}

Program grouping_program(const Mixture& mixture, const Grouping& grouping, const Target& target) {
  const StageSignature signature{
      mixture.signature.only({"rows", "ids", "expert_map"}), {}, {grouping.table()}};
  const bool on_gpu = target.is_gpu();
  const auto slots =
      static_cast<int>(round_up(grouping.tokens * mixture.routing.top_k, kKeysAtOnce));
  const int threads = on_gpu ? std::min(slots, target.gpu().max_threads_per_block) : 1;
  Program program = signature.program(
      "kiln_grouping",
      fmt::format("tokens={} rows={} threads={}", grouping.tokens, grouping.rows, threads),
      {threads, 1, grouping.tokens},
      [=, routing = mixture.routing](Builder& b, const Parameters& parameters) {
        GroupingWriter(b, parameters, routing, grouping, threads, on_gpu).write();
      });
  program.scratch = {mixture.routing.scratch(grouping.table())};
  return program;
}

}  // namespace kiln::ops
