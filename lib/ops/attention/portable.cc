// A block takes one row, and some heads that share their keys. Its threads first share out the
// positions of a chunk to score them, and then the channels to sum the values. A CPU's one thread
// has vectors instead.

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "lib/ir/fp8.h"
#include "lib/ir/math.h"
#include "lib/ops/attention/attention.h"

namespace kiln::ops::attention {
namespace {

using namespace ir;

struct PortableSchedule {
  bool on_gpu;
  int threads;
  int heads;
  int key_lanes;
  int value_lanes;
  int split_blocks;
};

class PortableAttender {
 public:
  PortableAttender(Builder& builder, const Parameters& parameters, const Shape& shape,
                   const PortableSchedule& schedule)
      : b_(builder), p_(parameters), shape_(shape), s_(schedule) {}

  void write() const {
    b_.start_dependents();
    b_.await_dependencies();
    const Value last = select(token_.is_valid, token_.position / kChunk, -1);
    widen_queries();
    b_.loop(block_ % s_.split_blocks, shape_.splits, {.step = s_.split_blocks}, [&](Value split) {
      const Value first = first_chunk(shape_, split, token_.oldest);
      b_.when(first <= last, [&] {
        start_split();
        b_.loop(first, last + 1, {.step = shape_.splits}, [&](Value chunk) {
          const Value start = chunk * kChunk;
          const Value begin = max(token_.oldest - start, 0);
          const Value end = min(token_.position + 1 - start, kChunk);
          score(start, begin, end);
          add_values(start, begin, end, weigh());
        });
        store_split(split);
      });
    });
  }

 private:
  void widen_queries() const {
    const Value start = (row_ * op_.heads + first_head_) * op_.head_size;
    share_out(s_.heads * op_.head_size, s_.value_lanes, [&](Value i) {
      queries_.store(i, convert(p_.array("queries").load(start + i, s_.value_lanes), Scalar::F32));
    });
  }

  void start_split() const {
    for (int h = 0; h < s_.heads; ++h) {
      peaks_[h].set(kNoPeak);
      totals_[h].set(0);
    }
    for_each_held([&](Value place, Value /*channel*/) {
      for (int h = 0; h < s_.heads; ++h)
        sums_.store(place + h * held_, b_.constant({Scalar::F32, s_.value_lanes}, 0));
    });
  }

  void score(Value start, Value begin, Value end) const {
    synchronize();
    share_out(kChunk, 1, [&](Value i) {
      const Value masked = b_.constant(Scalar::F32, -std::numeric_limits<double>::infinity());
      for (int h = 0; h < s_.heads; ++h) scores_.store(i + h * kChunk, masked);
      b_.when((i >= begin) & (i < end), [&] {
        cache_.at(start + i, [&](Value key) {
          const std::vector<Var> products = variables("product", s_.key_lanes);
          b_.loop(0, op_.head_size, {.step = s_.key_lanes, .unroll = !s_.on_gpu},
                  [&](Value channel) {
                    const Value keys = load_cached("keys", key + channel, s_.key_lanes);
                    for (int h = 0; h < s_.heads; ++h) {
                      const Value query = queries_.load(channel + h * op_.head_size, s_.key_lanes);
                      products[h].set(fma(query, keys, products[h].get()));
                    }
                  });
          for (int h = 0; h < s_.heads; ++h)
            scores_.store(i + h * kChunk, score_of(op_, p_, sum_of_lanes(products[h].get())));
        });
      });
    });
    synchronize();
  }

  // Turns the scores into weights. Returns the factor of each head's earlier sums.
  std::vector<Value> weigh() const {
    const int lanes = s_.on_gpu ? 4 : 16;
    const auto reduce = [&](int h, Value initial, const auto& combine) {
      const Var result = b_.variable("result", b_.constant({Scalar::F32, lanes}, initial));
      b_.loop(0, kChunk, {.step = lanes}, [&](Value i) {
        result.set(combine(result.get(), scores_.load(i + h * kChunk, lanes)));
      });
      return reduce_lanes(result.get(), combine);
    };
    std::vector<Value> factors;
    for (int h = 0; h < s_.heads; ++h) {
      const Value peak = reduce(h, peaks_[h].get(), ir::max);
      factors.push_back(weight_of(peaks_[h].get() - peak, s_.on_gpu));
      peaks_[h].set(peak);
    }
    synchronize();
    const int own = s_.on_gpu ? 1 : lanes;
    share_out(kChunk, own, [&](Value i) {
      for (int h = 0; h < s_.heads; ++h) {
        const Value place = i + h * kChunk;
        scores_.store(place, weight_of(scores_.load(place, own) - peaks_[h].get(), s_.on_gpu));
      }
    });
    synchronize();
    for (int h = 0; h < s_.heads; ++h) {
      const Value total = reduce(h, b_.constant(Scalar::F32, 0), std::plus{});
      totals_[h].set(fma(totals_[h].get(), factors[h], total));
    }
    return factors;
  }

