// Gathers the slots of a prompt into groups. Each expert has a block, and so have the slots without
// one. A first kernel counts each block's slots. From the counts, the second knows where its groups
// start. Nothing depends on the order in which threads run.

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "lib/ops/experts/mixture.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr WorkArray kCounts{"counts", DType::I32, 1};
constexpr int kSlotsAtOnce = 4;

class SortingWriter {
 public:
  SortingWriter(Builder& builder, const Parameters& parameters, const Routing& routing, int threads)
      : b_(builder), parameters_(parameters), routing_(routing), threads_(threads) {
    b_.await_dependencies();
    b_.start_dependents();
  }

  void count() const {
    const Value total = scan("slots", own_slots()).total;
    b_.when(equal(thread_, 0), [&] { counts_.store(expert_, total); });
  }

  void place(const Grouping& grouping) const {
    const Array table = parameters_.array(grouping.table().name);
    const std::int64_t pitch = grouping.table().slot_cols;
    const auto groups_of = [&](Value expert) {
      return (counts_.load(expert) + (grouping.rows - 1)) / grouping.rows;
    };
    const Var before = b_.variable("groups_before", b_.constant(Scalar::I32, 0));
    b_.loop(thread_, expert_, {.step = threads_},
            [&](Value other) { before.set(before.get() + groups_of(other)); });
    const Value first = scan("earlier", before.get()).total;

    const Var next = b_.variable("next", scan("slots", own_slots()).before);
    for_each_slot([&](Value slot, Value is_own) {
      b_.when(is_own, [&] {
        const Value place = next.get();
        table.store(
            (first + place / grouping.rows) * pitch + Grouping::kFirstSlot + place % grouping.rows,
            slot);
        next.set(place + 1);
      });
    });

    // The last block also describes the groups that are left over, as empty.
    const GroupCount all(routing_, grouping);
    const Value end =
        (parameters_.scalar("rows") + (all.tokens - 1)) / all.tokens * all.rule.repeats +
        all.rule.extra;
    b_.loop(thread_, select(equal(expert_, routing_.experts), end - first, groups_of(expert_)),
            {.step = threads_}, [&](Value group) {
              const Value left = counts_.load(expert_) - group * grouping.rows;
              table.store((first + group) * pitch, expert_);
              table.store((first + group) * pitch + Grouping::kCount,
                          max(min(left, grouping.rows), 0));
            });
  }

 private:
  struct Sums {
    Value before;  // Of the threads with a lower index.
    Value total;
  };

  Sums scan(const std::string& name, Value value) const {
    if (threads_ == 1) return {b_.constant(Scalar::I32, 0), value};
    const int width = std::gcd(threads_, 32);
    const Array own = b_.shared_array(name, Scalar::I32, threads_ + threads_ / width);
    const auto sum = [&](const Operand& start, int count, const Operand& below) {
      const Var total = b_.variable("sum", b_.constant(Scalar::I32, 0));
      b_.loop(0, count, {.unroll = count <= 32},
              [&](Value i) { total.set(total.get() + select(i < below, own.load(start + i), 0)); });
      return total.get();
    };
    own.store(thread_, value);
    b_.barrier();
    const Value within = sum(thread_ / width * width, width, thread_ % width);
    b_.when(equal(thread_ % width, width - 1),
            [&] { own.store(threads_ + thread_ / width, within + value); });
    b_.barrier();
    const int parts = threads_ / width;
    return {within + sum(threads_, parts, thread_ / width), sum(threads_, parts, parts)};
  }

  Value own_slots() const {
    const Var count = b_.variable("count", b_.constant(Scalar::I32, 0));
    for_each_slot([&](Value /*slot*/, Value is_own) {
      count.set(count.get() + select(is_own, 1, 0 * thread_));
    });
    return count.get();
  }

  void for_each_slot(const std::function<void(Value slot, Value is_own)>& visit) const {
    const Value slots = parameters_.scalar("rows") * routing_.top_k;
    b_.loop(thread_, slots, {.step = kSlotsAtOnce * threads_}, [&](Value first) {
      std::vector<Value> experts(kSlotsAtOnce);
      for (int i = 0; i < kSlotsAtOnce; ++i)
        experts[i] = routing_.expert_of(parameters_, min(first + i * threads_, slots - 1));
      for (int i = 0; i < kSlotsAtOnce; ++i)
        visit(first + i * threads_, (first + i * threads_ < slots) & equal(experts[i], expert_));
    });
  }

  Builder& b_;
  const Parameters& parameters_;
  const Routing& routing_;
  int threads_;
  Array counts_ = parameters_.array(kCounts.name);
  Value thread_ = b_.thread_index();
  Value expert_ = b_.block_index(Axis::X);
};

}  // namespace

// Each expert has at most one group that is not full, as have the slots without one.
GroupCount::GroupCount(const Routing& routing, const Grouping& grouping) {
  const auto common = static_cast<int>(std::gcd(routing.top_k, grouping.rows));
  tokens = grouping.rows / common;
  rule.repeats = static_cast<int>(routing.top_k) / common;
  rule.extra = static_cast<int>(routing.experts);
}

Scratch GroupCount::scratch(std::string_view name, std::int64_t bytes) const {
  return {std::string(name), ceil_div(bytes * rule.repeats, tokens),
          bytes * (rule.repeats + rule.extra)};
}

std::vector<Program> sorting_programs(const Mixture& mixture, const Grouping& grouping,
                                      const Target& target) {
  const Routing& routing = mixture.routing;
  const int threads = target.is_gpu() ? std::min(512, target.gpu().max_threads_per_block) : 1;
  const auto program = [&](const std::string& entry, const std::string& schedule,
                           const StageSignature& signature, const Scratch& written,
                           const std::function<void(const SortingWriter&)>& write) {
    Program stage = signature.program(entry, fmt::format("{} threads={}", schedule, threads),
                                      {threads, routing.experts + 1, grouping.tokens},
                                      [=](Builder& b, const Parameters& parameters) {
                                        write({b, parameters, routing, threads});
                                      });
    stage.scratch = {written};
    return stage;
  };
  const Signature ids = mixture.signature.only({"rows", "ids", "expert_map"});
  const WorkArray table = grouping.table();
  return {program("kiln_counting", "counting", {ids, {}, {kCounts}},
                  {std::string(kCounts.name), 0, (routing.experts + 1) * kCounts.row_bytes()},
                  &SortingWriter::count),
          program("kiln_placing", fmt::format("rows={}", grouping.rows), {ids, {kCounts}, {table}},
                  GroupCount(routing, grouping).scratch(table.name, table.row_bytes()),
                  [=](const SortingWriter& writer) { writer.place(grouping); })};
}

}  // namespace kiln::ops
