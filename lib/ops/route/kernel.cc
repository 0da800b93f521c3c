// A warp takes a token, and deals its experts out to its threads. Each round of the selection finds
// the best expert that ranks below the one before, so it needs no shared memory.

#include "lib/ops/route/kernel.h"

#include <functional>
#include <limits>

#include <fmt/core.h>

#include "lib/ir/math.h"
#include "lib/ops/definition.h"
#include "lib/ops/parts/parameters.h"
#include "lib/ops/parts/ranking.h"

namespace kiln::ops {
namespace {

using namespace ir;

// The quotient undoes the rounding of `1 + t`, which would otherwise spoil small results.
Value softplus(Value x) {
  const Value t = exp(0 - abs(x));
  const Value sum = t + 1;
  return max(x, 0) + select(equal(sum, 1), t, log(sum) * (t / (sum - 1)));
}

class RouteWriter {
 public:
  RouteWriter(Builder& builder, const Route& op, int threads)
      : b_(builder), op_(op), threads_(threads) {}

  void write() {
    b_.start_dependents();
    b_.await_dependencies();
    if (op_.score == Score::Softmax) prepare_softmax();
    // Logits rank as their scores do, and do not tie where those saturate.
    const bool by_logit = !op_.bias && op_.groups == 1;
    for_each_held([&](Value place, Value id) {
      const Value real = min(id, op_.experts - 1);
      Value worth = by_logit ? logit(real) : score(real);
      if (op_.bias) worth = worth + parameters_.array("bias").load(real);
      keys_.store(place, select(id < op_.experts, key_of(worth), kNoKey));
    });
    if (op_.top_groups < op_.groups) drop_losing_groups();
    choose();
  }

 private:
  void prepare_softmax() {
    const Var peak = b_.variable("peak", logit(b_.constant(Scalar::I32, 0)));
    for_each_held(
        [&](Value, Value id) { peak.set(max(peak.get(), logit(min(id, op_.experts - 1)))); });
    peak_ = max_of_threads(peak.get(), threads_);
    const Var total = b_.variable("total", b_.constant(Scalar::F32, 0));
    for_each_held([&](Value, Value id) {
      total.set(total.get() +
                select(id < op_.experts, exp(logit(min(id, op_.experts - 1)) - peak_), 0));
    });
    total_ = sum_of_threads(total.get(), threads_);
  }

  void drop_losing_groups() const {
    const std::int64_t run = op_.experts / op_.groups;
    const Array worths = b_.private_array("worths", Scalar::I32, op_.groups);
    repeat(op_.groups, [&](Value group) {
      const auto is_member = [&](Value id) { return equal(id / run, group); };
      const Candidate first = next_after(above_all(), is_member);
      worths.store(group,
                   key_of(number_of(first.key) + number_of(next_after(first, is_member).key)));
    });
    repeat(op_.groups, [&](Value group) {
      const Var rank = b_.variable("rank", b_.constant(Scalar::I32, 0));
      repeat(op_.groups, [&](Value other) {
        const Value loses = Candidate{worths.load(other), other}.beats({worths.load(group), group});
        rank.set(select(loses, rank.get() + 1, rank.get()));
      });
      for_each_held([&](Value place, Value id) {
        const Value is_out = equal(id / run, group) & (rank.get() >= op_.top_groups);
        keys_.store(place, select(is_out, kNoKey, keys_.load(place)));
      });
    });
  }

