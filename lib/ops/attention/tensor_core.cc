// A block takes a tile of queries that share their keys: some heads of one token, or of several
// tokens in a row. The tile is the A of the matrix instruction. Each warp has 16 positions of a
// chunk, which go straight from memory to its registers, and a softmax of its own.
//
// A sum over channels may take them in any order, so each thread loads adjacent ones.

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "lib/ir/fp8.h"
#include "lib/ir/instructions.h"
#include "lib/ops/attention/attention.h"

namespace kiln::ops::attention {
namespace {

using namespace ir;

constexpr int kWarp = instruction_of(kM16N8K16).threads;
constexpr int kWarpPositions = instruction_of(kM16N8K16).k;
constexpr int kWarps = kChunk / kWarpPositions;
constexpr int kBlockThreads = kWarp * kWarps;

struct QueryTile {
  int halves;  // Of A's 16 rows. With one, the others are zeros, and take no registers.
  int heads;
  int tokens;
  int split_blocks;
};

// Padded, so that the rows of a tile start in different banks. The padding has the statistics.
std::int64_t shared_pitch(const Attention& op) { return op.head_size + 4; }

class TensorCoreAttender {
 public:
  TensorCoreAttender(Builder& builder, const Parameters& parameters, const Shape& shape,
                     const QueryTile& tile)
      : b_(builder), p_(parameters), shape_(shape), tile_(tile) {}

  void write() {
    b_.start_dependents();
    tokens_ = count_tokens();
    newest_ = token_.position + tokens_ - 1;
    const Value last = select(tokens_ > 0, newest_ / kChunk, -1);
    const Value own_split = block_ % tile_.split_blocks;
    prefetch(first_chunk(shape_, own_split, token_.oldest));
    b_.await_dependencies();
    b_.loop(own_split, shape_.splits, {.step = tile_.split_blocks}, [&](Value split) {
      const Value first = first_chunk(shape_, split, token_.oldest);
      b_.when(first <= last, [&] {
        start_split();
        b_.loop(first, last + 1, {.step = shape_.splits}, [&](Value chunk) {
          prefetch(chunk + shape_.splits);
          in_cache(chunk, [&](Value start, Value index) { attend(start, index); });
        });
        store_split(split);
      });
    });
  }

 private:
  // The first of some rows that follow each other in a sequence takes them all, and the others
  // none. A tile does not cross a multiple of its length.
  Value count_tokens() const {
    const auto lies_on = [&](int distance) {
      const Value row = row_ + distance;
      const Value is_near =
          (row >= 0) & equal(row / tile_.tokens, row_ / tile_.tokens) & (row < p_.scalar("rows"));
      const Token other(shape_, p_, select(is_near, row, row_));
      return is_near & other.is_valid & equal(other.sequence, token_.sequence) &
             equal(other.position, token_.position + distance);
    };
    Value count = select(token_.is_valid, b_.constant(Scalar::I32, 1), 0);
    if (tile_.tokens > 1) count = select(lies_on(-1), 0, count);
    for (int i = 1; i < tile_.tokens; ++i)
      count = select(equal(count, i) & lies_on(i), i + 1, count);
    return count;
  }

  // `body` gets the warp's first position of a chunk and its index, if the tile attends any of
  // them.
  void in_cache(Value chunk, const std::function<void(Value start, Value index)>& body) const {
    const Value start = chunk * kChunk + warp_ * kWarpPositions;
    b_.when((tokens_ > 0) & (start <= newest_) & (start + kWarpPositions > token_.oldest),
            [&] { cache_.at(start, [&](Value index) { body(start, index); }); });
  }

  void prefetch(Value chunk) const {
    if (tile_.tokens > 1) return;  // Other tiles have the same keys.
    const int line = 128 / static_cast<int>(size_of(shape_.cache_dtype()));
    in_cache(chunk, [&](Value start, Value index) {
      const Value end = min(newest_ + 1 - start, kWarpPositions) * size_;
      for (int first = 0; first < kWarpPositions * size_; first += kWarp * line) {
        const Value place = index + min(first + thread_ % kWarp * line, end - 1);
        p_.array("keys").prefetch(place);
        p_.array("values").prefetch(place);
      }
    });
  }

