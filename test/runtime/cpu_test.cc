// One kernel on the CPU, across threads, processes and caches.

#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <unistd.h>

#include "kiln/cache.h"

#include "test/runtime/cache_fixture.h"
#include "test/runtime/host_gemv.h"
#include "test/support/device_test.h"
#include "test/support/process.h"

namespace kiln::test {
namespace {

class Cpu : public OnDevice {};

TEST_P(Cpu, IsWhatAutoOpensUnlessThereIsAGpu) {
  std::string expected = "cpu";
  for (const DeviceInfo& info : Device::list()) {
    EXPECT_NE(info.detail, "") << info.name;
    if (info.available && expected == "cpu") expected = info.name;
  }
  EXPECT_THAT(expected, testing::Not(testing::StartsWith("sim")));
  EXPECT_EQ(Device::open().name(), expected);
}

TEST_P(Cpu, BitsDoNotDependOnTheThreadCount) {
  const Floats expected = HostGemv(Device::open(GetParam(), {.threads = 1})).run();
  for (const int threads : {2, 5}) {
    EXPECT_EQ(HostGemv(Device::open(GetParam(), {.threads = threads})).run(), expected) << threads;
  }
}

TEST_P(Cpu, TheHostsPoolRunsAKernel) {
  int tasks = 0;
  const ParallelFor in_turn = [&](int count, const std::function<void(int)>& task) {
    for (int i = 0; i < count; ++i, ++tasks) task(i);
  };
  EXPECT_EQ(HostGemv(Device::open(GetParam(), {.threads = 3, .parallel_for = in_turn})).run(),
            HostGemv(device()).run());
  EXPECT_EQ(tasks, 3);
}

TEST_P(Cpu, ConcurrentLaunchesGiveTheSameBits) {
  const HostGemv gemv(Device::open(GetParam(), {.threads = 3}));
  const Floats expected = gemv.run();
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 50; ++i) ASSERT_EQ(gemv.run(), expected);
    });
  }
}

TEST_P(Cpu, AForkedChildCanUseAndDestroyAKernel) {
  std::optional<HostGemv> gemv(Device::open(GetParam(), {.threads = 3}));
  const Floats expected = gemv->run();
  const auto in_child = [&] {
    alarm(120);  // Waiting for the parent's threads would never end.
    const bool same = gemv->run() == expected;
    gemv.reset();
    std::_Exit(same ? 0 : 1);
  };
  EXPECT_EQ(passing_processes(1, in_child), 1);
  EXPECT_EQ(gemv->run(), expected);
}

TEST_P(Cpu, AKernelIsCompiledOnceAndThenComesFromMemoryOrDisk) {
  const auto all_from = [](Origin origin) {
    return testing::AllOf(testing::Not(testing::IsEmpty()),
                          testing::Each(testing::Field(&KernelInfo::origin, origin)));
  };
  cache::clear();
  const HostGemv first(device());
  EXPECT_THAT(first.kernel.info(), all_from(Origin::Compiled));
  const std::uint64_t compilations = cache::statistics().compilations;

  const HostGemv second(device());
  EXPECT_THAT(second.kernel.info(), all_from(Origin::MemoryCache));
  runtime::forget_memory();
  const HostGemv third(device());
  EXPECT_THAT(third.kernel.info(), all_from(Origin::DiskCache));

  EXPECT_EQ(cache::statistics().compilations, compilations);
  EXPECT_EQ(second.run(), first.run());
  EXPECT_EQ(third.run(), first.run());
}

INSTANTIATE_TEST_SUITE_P(Runtime, Cpu, testing::Values("cpu"), spec_name);

}  // namespace
}  // namespace kiln::test
