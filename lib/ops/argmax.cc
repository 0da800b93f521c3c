// A warp finds the best of each part of a row, and then one warp the best of those.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "lib/ops/definition.h"
#include "lib/ops/parts/ranking.h"
#include "lib/ops/parts/stage.h"

namespace kiln::ops {
namespace {

using namespace ir;

std::vector<Field> argmax_fields(Argmax& op) {
  return {{"dtype", &op.dtype},
          {"cols", &op.cols, "The number of values in a row"},
          {"maximum", &op.maximum}};
}

Signature argmax_signature(const Argmax& op) {
  const ArgmaxArgs a;
  Signature s(a);
  s.input(a.x, {"x", "the values", op.dtype, kEachRow, op.cols});
  s.output(a.ids, {"ids", "the column of the largest", DType::I32, kEachRow, 1});
  s.output(a.maximum, {"maximum", "the largest value", DType::F32, kEachRow, 1, op.maximum});
  s.stride(a.x_stride, "x_stride", "x");
  s.stride(a.ids_stride, "ids_stride", "ids");
  s.stride(a.maximum_stride, "maximum_stride", "maximum");
  s.rows(a.rows);
  return s;
}

// How a block goes through `count` candidates.
struct Scan {
  int threads;
  int lanes;
  std::int64_t count;

  // `candidates` is given the first of `lanes` places, which may lie past the count.
  Candidate best(Builder& b, const std::function<Candidate(Value place)>& candidates) const {
    const Var key = b.variable("key", b.constant({Scalar::I32, lanes}, kNoKey));
    const Var id = b.variable("id", b.constant({Scalar::I32, lanes}, 0));
    const int step = threads * lanes;
    b.loop(0, count, {.step = step, .unroll = threads > 1 && count / step <= 32}, [&](Value first) {
      const Candidate better =
          better_of({key.get(), id.get()}, candidates(first + b.thread_index() * lanes));
      key.set(better.key);
      id.set(better.id);
    });
    Candidate own{key.get()[0], id.get()[0]};
    for (int lane = 1; lane < lanes; ++lane)
      own = better_of(own, {key.get()[lane], id.get()[lane]});
    return best_of_threads(own, threads);
  }
};

void find_in_part(Builder& b, const Parameters& p, const Scan& scan, std::int64_t cols) {
  const Value row = b.block_index(Axis::Y);
  const Value part = b.block_index(Axis::X);
  const Candidate best = scan.best(b, [&](Value place) {
    // To see the last columns again changes nothing.
    const Value col = min(part * scan.count + place, cols - scan.lanes);
    std::vector<Value> ids(scan.lanes);
    for (int lane = 0; lane < scan.lanes; ++lane) ids[lane] = col + lane;
    const Value x = p.array("x").load(row * p.scalar("x_stride") + col, scan.lanes);
    return Candidate{key_of(convert(x, Scalar::F32)), concat(ids)};
  });
  b.when(equal(b.thread_index(), 0), [&] {
    const Value to = (convert(row, Scalar::I64) * ceil_div(cols, scan.count) + part) * 2;
    p.array("winners").store(to, best.key);
    p.array("winners").store(to + 1, best.id);
  });
}

void find_among_parts(Builder& b, const Parameters& p, const Scan& scan, bool with_maximum) {
  const Value row = b.block_index(Axis::Y);
  const Candidate best = scan.best(b, [&](Value part) {
    const Value from = (convert(row, Scalar::I64) * scan.count + min(part, scan.count - 1)) * 2;
    return Candidate{p.array("winners").load(from), p.array("winners").load(from + 1)};
  });
  b.when(equal(b.thread_index(), 0), [&] {
    p.array("ids").store(row * p.scalar("ids_stride"), best.id);
    if (with_maximum)
      p.array("maximum").store(row * p.scalar("maximum_stride"), number_of(best.key));
  });
}

SizeClass argmax_stages(const Argmax& op, const Target& target) {
  const int threads = warp_or_thread(target);
  const int lanes = target.is_cpu() && op.cols >= 8 ? 8 : 1;
  const std::int64_t least = target.is_cpu() ? 4096 : 512;
  const auto balanced = static_cast<std::int64_t>(std::sqrt(static_cast<double>(op.cols)));
  const Scan in_part{
      threads, lanes,
      round_up(std::min(op.cols, std::max(least, balanced)), std::int64_t{threads} * lanes)};
  const Scan among_parts{threads, 1, ceil_div(op.cols, in_part.count)};
  const WorkArray winners{"winners", DType::I32, 2 * among_parts.count};
  const std::string schedule =
      fmt::format("threads={} lanes={} cols={}", threads, lanes, in_part.count);
  const auto waiting = [](auto write, auto... how) {
    return [=](Builder& b, const Parameters& p) {
      b.start_dependents();
      b.await_dependencies();
      write(b, p, how...);
    };
  };
  const Signature signature = signature_of(op);
  return {.stages = {StageSignature{signature.only({"x"}), {}, {winners}}.program(
                         "kiln_argmax_parts", schedule, {threads, among_parts.count},
                         waiting(find_in_part, in_part, op.cols)),
                     StageSignature{signature.only({"ids", "maximum"}), {winners}}.program(
                         "kiln_argmax", schedule, {threads},
                         waiting(find_among_parts, among_parts, op.maximum))}};
}

std::vector<Strategy> argmax_strategies(const Argmax& op, const Target& target) {
  const auto plan = [&] { return Plan{{argmax_stages(op, target)}}; };
  return {{plain_family(target), "", plan}};
}

}  // namespace

Definition<Argmax> definition_of(const Argmax& /*op*/) {
  return {.kind = "argmax",
          .summary = "The column of each row's largest value",
          .fields = argmax_fields,
          .check = nullptr,
          .signature = argmax_signature,
          .strategies = argmax_strategies};
}

}  // namespace kiln::ops