  void start_split() {
    rows_.clear();
    for (int half = 0; half < tile_.halves; ++half) {
      // A row past the tile's end repeats one of it, and is not stored.
      const Value index = g_ + 8 * half;
      const Value token = min(index / tile_.heads, tokens_ - 1);
      const Value head = (row_ + token) * op_.heads + first_head_ + index % tile_.heads;
      Row& row = rows_.emplace_back(Row{token_.position + token,
                                        b_.variable("peak", b_.constant(Scalar::F32, kNoPeak)),
                                        b_.variable("total", b_.constant(Scalar::F32, 0))});
      for (int c = 0; c < size_; c += 4 * key_lanes_)
        append_words(row.query,
                     p_.array("queries").load(head * size_ + c + q_ * key_lanes_, key_lanes_));
      for (int j = 0; j < size_ / 8; ++j)
        row.sums.push_back(b_.variable("sum", b_.constant({Scalar::F32, 2}, 0)));
    }
  }

  void attend(Value start, Value index) const {
    // What the tile does not attend may be unwritten, so a position that it does attend stands in.
    const auto load = [&](std::string_view cache, Value position, Value channel, int lanes) {
      const Value place = min(max(position, token_.oldest - start), newest_ - start);
      return load_words(cache, index + place * size_ + channel, lanes);
    };
    std::array<std::vector<Value>, 2> keys;
    for (int t = 0; t < 2; ++t) {
      for (int c = 0; c < size_; c += 4 * key_lanes_)
        std::ranges::copy(load("keys", g_ + 8 * t, c + q_ * key_lanes_, key_lanes_),
                          std::back_inserter(keys[t]));
    }
    std::array<std::vector<Value>, 4> values;
    for (int i = 0; i < 4; ++i) {
      for (int c = 0; c < size_; c += 8 * value_lanes_)
        std::ranges::copy(load("values", own_position(i), c + g_ * value_lanes_, value_lanes_),
                          std::back_inserter(values[i]));
    }

    std::array<Value, 2> products;
    for (int t = 0; t < 2; ++t) {
      products[t] = b_.constant({Scalar::F32, 4}, 0);
      for (std::size_t w = 0; w < keys[t].size(); w += 2) {
        const Value a = fragment([&](int half, int i) { return rows_[half].query[w + i]; });
        products[t] =
            matrix_multiply(kM16N8K16, a, halves_of({keys[t][w], keys[t][w + 1]}), products[t]);
      }
    }
    std::vector<Weighed> weighed;
    weighed.reserve(tile_.halves);
    for (int half = 0; half < tile_.halves; ++half) {
      weighed.push_back(weigh(
          rows_[half], start,
          concat(std::array{slice(products[0], 2 * half, 2), slice(products[1], 2 * half, 2)})));
    }
    const Value weights = fragment([&](int half, int i) { return weighed[half].words[i]; });
    for (int j = 0; j < size_ / 8; ++j) {
      const auto pair = [&](int i) {
        const Value low = values[i][j / 2];
        const Value high = values[i + 1][j / 2];
        return j % 2 == 0 ? bit_select(low, high << 16, 0xffff)
                          : bit_select(low >> 16, high, 0xffff);
      };
      std::array before{b_.constant({Scalar::F32, 2}, 0), b_.constant({Scalar::F32, 2}, 0)};
      for (int half = 0; half < tile_.halves; ++half)
        before[half] = rows_[half].sums[j].get() * weighed[half].factor;
      const Value sums =
          matrix_multiply(kM16N8K16, weights, halves_of({pair(0), pair(2)}), concat(before));
      for (int half = 0; half < tile_.halves; ++half)
        rows_[half].sums[j].set(slice(sums, 2 * half, 2));
    }
  }

