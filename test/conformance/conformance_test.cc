// The list that `kiln test` runs, as one test for each device and case.

#include "tools/conformance/conformance.h"

#include <ostream>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <gtest/gtest.h>

#include "test/support/cases.h"
#include "test/support/device_test.h"

namespace kiln::conformance {

// GoogleTest finds this by the argument's namespace. Without it, it prints the case's bytes.
static void PrintTo(const Case& test, std::ostream* out) { *out << test.name; }

namespace {

std::vector<std::string> device_names() {
  return {"cpu", "sim:h100", "sim:hip:gfx90a", "cuda:0", "hip:0"};
}

class Conformance : public test::DeviceTest,
                    public testing::WithParamInterface<std::tuple<std::string, Case>> {
  void SetUp() override { open_or_skip(std::get<std::string>(GetParam())); }
};

TEST_P(Conformance, Passes) {
  const Case& test = std::get<Case>(GetParam());
  std::vector<Family> ran;
  for (const Result& result : run(device(), test)) {
    ASSERT_TRUE(result.family) << result.failure;
    EXPECT_TRUE(result.passed()) << to_string(*result.family) << ": " << result.failure;
    ran.push_back(*result.family);
  }
  EXPECT_EQ(ran, families(test.op, device().target()));
}

INSTANTIATE_TEST_SUITE_P(Devices, Conformance,
                         testing::Combine(testing::ValuesIn(device_names()),
                                          testing::ValuesIn(cases())),
                         [](const auto& instance) {
                           return test::identifier(std::get<std::string>(instance.param) + "_" +
                                                   std::get<Case>(instance.param).name);
                         });

// The devices above have none of AMD's matrix instructions.
using WaveMatrices = test::OnDevice;

TEST_P(WaveMatrices, PassTheirCasesAndKeepTheBitsOfARow) {
  std::vector<Case> all = test::matrix_cases();
  for (const char* glob : {"gemv/int4_g128/f16/*_invariance", "experts/int4_g128/f16/m24_*gemm*",
                           "experts/int4_g128_ordered/bf16/m6_e3_*"})
    all.push_back(cases(glob).at(0));
  for (const Case& test : all) {
    const Result result = run(device(), test).front();
    EXPECT_EQ(result.family, Family::TensorCore) << test.name;
    EXPECT_EQ(result.failure, "") << test.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, WaveMatrices,
                         testing::Values("sim:hip:gfx942", "sim:hip:gfx1100", "sim:hip:gfx1201"),
                         test::spec_name);

class Coverage : public test::OnDevice {};

std::set<Family> families_of(const Target& target) {
  if (target.is_cpu()) return {Family::CpuVector};
  for (const std::string_view name :
       {feature::kMatrix16x8x16, feature::kMfma, feature::kWmmaGfx11, feature::kWmmaGfx12}) {
    if (target.has(name)) return {Family::TensorCore, Family::Portable};
  }
  return {Family::Portable};
}

TEST_P(Coverage, TheCasesReachEveryFamily) {
  for (const char* glob : {"*", "gemv/*_invariance", "gemv/*_extreme", "gemv/*_swiglu*",
                           "gemv/*_add_norm*", "gemv/*offsets*", "gemv/fp8*", "dequantize/*"}) {
    std::set<Family> reached;
    for (const Case& test : cases(glob)) {
      for (const Family family : families(test.op, device().target())) reached.insert(family);
    }
    EXPECT_EQ(reached, families_of(device().target())) << glob;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Coverage, testing::ValuesIn(device_names()), test::spec_name);

TEST(Runner, AnErrorFailsTheCaseAndIsNotThrown) {
  const Case bad{"bad", Gemv{.weights = {16, 64, {.bits = 4, .group = 24}}}};
  const std::vector<Result> results = run(Device::open("sim:h100"), bad);
  ASSERT_FALSE(results.empty());
  for (const Result& result : results) {
    EXPECT_NE(result.failure.find("24"), std::string::npos) << result.failure;
  }
}

}  // namespace
}  // namespace kiln::conformance
