// The OpenCL plugin, on the first device that OpenCL finds.

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "kiln/kernel.h"
#include "kiln/load_plugin.h"
#include "kiln/timing.h"

#include "test/support/cases.h"
#include "test/support/device_test.h"
#include "test/support/matchers.h"
#include "test/support/process.h"
#include "tools/conformance/conformance.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

class OpenCl : public DeviceTest {
  void SetUp() override {
    if (std::string_view(KILN_OPENCL_PLUGIN).empty()) {
      GTEST_SKIP() << "the OpenCL plugin is not built; install ocl-icd-opencl-dev";
    }
    // PoCL reads this once, so it lasts as long as the process.
    static const TempDir folder;
    static const ScopedEnv cache("POCL_CACHE_DIR", folder.path().string());
    // DPC++ would bring an OpenCL loader of its own, which knows other drivers.
    static const ScopedEnv no_sycl("KILN_SYCL_MODULE", (folder / "absent.so").string());
    load_plugin(KILN_OPENCL_PLUGIN);
    // Nothing but the lack of a platform is a reason to skip.
    for (const auto& [name, available, detail] : Device::list()) {
      if (!name.starts_with("opencl") || available) continue;
      ASSERT_THAT(detail, HasSubstr("finds no platform"));
    }
    open_or_skip("opencl:0");
  }
};

Activation relu_op() { return {.formula = Formula::named("relu"), .cols = 4, .dtype = DType::F32}; }

TEST_F(OpenCl, RunsAtAnOffsetOnAStreamAndRefusesWhatIsNotItsOwn) {
  std::array<float, 5> values = {-1, 2, -3, 4, -5};
  const Buffer buffer(device(), std::as_bytes(std::span(values)));
  auto* const first = static_cast<float*>(buffer.data());
  const ActivationKernel kernel(device(), relu_op());
  const auto launching = [&](float* row, StreamHandle stream = nullptr) {
    return [=] { kernel.launch({.x = row, .y = row}, {.stream = stream}); };
  };

  const auto outside = ThrowsError(ErrorCode::Device, "do not lie within a Buffer");
  EXPECT_THAT(launching(values.data()), outside);
  EXPECT_THAT(launching(first + 2), outside);
  auto* const freed = static_cast<float*>(Buffer(device(), 16).data());
  EXPECT_THAT(launching(freed), outside);
  EXPECT_THAT(launching(first, &values), ThrowsError(ErrorCode::Device, "the stream is not"));
  EXPECT_THAT([&] { Buffer(device(), std::size_t{1} << 50); },
              ThrowsError(ErrorCode::Device, "cannot allocate"));

  Replay(device(), [&](const LaunchOptions& options) {
    launching(first + 1, options.stream)();
  }).run();
  buffer.read(std::as_writable_bytes(std::span(values)));
  EXPECT_THAT(values, testing::ElementsAre(-1, 2, 0, 4, 0));
}

TEST_F(OpenCl, ThreadsShareAKernel) {
  constexpr int kThreads = 4;
  constexpr int kRows = 256;
  std::vector<float> values(kRows * relu_op().cols, -1);
  const Buffer buffer(device(), std::as_bytes(std::span(values)));
  const ActivationKernel kernel(device(), relu_op());
  const auto launch_rows = [&](int first) {
    for (int i = first; i < kRows; i += kThreads) {
      float* const row = static_cast<float*>(buffer.data()) + i * relu_op().cols;
      kernel.launch({.x = row, .y = row});
    }
  };
  std::array<std::thread, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) threads.at(i) = std::thread(launch_rows, i);
  for (std::thread& thread : threads) thread.join();
  buffer.read(std::as_writable_bytes(std::span(values)));
  EXPECT_THAT(values, testing::Each(0));
}

TEST_F(OpenCl, TheProgramFindsItAndASecondProcessRunsFromTheCache) {
  const TempDir folder;
  const ScopedEnv path("KILN_PLUGIN_PATH", KILN_OPENCL_PLUGIN);
  const ScopedEnv cache("KILN_CACHE_DIR", (folder / "cache").string());
  const auto run = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), KILN_PROGRAM);
    const Outcome outcome = run_process(arguments, folder.path());
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  };
  EXPECT_THAT(run({"devices"}),
              testing::ContainsRegex("opencl:0 +" + device().target().device_name));
  for (const char* outcome : {"\"miss\"", "\"hit\""}) {
    const TempDir drivers_cache;
    const ScopedEnv empty("POCL_CACHE_DIR", drivers_cache.path().string());
    EXPECT_THAT(run({"compile", "activation", "--act", "gelu", "--cols", "1", "--dtype", "f16",
                     "--target", "opencl:0", "--json"}),
                HasSubstr(outcome));
  }
  EXPECT_THAT(run({"test", "--device", "opencl:0", "--filter", "activation/gelu/f16/m1_c1"}),
              HasSubstr("1 passed, 0 failed"));
}

TEST_F(OpenCl, SaysWhichLoaderFindsNoPlatform) {
  const TempDir empty;
  const ScopedEnv path("KILN_PLUGIN_PATH", KILN_OPENCL_PLUGIN);
  const ScopedEnv vendors("OCL_ICD_VENDORS", empty.path().string());
  const ScopedEnv files("OCL_ICD_FILENAMES", std::nullopt);
  const Outcome outcome = run_process({KILN_PROGRAM, "target", "opencl:0"}, empty.path());
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("OpenCL finds no platform"));
  EXPECT_THAT(outcome.err, HasSubstr("/libOpenCL.so"));
}

class OpenClCase : public OpenCl, public testing::WithParamInterface<std::string> {};

TEST_P(OpenClCase, Passes) {
  const std::vector<conformance::Case> cases = conformance::cases(GetParam());
  ASSERT_EQ(cases.size(), 1);
  expect_to_pass(device(), cases);
}

// PoCL compiles too slowly for the whole list. These reach each operation, dtype and layout.
INSTANTIATE_TEST_SUITE_P(
    Covering, OpenClCase,
    testing::Values(
        "activation/swiglu/f16/m2_c144_extreme", "activation/geglu/bf16/m9_c528_bias_invariance",
        "activation/silu_and_mul/bf16/m5_c600_to_f8e4m3_g64_transposed_strided",
        "activation/gelu_and_mul/f16/m9_c154_to_i8_per_row_limits_misaligned",
        "gemv/int4_g128/f16/m1_n128_k256_swiglu", "gemv/int4_g128/f16/m1_n40_k384_norm_xscale",
        "gemv/int8_channel_zp/f32/m2_n37_k1_bias", "dequantize/fp8_g128/f32/n19_k301_for_f16"),
    spec_name);

}  // namespace
}  // namespace kiln::test