  // What a thread has of one row of the tile.
  struct Row {
    Value position;
    Var peak;
    Var total;
    std::vector<Value> query{};  // Words.
    std::vector<Var> sums{};     // Two columns of each product.
  };

  struct Weighed {
    std::array<Value, 2> words;
    Value factor;  // Of the earlier sums.
  };

  Weighed weigh(const Row& row, Value start, Value products) const {
    std::array<Value, 4> scores;
    Value peak = row.peak.get();
    for (int i = 0; i < 4; ++i) {
      const Value age = row.position - (start + own_position(i));
      const Value is_seen = op_.window ? (age >= 0) & (age < *op_.window) : age >= 0;
      scores[i] =
          select(is_seen, score_of(op_, p_, products[i]), -std::numeric_limits<double>::infinity());
      peak = max(peak, scores[i]);
    }
    for (const int mask : {1, 2}) peak = max(peak, shuffle_xor(peak, mask));
    const Value factor = exp2(row.peak.get() - peak);
    const Value weights = exp2(concat(scores) - peak);
    row.peak.set(peak);
    row.total.set(fma(row.total.get(), factor, sum_of_lanes(weights)));
    const auto word = [&](int i) {
      return bitcast(round_pair(weights[i], weights[i + 1], half_), Scalar::U32);
    };
    return {{word(0), word(2)}, factor};
  }

  void store_split(Value split) const {
    const std::int64_t pitch = shared_pitch(op_);
    for (int half = 0; half < tile_.halves; ++half) {
      const Row& row = rows_[half];
      const Value start = ((g_ + 8 * half) * kWarps + warp_) * pitch;
      const Value total = sum_of_threads(row.total.get(), 4);
      b_.when(g_ + 8 * half < tokens_ * tile_.heads, [&] {
        for (int j = 0; j < size_ / 8; j += 2) {
          for (int column = 0; column < 2; ++column) {
            const Value channel = j / value_lanes_ * 8 * value_lanes_ + j % value_lanes_ +
                                  (2 * q_ + column) * value_lanes_;
            of_warps_.store(start + channel, concat(std::array{row.sums[j].get()[column],
                                                               row.sums[j + 1].get()[column]}));
          }
        }
        b_.when(equal(q_, 0),
                [&] { of_warps_.store(start + size_, concat(std::array{row.peak.get(), total})); });
      });
    }
    b_.barrier();
    b_.loop(thread_ * 4, tokens_ * (tile_.heads * size_), {.step = kBlockThreads * 4},
            [&](Value i) {
              const Value index = i / size_;
              const auto of_warp = [&](int warp, const Operand& place, int lanes) {
                return of_warps_.load((index * kWarps + warp) * pitch + place, lanes);
              };
              Value peak = of_warp(0, size_, 2)[0];
              for (int warp = 1; warp < kWarps; ++warp)
                peak = max(peak, of_warp(warp, size_, 2)[0]);
              Value total = b_.constant(Scalar::F32, 0);
              Value sums = b_.constant({Scalar::F32, 4}, 0);
              for (int warp = 0; warp < kWarps; ++warp) {
                const Value statistics = of_warp(warp, size_, 2);
                const Value weight = exp2(statistics[0] - peak);
                total = fma(weight, statistics[1], total);
                sums = fma(weight, of_warp(warp, i % size_, 4), sums);
              }
              const Value partial = shape_.partial_of(row_ + index / tile_.heads,
                                                      first_head_ + index % tile_.heads, split);
              p_.array("partials").store(partial * size_ + i % size_, sums);
              b_.when(equal(i % size_, 0), [&] {
                p_.array("statistics").store(partial * 2, concat(std::array{peak, total}));
              });
            });
    if (tile_.split_blocks < shape_.splits) b_.barrier();
  }

  // Which of the warp's positions a thread has the score of, and loads the values of.
  Value own_position(int i) const { return 2 * q_ + (i % 2 + i / 2 * 8); }

