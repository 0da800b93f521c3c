// A block merges the splits of one head, from that of the oldest chunk on.

#include <algorithm>
#include <numbers>
#include <numeric>

#include <fmt/core.h>

#include "lib/ops/attention/attention.h"
#include "lib/ops/definition.h"

namespace kiln::ops::attention {
namespace {

using namespace ir;

void merge_splits(Builder& b, const Parameters& p, const Shape& shape, int threads, int lanes,
                  bool on_gpu) {
  const Attention& op = shape.op;
  const Value row = b.block_index(Axis::Y);
  const Value head = b.block_index(Axis::X);
  const Token token(shape, p, row);
  const Value first = token.oldest / kChunk;
  const Value live = min(token.position / kChunk - first + 1, shape.splits);
  b.start_dependents();
  b.await_dependencies();

  // A GPU loads them all at once, and so the last again for each one that is not live.
  const auto for_each_split = [&](const std::function<void(Value partial, Value is_live)>& body) {
    b.loop(0, on_gpu ? Operand(shape.splits) : Operand(live), {.unroll = on_gpu}, [&](Value i) {
      body(shape.partial_of(row, head, (first + min(i, live - 1)) % shape.splits), i < live);
    });
  };
  const auto merged = [&](Value channel) {
    const Value none = b.constant(Scalar::F32, kNoPeak);
    const Value sink = op.sinks ? p.array("sinks").load(head) * std::numbers::log2e : none;
    const Var peak = b.variable("peak", max(none, sink));
    for_each_split([&](Value partial, Value /*is_live*/) {
      peak.set(max(peak.get(), p.array("statistics").load(partial * 2, 2)[0]));
    });
    const Var total = b.variable(
        "total", op.sinks ? weight_of(sink - peak.get(), on_gpu) : b.constant(Scalar::F32, 0));
    const Var sum = b.variable("sum", b.constant({Scalar::F32, lanes}, 0));
    for_each_split([&](Value partial, Value is_live) {
      const Value statistics = p.array("statistics").load(partial * 2, 2);
      const Value weight = weight_of(statistics[0] - peak.get(), on_gpu);
      const Value values = p.array("partials").load(partial * op.head_size + channel, lanes);
      total.set(select(is_live, fma(weight, statistics[1], total.get()), total.get()));
      sum.set(select(is_live, fma(weight, values, sum.get()), sum.get()));
    });
    return sum.get() * select(equal(total.get(), 0), 0, p.scalar("value_scale") / total.get());
  };
  b.loop(b.thread_index() * lanes, op.head_size, {.step = threads * lanes}, [&](Value channel) {
    const Array y = p.array("y");
    const Value index = row * p.scalar("y_stride") + head * op.head_size + channel;
    b.when(
        token.is_valid, [&] { y.store(index, convert(merged(channel), y.element)); },
        [&] { y.store(index, b.constant({y.element, lanes}, 0)); });
  });
}

}  // namespace

Program merging_program(const Shape& shape, const Target& target) {
  const Attention& op = shape.op;
  const bool on_gpu = target.is_gpu();
  const int threads =
      on_gpu ? std::min(static_cast<int>(op.head_size), target.gpu().max_threads_per_block) : 1;
  const int lanes = on_gpu ? 1 : static_cast<int>(std::gcd(op.head_size, 64));
  const StageSignature signature{
      signature_of(op).only({"y", "position", "sequence", "sinks", "value_scale"}),
      {shape.partials(), shape.statistics()},
      {},
      {"position", "sequence"}};
  return signature.program(
      "kiln_attention_merge",
      fmt::format("threads={} lanes={} splits={}", threads, lanes, shape.splits),
      {threads, op.heads}, [=](Builder& b, const Parameters& parameters) {
        merge_splits(b, parameters, shape, threads, lanes, on_gpu);
      });
}

}  // namespace kiln::ops::attention