  void add_values(Value start, Value begin, Value end, const std::vector<Value>& factors) const {
    for_each_held([&](Value place, Value channel) {
      const std::vector<Var> sums = variables("sum", s_.value_lanes);
      for (int h = 0; h < s_.heads; ++h)
        sums[h].set(sums_.load(place + h * held_, s_.value_lanes) * factors[h]);
      b_.loop(begin, end, {}, [&](Value i) {
        cache_.at(start + i, [&](Value value) {
          const Value values = load_cached("values", value + channel, s_.value_lanes);
          for (int h = 0; h < s_.heads; ++h)
            sums[h].set(fma(scores_.load(i + h * kChunk), values, sums[h].get()));
        });
      });
      for (int h = 0; h < s_.heads; ++h) sums_.store(place + h * held_, sums[h].get());
    });
  }

  void store_split(Value split) const {
    for (int h = 0; h < s_.heads; ++h) {
      const Value partial = shape_.partial_of(row_, first_head_ + h, split);
      for_each_held([&](Value place, Value channel) {
        p_.array("partials")
            .store(partial * op_.head_size + channel,
                   sums_.load(place + h * held_, s_.value_lanes));
      });
      b_.when(equal(b_.thread_index(), 0), [&] {
        p_.array("statistics")
            .store(partial * 2, concat(std::array{peaks_[h].get(), totals_[h].get()}));
      });
    }
  }

  Value load_cached(std::string_view cache, Value index, int lanes) const {
    const Value stored = p_.array(cache).load(index, lanes);
    if (shape_.cache_dtype() != DType::F8E4M3) return convert(stored, Scalar::F32);
    const Value codes = convert(stored, Scalar::U32);
    return select(equal(codes & kE4m3Nan, kE4m3Nan), std::numeric_limits<double>::quiet_NaN(),
                  decode_e4m3(codes));
  }

  void share_out(std::int64_t count, int lanes, const Builder::LoopBody& body) const {
    b_.loop(b_.thread_index() * lanes, count, {.step = s_.threads * lanes}, body);
  }

  // A thread's channels of the values, and where it holds their sums.
  void for_each_held(const std::function<void(Value place, Value channel)>& body) const {
    b_.loop(0, held_, {.step = s_.value_lanes, .unroll = s_.on_gpu && held_ <= 8},
            [&](Value place) {
              const Value channel = place * s_.threads + b_.thread_index() * s_.value_lanes;
              b_.when(channel < op_.head_size, [&] { body(place, channel); });
            });
  }

  void synchronize() const {
    if (s_.threads > 1) b_.barrier();
  }

  std::vector<Var> variables(const std::string& name, int lanes) const {
    std::vector<Var> of_heads(s_.heads);
    for (Var& each : of_heads) each = b_.variable(name, b_.constant({Scalar::F32, lanes}, 0));
    return of_heads;
  }

  Array common_array(const std::string& name, std::int64_t size) const {
    return s_.threads > 1 ? b_.shared_array(name, Scalar::F32, s_.heads * size)
                          : b_.private_array(name, Scalar::F32, s_.heads * size);
  }

  Builder& b_;
  const Parameters& p_;
  const Shape& shape_;
  const PortableSchedule& s_;
  const Attention& op_ = shape_.op;
  std::int64_t held_ = round_up(ceil_div(op_.head_size, s_.threads), s_.value_lanes);
  Value row_ = b_.block_index(Axis::Y);
  Value block_ = b_.block_index(Axis::X);
  Value first_head_ = block_ / s_.split_blocks * s_.heads;
  Token token_{shape_, p_, row_};
  Cache cache_{shape_, p_, token_.sequence, first_head_ / shape_.group()};
  Array queries_ = common_array("wide_queries", op_.head_size);
  Array scores_ = common_array("scores", kChunk);
  Array sums_ = b_.private_array("sums", Scalar::F32, s_.heads* held_);
  std::vector<Var> peaks_ = variables("peak", 1);
  std::vector<Var> totals_ = variables("total", 1);
};

PortableSchedule schedule_portable(const Shape& shape, int split_blocks, const Target& target) {
  const std::int64_t size = shape.op.head_size;
  const auto dividing = [&](int lanes) { return static_cast<int>(std::gcd(size, lanes)); };
  if (target.is_cpu()) {
    // The sums of all heads stay in half of the registers.
    const int heads = shape.heads_up_to(target.cpu().vector_registers / 4);
    const int lanes = target.cpu().vector_bits / 32;
    const int vectors =
        static_cast<int>(std::bit_floor<unsigned>(target.cpu().vector_registers / 2 / heads));
    return {false,       1, heads, dividing(lanes), dividing(std::min(lanes * vectors, kMaxLanes)),
            split_blocks};
  }
  const std::int64_t fitting = target.gpu().shared_memory_per_block / (4 * (size + kChunk));
  const int threads = fitting > 0 ? std::min(kChunk, target.gpu().max_threads_per_block) : 1;
  return {true,        threads, shape.heads_up_to(std::clamp<std::int64_t>(fitting, 1, 8)),
          dividing(4), 2,       split_blocks};
}

}  // namespace

Program portable_program(const Shape& shape, int split_blocks, const Target& target) {
  const PortableSchedule s = schedule_portable(shape, split_blocks, target);
  return shape.attending().program(
      "kiln_attention",
      fmt::format("threads={} heads={} lanes={}x{} splits={}/{}", s.threads, s.heads, s.key_lanes,
                  s.value_lanes, shape.splits, split_blocks),
      {s.threads, shape.op.heads / s.heads * split_blocks},
      [=](Builder& b, const Parameters& parameters) {
        PortableAttender(b, parameters, shape, s).write();
      });
}

}  // namespace kiln::ops::attention