  // Each word has two adjacent channels.
  std::vector<Value> load_words(std::string_view cache, Value index, int lanes) const {
    const Value stored = p_.array(cache).load(index, lanes);
    std::vector<Value> words;
    if (shape_.cache_dtype() != DType::F8E4M3) {
      append_words(words, stored);
      return words;
    }
    const Value codes = convert(stored, Scalar::U32);
    for (int i = 0; i < lanes; i += 2)
      words.push_back(
          bitcast(decode_e4m3_pair(codes[i] | codes[i + 1] << 16, half_, /*may_be_nan=*/true),
                  Scalar::U32));
    return words;
  }

  Value halves_of(const std::vector<Value>& words) const {
    return bitcast(concat(words), {half_, 2 * static_cast<int>(words.size())});
  }

  // An A, from the two words of each of a thread's rows.
  Value fragment(const std::function<Value(int half, int i)>& word) const {
    std::vector<Value> words(4, b_.constant(Scalar::U32, 0));
    for (int i = 0; i < 4; ++i) {
      if (i % 2 < tile_.halves) words[i] = word(i % 2, i / 2);
    }
    return halves_of(words);
  }

  Builder& b_;
  const Parameters& p_;
  const Shape& shape_;
  const QueryTile& tile_;
  const Attention& op_ = shape_.op;
  int size_ = static_cast<int>(op_.head_size);
  int key_lanes_ = std::gcd(size_ / 4, 8);
  int value_lanes_ = std::gcd(size_ / 8, 8);
  Scalar half_ = scalar_of(op_.dtype);
  Value thread_ = b_.thread_index();
  Value warp_ = thread_ / kWarp;
  Value g_ = thread_ % kWarp / 4;  // As in `by_warps`.
  Value q_ = thread_ % 4;
  Value row_ = b_.block_index(Axis::Y);
  Value block_ = b_.block_index(Axis::X);
  Value first_head_ = block_ / tile_.split_blocks * tile_.heads;
  Token token_{shape_, p_, row_};
  Cache cache_{shape_, p_, token_.sequence, first_head_ / shape_.group()};
  Array of_warps_ = b_.shared_array("of_warps", Scalar::F32,
                                    shared_pitch(op_) * tile_.heads * tile_.tokens * kWarps);
  Value tokens_;
  Value newest_;
  std::vector<Row> rows_;
};

// Wide heads leave registers for only one half.
int most_tile_rows(const Attention& op) { return op.head_size <= 128 ? 16 : 8; }

}  // namespace

std::string_view why_not_tensor_core(const Shape& shape, const Target& target) {
  const Attention& op = shape.op;
  if (!instruction_of(kM16N8K16).is_on(target)) return "the target has no matrix instruction";
  if (op.dtype == DType::F32) return "its dtype is f32";
  if (shape.cache_dtype() != op.dtype && shape.cache_dtype() != DType::F8E4M3)
    return "its cache is neither of its dtype nor fp8";
  if (op.head_size % 16 != 0) return "its head size is no multiple of 16";
  if (op.page_size.value_or(0) % kWarpPositions != 0) return "its page size is no multiple of 16";
  if (target.gpu().max_threads_per_block < kBlockThreads ||
      target.gpu().shared_memory_per_block < 4 * shared_pitch(op) * most_tile_rows(op) * kWarps)
    return "the target's blocks are too small";
  return "";
}

Program tensor_core_program(const Shape& shape, int split_blocks, bool many_rows) {
  const int most_rows = most_tile_rows(shape.op);
  const int heads = shape.heads_up_to(most_rows);
  const int tokens = many_rows ? most_rows / heads : 1;
  const QueryTile tile{heads * tokens > 8 ? 2 : 1, heads, tokens, split_blocks};
  return shape.attending().program(
      "kiln_attention",
      fmt::format("threads={} heads={} tokens={} splits={}/{}", kBlockThreads, heads, tokens,
                  shape.splits, split_blocks),
      {kBlockThreads, shape.op.heads / heads * split_blocks},
      [=](Builder& b, const Parameters& parameters) {
        TensorCoreAttender(b, parameters, shape, tile).write();
      });
}

}  // namespace kiln::ops::attention
