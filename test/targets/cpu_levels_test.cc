// Each instruction set that this processor has multiplies in a way of its own.

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "kiln/kernel.h"
#include "kiln/offline.h"

#include "test/support/cases.h"
#include "test/support/device_test.h"
#include "test/support/floats.h"
#include "tools/conformance/conformance.h"

namespace kiln {
namespace {

class CpuLevel : public test::OnDevice {
 protected:
  static constexpr std::int64_t kK = 128;

  // The sum of a row with one channel whose codes are all `byte`, under a scale of 1.
  float sum(int bits, std::uint8_t byte, const Floats& x) const {
    const WeightType type{1, kK, {.bits = bits, .group = kPerChannel}};
    const Weights weights(type, std::vector(type.row_bytes(), byte),
                          {std::byte{0}, std::byte{0x3c}});
    const GemvKernel kernel(device(),
                            {.weights = type, .dtype = DType::F32, .int8_activations = true},
                            {.max_rows = 1});
    const Buffer packed = kernel.upload(weights);
    float y = -1;
    kernel.launch({.x = x.data(), .weights = packed.data(), .y = &y});
    return y;
  }
};

TEST_P(CpuLevel, PassesTheCasesOfTablesAndInt8) {
  for (const char* glob : {"gem*int8x*", "gemv/table*", "gemm/*/bf16/*"})
    test::expect_to_pass(device(), conformance::cases(glob));
}

TEST_P(CpuLevel, TheLargestIntegerSumsDoNotOverflow) {
  for (const float x : {127.0F, -127.0F}) {
    EXPECT_EQ(sum(4, 0xff, Floats(kK, x)), kK * 7 * x);
    EXPECT_EQ(sum(4, 0x00, Floats(kK, x)), kK * -8 * x);
    EXPECT_EQ(sum(8, 0xff, Floats(kK, x)), kK * 127 * x);
    EXPECT_EQ(sum(8, 0x00, Floats(kK, x)), kK * -128 * x);
  }
}

TEST_P(CpuLevel, RoundingToInt8TakesAnyFloat) {
  const auto with_one = [&](float value, float others) {
    Floats x(kK, others);
    x[70] = value;
    return sum(4, 0x99, x);
  };
  EXPECT_EQ(with_one(0, 0), 0);
  EXPECT_NEAR(with_one(1e-44F, 0), 0, 1e-38);
  EXPECT_FLOAT_EQ(with_one(3e38F, 0), 3e38F);
  EXPECT_FALSE(std::isfinite(with_one(INFINITY, 1)));
  EXPECT_TRUE(std::isnan(with_one(NAN, 1)));
  // The 31 neighbours of a large element round to 0, and the other stretches are exact.
  EXPECT_FLOAT_EQ(with_one(1000, 1), 1096);
}

INSTANTIATE_TEST_SUITE_P(Levels, CpuLevel,
                         testing::Values("cpu:x86", "cpu:x86:sse4_2", "cpu:x86:avx2",
                                         "cpu:x86:avx_vnni", "cpu:x86:avx512",
                                         "cpu:x86:avx512_vnni", "cpu:x86:amx", "cpu:arm:neon",
                                         "cpu:arm:dot_product", "cpu:arm:i8mm"),
                         test::spec_name);

using CpuInstructions = test::OnDevice;

TEST_P(CpuInstructions, EachLevelUsesItsDotProduct) {
  for (const auto& [spec, instruction] : {std::pair("x86", "\tpmaddwd"),
                                          {"x86:sse4_2", "\tpmaddubsw"},
                                          {"x86:avx2", "vpmaddubsw\t[^\n]*%ymm"},
                                          {"x86:avx_vnni", "\\{vex\\}\tvpdpbusd\t[^\n]*%ymm"},
                                          {"x86:avx512", "vpmaddubsw\t[^\n]*%zmm"},
                                          {"x86:avx512_vnni", "vpdpbusd\t[^\n]*%zmm"},
                                          {"arm:neon", "smull"},
                                          {"arm:dot_product", "sdot"}}) {
    const Gemv op{.weights = {256, 1024}, .int8_activations = true};
    EXPECT_THAT(emit(op, Target::parse(spec), Stage::Assembly, {.max_rows = 1}),
                testing::ContainsRegex(instruction))
        << spec;
  }
}

TEST_P(CpuInstructions, AGemmUsesTheMatrixInstructions) {
  const auto assembly = [](const char* spec, DType dtype, bool int8, std::int64_t rows) {
    const Gemv op{.weights = {256, 1024}, .dtype = dtype, .int8_activations = int8};
    return emit(Gemm{op}, Target::parse(spec), Stage::Assembly, {.max_rows = rows});
  };
  using testing::HasSubstr;
  EXPECT_THAT(assembly("x86:amx", DType::F32, true, 16), HasSubstr("tdpbsud"));
  EXPECT_THAT(assembly("x86:amx", DType::F32, true, 512), HasSubstr("tdpbf16ps"));
  EXPECT_THAT(assembly("x86:amx", DType::BF16, false, 16), HasSubstr("tdpbf16ps"));
  EXPECT_THAT(assembly("x86:amx", DType::F16, false, 512), Not(HasSubstr("%tmm")));
  EXPECT_THAT(assembly("arm:i8mm", DType::F32, true, 16), HasSubstr("smmla"));
}

// The device stands for LLVM.
INSTANTIATE_TEST_SUITE_P(Levels, CpuInstructions, testing::Values("cpu"), test::spec_name);

}  // namespace
}  // namespace kiln
