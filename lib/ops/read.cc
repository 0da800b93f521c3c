#include <algorithm>

#include <fmt/core.h>

#include "lib/ir/builder.h"
#include "lib/ops/program.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr const char* kEntry = "kiln_read";

// A block reads several streams side by side: on a GPU to have many loads in flight, on a CPU
// because the prefetcher then draws more.
struct ReadSchedule {
  int threads;
  int lanes;
  int streams;
  int stream_words;
};

Kernel read_kernel(const ReadSchedule& schedule) {
  Builder b(kEntry, schedule.threads);
  const Array data = b.constant_input("data", Scalar::U32);
  const Array sink = b.output("sink", Scalar::U32);
  const Value words = b.scalar("words", Scalar::I64);

  const int lanes = schedule.lanes;
  const Value first =
      convert(b.block_index(Axis::X), Scalar::I64) * (schedule.streams * schedule.stream_words);
  const Var mix = b.variable("mix", b.constant({Scalar::U32, lanes}, 0));
  const auto read = [&](const std::function<Value(Value)>& bound) {
    const Loop loop{.step = schedule.threads * lanes};
    b.loop(b.thread_index() * lanes, schedule.stream_words, loop, [&](Value word) {
      for (int stream = 0; stream < schedule.streams; ++stream) {
        const Value index = first + word + stream * schedule.stream_words;
        mix.set(mix.get() ^ data.load_streaming(bound(index), lanes));
      }
    });
  };
  b.start_dependents();
  b.when(
      words - first < schedule.streams * schedule.stream_words,
      [&] { read([&](Value index) { return min(index, words - lanes); }); },
      [&] { read([](Value index) { return index; }); });

  b.await_dependencies();

  // A store that almost never happens keeps the loads alive.
  Value all = mix.get()[0];
  for (int lane = 1; lane < lanes; ++lane) all = all ^ mix.get()[lane];
  b.when(equal(all, 0x9e3779b9), [&] { sink.store(0, all); });
  return std::move(b).finish();
}

ReadSchedule schedule_read(const Target& target) {
  if (target.is_cpu()) return {1, std::min(target.cpu().vector_bits / 32, 16), 4, 16384};
  const int threads = std::min(256, target.gpu().max_threads_per_block);
  return {threads, 4, 8, threads * 4};
}

}  // namespace

ReadProgram plan_read(const Target& target) {
  const ReadSchedule schedule = schedule_read(target);
  return {{.name = "read",
           .entry = kEntry,
           .family = plain_family(target),
           .schedule = fmt::format("threads={} lanes={} streams={}x{}", schedule.threads,
                                   schedule.lanes, schedule.streams, schedule.stream_words),
           .geometry = {schedule.threads},
           .build = [=] { return read_kernel(schedule); }},
          std::int64_t{schedule.streams} * schedule.stream_words};
}

}  // namespace kiln::ops
