// The SYCL module, on DPC++'s CPU device. Run these through ctest, which sets their environment.

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "kiln/kernel.h"
#include "kiln/offline.h"
#include "kiln/plugin.h"

#include "test/support/cases.h"
#include "test/support/device_test.h"
#include "test/support/matchers.h"
#include "test/tools/program.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Sycl : public Program {
  // With the module built, a device that is absent is a failure.
  void SetUp() override {
    if (std::string_view(KILN_SYCL_MODULE).empty()) {
      GTEST_SKIP() << "the SYCL module is not built; configure with -DKILN_SYCL_ROOT=<DPC++>";
    }
  }
};

Activation relu() { return {.formula = Formula::named("relu"), .cols = 4, .dtype = DType::F32}; }

TEST_F(Sycl, TheCpuDeviceOpensByItsNameButNotAsAuto) {
  const Device device = Device::at("sycl", 0);
  EXPECT_EQ(device.name(), "sycl:0");
  EXPECT_EQ(device.target().arch, Arch(SyclArch{}));
  EXPECT_TRUE(device.target().has(KILN_FEATURE_HOST_PROCESSOR));
  EXPECT_THAT(Device::open("auto").name(), Not(HasSubstr("sycl")));
  EXPECT_THAT([] { Device::open("sycl:99"); },
              ThrowsError(ErrorCode::Unavailable, "there is no sycl:99"));
}

TEST_F(Sycl, WorkInFlightOutlivesItsKernelAndStream) {
  const Device device = Device::open("sycl");
  EXPECT_THAT([&] { Buffer(device, std::size_t{1} << 50); },
              ThrowsError(ErrorCode::Device, "cannot allocate"));

  std::array<float, 5> values = {-1, 2, -3, 4, -5};
  const Buffer buffer(device, std::as_bytes(std::span(values)));
  float* const row = static_cast<float*>(buffer.data()) + 1;
  {
    const Stream stream(device);
    ActivationKernel(device, relu()).launch({.x = row, .y = row}, {.stream = stream.handle()});
  }
  buffer.read(std::as_writable_bytes(std::span(values)));
  EXPECT_THAT(values, testing::ElementsAre(-1, 2, 0, 4, 0));
}

TEST_F(Sycl, CompilesForTheBareSpecButNotForAnAbsentModel) {
  Target target = Target::parse("sycl");
  EXPECT_EQ(compile(relu(), target).info.origin, Origin::Compiled);
  target.device_name = "other";
  EXPECT_THAT([&] { compile(relu(), target); },
              ThrowsError(ErrorCode::Unavailable, "cannot compile for other"));
}

TEST_F(Sycl, ASecondProcessRunsWithoutLoadingTheCompiler) {
  const ScopedEnv trace("LD_DEBUG", "files");
  const auto loads_compiler = [&] {
    const Outcome outcome = run("test --device sycl:0 --filter activation/gelu/f16/m1_c1");
    EXPECT_THAT(outcome.out, HasSubstr("1 passed, 0 failed"));
    return outcome.err.find("libsycl-jit") != std::string::npos;
  };
  EXPECT_TRUE(loads_compiler());
  EXPECT_FALSE(loads_compiler());
  EXPECT_EQ(run("cache clear").status, 0);
  EXPECT_TRUE(loads_compiler()) << "the binary should be in Kiln's cache, and in no other";
}

// Kiln makes neither bad source nor bad binaries, so this goes to the module itself.
TEST_F(Sycl, BadSourceAndABadBinaryAreFailuresWithText) {
  void* library = dlopen(KILN_SYCL_MODULE, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr) << dlerror();
  const KilnPlugin& table =
      *reinterpret_cast<decltype(&kiln_plugin)>(dlsym(library, "kiln_plugin"))();
  const void* binary = nullptr;
  std::size_t size = 0;
  EXPECT_THAT(table.compile(0, "int x = oops;", &binary, &size),
              HasSubstr("undeclared identifier 'oops'"));
  void* kernel = nullptr;
  constexpr std::string_view kText = "this is text, and not the binary of a kernel";
  EXPECT_NE(table.load(0, kText.data(), kText.size(), "kiln_gemv", &kernel), nullptr);
}

TEST_F(Sycl, SaysThatItFindsNoDevice) {
  const ScopedEnv selector("ONEAPI_DEVICE_SELECTOR", "!*:*");
  expect_refused("target sycl:0", "DPC++ finds no device", kUnavailable);
}

TEST_F(Sycl, OpensOrNamesTheLibstdcxxThatItsDriverNeeds) {
  const ScopedEnv none("LD_PRELOAD", std::nullopt);
  const Outcome outcome = run("target sycl:0");
  if (outcome.status == 0) return;  // The system's is new enough.
  EXPECT_EQ(outcome.status, kUnavailable);

  constexpr std::string_view kAdvice = "run with LD_PRELOAD=";
  ASSERT_THAT(outcome.err, HasSubstr(kAdvice));
  const std::string rest = outcome.err.substr(outcome.err.find(kAdvice) + kAdvice.size());
  const ScopedEnv advised("LD_PRELOAD", rest.substr(0, rest.find('\n')));
  EXPECT_EQ(run("target sycl:0").status, 0);
}

class SyclCase : public Sycl, public testing::WithParamInterface<std::string> {};

TEST_P(SyclCase, Passes) { expect_to_pass(Device::open("sycl:0"), conformance::cases(GetParam())); }

std::vector<std::string> covering_names() {
  std::vector<std::string> names;
  for (const conformance::Case& test : covering_cases()) names.push_back(test.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Covering, SyclCase, testing::ValuesIn(covering_names()), spec_name);

}  // namespace
}  // namespace kiln::test