  // Thread j keeps the expert of slot j, and of every `threads_` slots after that.
  void choose() const {
    const std::int64_t shares = ceil_div(op_.top_k, threads_);
    const Array chosen = b_.private_array("chosen", Scalar::I32, shares);
    repeat(shares, [&](Value share) { chosen.store(share, b_.constant(Scalar::I32, 0)); });
    const Var key = b_.variable("key", above_all().key);
    const Var id = b_.variable("id", above_all().id);
    repeat(op_.top_k, [&](Value slot) {
      const Candidate best = next_after({key.get(), id.get()}, nullptr);
      key.set(best.key);
      id.set(best.id);
      const Value share = slot / threads_;
      chosen.store(share, select(equal(slot % threads_, thread_), best.id, chosen.load(share)));
    });

    const Var sum = b_.variable("sum", b_.constant(Scalar::F32, 0));
    repeat(shares, [&](Value share) {
      sum.set(sum.get() +
              select(share * threads_ + thread_ < op_.top_k, score(chosen.load(share)), 0));
    });
    // Scores that all underflow give weights of 0.
    const Value divisor =
        max(sum_of_threads(sum.get(), threads_), std::numeric_limits<float>::min());
    repeat(shares, [&](Value share) {
      const Value slot = share * threads_ + thread_;
      const Value own = score(chosen.load(share));
      const Value weight = (op_.renormalize ? own / divisor : own) * parameters_.scalar("scale");
      b_.when(slot < op_.top_k, [&] {
        parameters_.array("ids").store(start_of("ids_stride") + slot, chosen.load(share));
        parameters_.array("routing").store(start_of("routing_stride") + slot, weight);
      });
    });
  }

  // The best that ranks below `last`, among those that `competes` lets in if it is not null.
  Candidate next_after(const Candidate& last,
                       const std::function<Value(Value id)>& competes) const {
    const Var key = b_.variable("best_key", b_.constant(Scalar::I32, kNoKey));
    const Var id = b_.variable("best_id", b_.constant(Scalar::I32, 0));
    for_each_held([&](Value place, Value own) {
      const Candidate candidate{keys_.load(place), own};
      Value is_better = last.beats(candidate) & (candidate.key > key.get());
      if (competes) is_better = is_better & competes(own);
      key.set(select(is_better, candidate.key, key.get()));
      id.set(select(is_better, candidate.id, id.get()));
    });
    return best_of_threads({key.get(), id.get()}, threads_);
  }

  Candidate above_all() const {
    return {b_.constant(Scalar::I32, kHighestKey), b_.constant(Scalar::I32, -1)};
  }

  Value logit(Value id) const {
    return convert(parameters_.array("x").load(start_of("x_stride") + id), Scalar::F32);
  }

  Value score(Value id) const {
    if (op_.score == Score::Softmax) return exp(logit(id) - peak_) / total_;
    return op_.score == Score::Sigmoid ? sigmoid(logit(id)) : sqrt(softplus(logit(id)));
  }

  // The last ids may lie past the experts.
  void for_each_held(const std::function<void(Value place, Value id)>& body) const {
    b_.loop(0, held_, {.unroll = threads_ > 1 && held_ <= 32},
            [&](Value place) { body(place, place * threads_ + thread_); });
  }

  // Unrolled, a loop leaves a GPU's private arrays in registers.
  void repeat(std::int64_t count, const Builder::LoopBody& body) const {
    b_.loop(0, count, {.unroll = threads_ > 1 && count <= 16 && count * held_ <= 128}, body);
  }

  Value start_of(std::string_view stride) const {
    return b_.block_index(Axis::Y) * parameters_.scalar(stride);
  }

  Builder& b_;
  const Route& op_;
  int threads_;
  std::int64_t held_ = ceil_div(op_.experts, threads_);
  Parameters parameters_{b_, signature_of(op_)};
  Array keys_ = b_.private_array("keys", Scalar::I32, held_);
  Value thread_ = b_.thread_index();
  // Of a softmax.
  Value peak_;
  Value total_;
};

}  // namespace

Program route_program(const Route& op, const Target& target) {
  constexpr const char* kName = "kiln_route";
  const int threads = warp_or_thread(target);
  return {.entry = kName,
          .schedule = fmt::format("threads={}", threads),
          .geometry = {threads},
          .build = [=] {
            Builder builder(kName, threads);
            RouteWriter(builder, op, threads).write();
            return std::move(builder).finish();
          }};
}

}  // namespace kiln::ops
