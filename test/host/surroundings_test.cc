// What a host may have done to its threads, or to Kiln's handles.

#include <cfenv>
#include <limits>
#include <utility>

#include <gmock/gmock.h>

#include "kiln/cache.h"

#include "test/host/product.h"
#include "test/support/process.h"

namespace kiln::test {
namespace {

std::vector<float> thirds(const std::string& device_name, std::vector<float> values) {
  const ActivationKernel kernel(
      Device::open(device_name),
      {Formula::parse("x / 3 + 1 / 7 * x * (1 / x < 1 / 0)"), std::ssize(values), DType::F32});
  kernel.launch({.x = values.data(), .y = values.data()});
  return values;
}

TEST(FloatMode, TheHostsChangesNoBitAndIsKept) {
  const std::vector<float> x = {0, 1, 10, 1e-40F, std::numeric_limits<float>::max(), 0.7F};
  for (const char* device : {"cpu", "sim:h100"}) {
    const std::vector<float> usual = thirds(device, x);
    cache::clear();
    const auto in_another_mode = [&] {
      std::fesetround(FE_DOWNWARD);
      feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
#ifdef __x86_64__
      // Flushes subnormals, as -ffast-math does.
      __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
      const std::vector<float> result = thirds(device, x);
      EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
      std::fesetenv(FE_DFL_ENV);
      EXPECT_EQ(result, usual);
    };
    EXPECT_EQ(passing_processes(1, in_another_mode), 1) << device;
  }
}

TEST(Handles, WorkAfterTheyWereMovedFrom) {
  Product first(Device::open("cpu"));
  Activation op{Formula::named("swiglu"), 8};
  {
    const Product second = std::move(first);
    const Activation other = std::move(op);
  }
  // NOLINTBEGIN(bugprone-use-after-move)
  EXPECT_TRUE(first.works());
  EXPECT_EQ(op.output_cols(), 4);
  // NOLINTEND(bugprone-use-after-move)
}

}  // namespace
}  // namespace kiln::test
