// A block takes one head of a row's queries, keys or values.

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "lib/ir/fp8.h"
#include "lib/ops/attention/attention.h"
#include "lib/ops/definition.h"
#include "lib/support/floats.h"

namespace kiln::ops::attention {
namespace {

using namespace ir;

class Appender {
 public:
  Appender(Builder& builder, const Parameters& parameters, const Shape& shape, int threads,
           int warp, int lanes)
      : b_(builder), p_(parameters), shape_(shape), threads_(threads), warp_(warp), lanes_(lanes) {}

  void write() const {
    const Token token(shape_, p_, row_);
    const Value head = b_.block_index(Axis::X);
    b_.when(
        head < op_.heads,
        [&] {
          const Value start = (row_ * op_.heads + head) * op_.head_size;
          norm_and_rotate("x", "q_norm", head, token, [&](Value channel, Value value) {
            p_.array("queries").store(start + channel, convert(value, scalar_of(op_.dtype)));
          });
        },
        [&] { b_.when(token.is_valid, [&] { append(head - op_.heads, token); }); });
  }

 private:
  using Store = std::function<void(Value channel, Value value)>;

  // The keys' heads come before those of the values.
  void append(Value index, const Token& token) const {
    const Value head = index % op_.kv_heads;
    Cache(shape_, p_, token.sequence, head).at(token.position, [&](Value start) {
      const auto into = [&](std::string_view cache, std::string_view scale) {
        return [=, this](Value channel, Value value) {
          p_.array(cache).store(start + channel, cached(value / p_.scalar(scale)));
        };
      };
      b_.when(
          index < op_.kv_heads,
          [&] { norm_and_rotate("k", "k_norm", head, token, into("keys", "key_scale")); },
          [&] {
            for_each(0, op_.head_size, [&](Value channel) {
              into("values", "value_scale")(channel, load("v", head, channel));
            });
          });
    });
  }

  void norm_and_rotate(const std::string& input, std::string_view norm, Value head,
                       const Token& token, const Store& store) const {
    const Value factor = op_.qk_norm ? inverse_rms(input, head) : Value{};
    const auto normed = [&](Value channel) {
      const Value value = load(input, head, channel);
      if (!op_.qk_norm) return value;
      return value * factor * convert(p_.array(norm).load(channel, lanes_), Scalar::F32);
    };
    const std::int64_t pairs = op_.rotary.value_or(0) / 2;
    for_each(0, pairs, [&](Value pair) {
      const Value angle = convert(token.position, Scalar::I64) * (2 * pairs) + pair;
      const Value cosine = p_.array("rotation").load(angle, lanes_);
      const Value sine = p_.array("rotation").load(angle + pairs, lanes_);
      const Value first = op_.interleaved ? pair * 2 : pair;
      const Value second = first + (op_.interleaved ? 1 : pairs);
      const Value x = normed(first);
      const Value y = normed(second);
      store(first, x * cosine - y * sine);
      store(second, y * cosine + x * sine);
    });
    for_each(2 * pairs, op_.head_size, [&](Value channel) { store(channel, normed(channel)); });
  }

  // Each warp finds it for itself.
  Value inverse_rms(const std::string& input, Value head) const {
    const Var squares = b_.variable("squares", b_.constant({Scalar::F32, lanes_}, 0));
    for_each_among(warp_, 0, op_.head_size, [&](Value channel) {
      const Value value = load(input, head, channel);
      squares.set(fma(value, value, squares.get()));
    });
    const Value sum = sum_of_threads(sum_of_lanes(squares.get()), warp_);
    return 1 / sqrt(sum / op_.head_size + p_.scalar("epsilon"));
  }

  Value load(const std::string& input, Value head, Value channel) const {
    const Value start = row_ * p_.scalar(input + "_stride") + head * op_.head_size;
    return convert(p_.array(input).load(start + channel, lanes_), Scalar::F32);
  }

  Value cached(Value value) const {
    if (shape_.cache_dtype() != DType::F8E4M3)
      return convert(value, scalar_of(shape_.cache_dtype()));
    const Value code = encode_e4m3(max(min(value, kLargestE4M3), -kLargestE4M3));
    return convert(select(equal(value, value), code, kE4m3Nan), Scalar::U8);
  }

  void for_each(std::int64_t begin, std::int64_t end, const Builder::LoopBody& body) const {
    for_each_among(threads_, begin, end, body);
  }

  void for_each_among(int threads, std::int64_t begin, std::int64_t end,
                      const Builder::LoopBody& body) const {
    if (begin == end) return;
    const int step = threads * lanes_;
    b_.loop(begin, end, {.step = step, .unroll = threads > 1}, [&](Value first) {
      const Value own = first + b_.thread_index() % threads * lanes_;
      (end - begin) % step == 0 ? body(own) : b_.when(own < end, [&] { body(own); });
    });
  }

  Builder& b_;
  const Parameters& p_;
  const Shape& shape_;
  const Attention& op_ = shape_.op;
  int threads_;
  int warp_;
  int lanes_;
  Value row_ = b_.block_index(Axis::Y);
};

}  // namespace

Program appending_program(const Shape& shape, const Target& target) {
  const Attention& op = shape.op;
  const int warp = warp_or_thread(target);
  // With a channel for each thread, no load has to wait behind a store.
  const std::int64_t most = target.is_gpu() ? target.gpu().max_threads_per_block : 1;
  const int threads = warp * static_cast<int>(std::min(ceil_div(op.head_size, warp), most / warp));
  const std::int64_t whole = std::gcd(op.head_size, op.rotary.value_or(0) / 2);
  const int lanes = target.is_cpu() && !op.interleaved ? static_cast<int>(std::gcd(whole, 8)) : 1;
  const StageSignature signature{
      signature_of(op).only({"x", "k", "v", "position", "sequence", "keys", "values", "page_table",
                             "rotation", "q_norm", "k_norm", "epsilon", "key_scale",
                             "value_scale"}),
      {},
      {shape.queries()}};
  return signature.program(
      "kiln_attention_append", fmt::format("threads={} lanes={}", threads, lanes),
      {threads, op.heads + 2 * op.kv_heads}, [=](Builder& b, const Parameters& parameters) {
        // A whole layer's weights have passed through the cache since it was last read.
        parameters.array("position")
            .prefetch(b.block_index(Axis::Y) * parameters.scalar("position_stride"));
        // In this order, the later stages find the positions settled.
        b.await_dependencies();
        b.start_dependents();
        Appender(b, parameters, shape, threads, warp, lanes).write();
      });
}

}  // namespace kiln::ops::attention
