// What a Gemm with AMX does to its process, on a processor that has it.

#if defined(__x86_64__)

#include <array>
#include <csignal>
#include <cstdlib>
#include <vector>

#include <gmock/gmock.h>

#include "kiln/kernel.h"

#include "test/support/device_test.h"
#include "tools/conformance/conformance.h"

namespace kiln::test {
namespace {

class AmxHost : public OnDevice {
 protected:
  static bool gemm_passes() {
    const Device alone = Device::open(GetParam(), {.threads = 1});
    return conformance::run(alone, conformance::cases("gemm/*/m133_*int8x*").at(0))
        .front()
        .passed();
  }

  static bool set_small_signal_stack() {
    static std::array<char, 8192> memory;
    const stack_t stack{.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
    return sigaltstack(&stack, nullptr) == 0;
  }

  // Permission is for good, so each of these starts a new process.
  static void expect_in_new_process(bool (*check)()) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(std::_Exit(check() ? 0 : 1), testing::ExitedWithCode(0), "");
  }
};

TEST_P(AmxHost, KeepsItsTiles) {
  ASSERT_TRUE(gemm_passes());  // That gets the permission.
  std::array<std::uint8_t, 64> configuration = {1};
  configuration[16] = 8;
  configuration[48] = 1;
  const std::uint64_t held = 0x123456789abcdef0;
  asm volatile("ldtilecfg %0; tileloadd (%1,%2), %%tmm0" ::"m"(configuration), "r"(&held), "r"(8L)
               : "memory");
  EXPECT_TRUE(gemm_passes());
  std::array<std::uint8_t, 64> later_configuration{};
  std::uint64_t later = 0;
  asm volatile("sttilecfg %0; tilestored %%tmm0, (%1,%2); tilerelease"
               : "=m"(later_configuration)
               : "r"(&later), "r"(8L)
               : "memory");
  EXPECT_EQ(later_configuration, configuration);
  EXPECT_EQ(later, held);
}

TEST_P(AmxHost, GetsAGemmWithoutTilesIfLinuxRefusesThem) {
  expect_in_new_process([] { return set_small_signal_stack() && gemm_passes(); });
}

TEST_P(AmxHost, MayStillSetASmallSignalStackAfterAGemv) {
  expect_in_new_process([] {
    const conformance::Case test = conformance::cases("gemv/*int8x*").at(0);
    return conformance::run(Device::open(GetParam()), test).front().passed() &&
           set_small_signal_stack();
  });
}

INSTANTIATE_TEST_SUITE_P(Levels, AmxHost, testing::Values("cpu:x86:amx"), spec_name);

}  // namespace
}  // namespace kiln::test

#endif
