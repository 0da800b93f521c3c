// Runs the kiln program that was cross-built for ARM, JIT included, on processors that qemu
// emulates. An instruction that the processor lacks ends it with SIGILL.

#include <cstdlib>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "kiln/target.h"

#include "test/support/cases.h"
#include "test/support/device_test.h"
#include "test/support/process.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

class Arm : public testing::Test {
 protected:
  void SetUp() override {
    if (program_ == nullptr) {
      GTEST_SKIP() << "KILN_ARM_PROGRAM is not set; run `tools/dev test --only arm`";
    }
  }

  /// What the program prints. qemu finds its libraries through QEMU_LD_PREFIX.
  std::string kiln_on(const std::string& processor, std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(),
                     {"/usr/bin/env", "qemu-aarch64", "-cpu", processor, program_});
    const Outcome outcome = run_process(arguments, folder_.path());
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    return outcome.out;
  }

 private:
  const char* program_ = std::getenv("KILN_ARM_PROGRAM");
  TempDir folder_;
};

// They share a device name, and with it a folder of the cache.
TEST_F(Arm, AnOlderProcessorTakesNoCodeFromTheCacheOfANewerOne) {
  const auto compile_on = [&](const std::string& processor) {
    return kiln_on(processor, {"compile", "activation", "--act", "relu", "--cols", "1", "--dtype",
                               "f32", "--target", "cpu", "--json"});
  };
  EXPECT_THAT(compile_on("neoverse-n1"), HasSubstr("\"miss\""));
  EXPECT_THAT(compile_on("neoverse-n1"), HasSubstr("\"hit\""));
  EXPECT_THAT(compile_on("cortex-a53"), HasSubstr("\"miss\""));
}

class ArmProcessor : public Arm, public testing::WithParamInterface<std::string> {
 protected:
  void expect_to_pass(const std::string& glob) const {
    // Or a processor would run the code that another one has compiled.
    const TempDir folder;
    const ScopedEnv cache("KILN_CACHE_DIR", (folder / "cache").string());
    EXPECT_THAT(kiln_on(GetParam(), {"test", "--device", "cpu", "--filter", glob}),
                HasSubstr(" passed, 0 failed"));
  }
};

TEST_P(ArmProcessor, ReportsItsFeatures) {
  const Target host = Target::from_json(kiln_on(GetParam(), {"target", "cpu", "--json"}));
  Target expected = Target::parse("arm:neon");
  if (GetParam() != "cortex-a53") expected.features.emplace(feature::kDotProduct);
  if (GetParam() == "max") expected = Target::parse("arm:i8mm");
  EXPECT_EQ(host.arch_name(), "arm");
  EXPECT_EQ(host.features, expected.features);
}

TEST_P(ArmProcessor, PassesTheCoveringCases) {
  for (const conformance::Case& test : covering_cases()) expect_to_pass(test.name);
}

TEST_P(ArmProcessor, PassesGemmsOfInt8) {
  for (const char* glob :
       {"gemm/int8_g32/f32/m16_*int8x*", "gemm/*/m9_*int8x*", "gemm/int4_g32/f32/m19_*int8x*"})
    expect_to_pass(glob);
}

// `tools/dev test --full arm` runs this.
TEST_P(ArmProcessor, DISABLED_PassesAllCases) { expect_to_pass("*"); }

INSTANTIATE_TEST_SUITE_P(Qemu, ArmProcessor, testing::Values("cortex-a53", "neoverse-n1", "max"),
                         spec_name);

}  // namespace
}  // namespace kiln::test
