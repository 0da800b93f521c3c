// Runs the HIP source itself, which `sim` never sees. It checks the dialect and the logic of both
// wave widths, and nothing of AMD's compiler or hardware.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/device/backend.h"
#include "runtime/os/shared_library.h"
#include "test/support/cases.h"
#include "test/support/device_test.h"
#include "test/support/kernels.h"
#include "test/support/matchers.h"
#include "test/support/process.h"
#include "test/support/source_dir.h"
#include "test/targets/hip/fibers.h"
#include "tools/conformance/conformance.h"

namespace kiln::test {
namespace {

class EmulatedModule final : public runtime::Module {
 public:
  EmulatedModule(const runtime::Loadable& kernel, const Target& target)
      : threads_(kernel.threads), wave_size_(target.gpu().warp_size) {
    const std::string source = runtime::compiler_for(target).source(kernel.ir(), target);
    write_file(folder_ / "kernel.cc",
               fmt::format("{}KILN_EXPORT_KERNEL({})\n", source, kernel.entry));
    const Outcome outcome =
        run_process({KILN_CLANG, "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing",
                     "-I", source_dir(), "-include", "test/targets/hip/host_prelude.h", "kernel.cc",
                     "-o", "kernel.so"},
                    folder_.path());
    if (outcome.status != 0) throw Error(ErrorCode::Compilation, outcome.err);
    run_thread_ =
        runtime::SharedLibrary({"a kernel", nullptr, {folder_ / "kernel.so"}})["run_thread"];
  }

  void launch(const runtime::Launch& launch) const override {
    std::vector<std::uint64_t> values;
    for (const runtime::Argument& argument : launch.arguments) values.push_back(argument.bits);
    for (unsigned y = 0; y < launch.blocks_y; ++y) {
      for (unsigned x = 0; x < launch.blocks_x; ++x) {
        run_block({x, y}, threads_, wave_size_,
                  [&](const EmulatedThread& thread) { run_thread_(&thread, values.data()); });
      }
    }
  }

 private:
  TempDir folder_;
  unsigned threads_;
  unsigned wave_size_;
  void (*run_thread_)(const EmulatedThread*, const std::uint64_t*) = nullptr;
};

class EmulatedDriver final : public runtime::HostDriver {
 public:
  using HostDriver::HostDriver;

  std::unique_ptr<runtime::Module> load(const runtime::Loadable& kernel) override {
    return std::make_unique<EmulatedModule>(kernel, target());
  }
};

class HipSource : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(KILN_CLANG)) GTEST_SKIP() << "clang++-19 is not installed";
  }

  static Device device() {
    return Inside::make<Device>(
        std::make_shared<EmulatedDriver>("emulated", Target::parse(GetParam())));
  }
};

TEST_P(HipSource, PassesTheCoveringCases) { expect_to_pass(device(), covering_cases()); }

// `tools/dev test --full hip` runs this.
TEST_P(HipSource, DISABLED_PassesAllCases) { expect_to_pass(device(), conformance::cases()); }

TEST_P(HipSource, ABarrierThatSomeThreadsMissIsNoticed) {
  ir::Builder b("divergent", 64);
  b.when(b.thread_index() < 63, [&] { b.barrier(); });
  const ir::Kernel kernel = std::move(b).finish();
  EXPECT_THAT([&] { run(device(), kernel, {}); },
              ThrowsError(ErrorCode::Device, "63 threads wait"));
}

using HipSourceOfMatrices = HipSource;

TEST_P(HipSourceOfMatrices, PassesProductsInBothDtypes) {
  expect_to_pass(device(), matrix_cases());
}

TEST_P(HipSourceOfMatrices, DISABLED_PassesAllCases) {
  expect_to_pass(device(), conformance::cases("*gem*16/*"));
}

INSTANTIATE_TEST_SUITE_P(Waves, HipSourceOfMatrices, testing::Values("hip:gfx942", "hip:gfx1201"),
                         spec_name);
INSTANTIATE_TEST_SUITE_P(Waves, HipSource, testing::Values("hip:gfx90a", "hip:gfx1100"), spec_name);

}  // namespace
}  // namespace kiln::test
