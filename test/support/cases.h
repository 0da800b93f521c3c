#pragma once

// Chooses and runs conformance cases.

#include <vector>

#include <gtest/gtest.h>

#include "tools/conformance/conformance.h"

namespace kiln::test {

/// In every family that the device has.
inline void expect_to_pass(const Device& device, const std::vector<conformance::Case>& cases) {
  ASSERT_FALSE(cases.empty());
  for (const conformance::Case& test : cases) {
    for (const conformance::Result& result : conformance::run(device, test))
      EXPECT_EQ(result.failure, "") << test.name;
  }
}

/// The first that matches each.
inline std::vector<conformance::Case> first_cases(std::initializer_list<const char*> globs) {
  std::vector<conformance::Case> cases;
  for (const char* glob : globs) cases.push_back(conformance::cases(glob).at(0));
  return cases;
}

/// Between them: int4 and int8, with and without zero points, every dtype, every operation, a norm,
/// dynamic scales, a table and int8 activations.
inline std::vector<conformance::Case> covering_cases() {
  return first_cases({"gemv/int4_g128/f16/m1_n32_k4096",
                      "gemv/int8_*_zp*/bf16/m1_n272_k128",
                      "gemv/int4_*/bf16/*_n74_k200_bias_geglu_misaligned",
                      "gemv/int8_*/f32/m3_n2_k96_bias_swiglu",
                      "activation/swiglu/bf16/m2_c28672",
                      "activation/mul_and_silu/f16/*_to_f8e4m3_g128_pow2",
                      "gemv/int4_g32/f16/m3_n1_k77_add_norm_*",
                      "gemv/fp8_g128/bf16/m3_*",
                      "gemv/table1_*/f16/m1_*",
                      "gemv/int4_g128_zp/f16/*_int8x_*",
                      "norm/bf16/m1_c4096_*",
                      "norm/bf16/m19_*",
                      "route/sigmoid/f32/m4_e256_*",
                      "experts/fp4_*/m3_*",
                      "gemm/int4_g32/bf16/m21_*",
                      "experts/int4_g128/f16/m24_*gemm*",
                      "attention/f16/m66_*",
                      "argmax/f16/m5_*",
                      "expert-gemv/int4_g128/f16/m1_*",
                      "dequantize/int4_g128/f16/n40_k256_for_f16"});
}

/// GEMVs and GEMMs in f16 and bf16, with offsets, a table, packets and a K that ends within a turn.
inline std::vector<conformance::Case> matrix_cases() {
  return first_cases({"gemv/int4_g128/f16/m1_n32_k4096",
                      "gemv/int4_*/bf16/*_n74_k200_bias_geglu_misaligned", "gemv/table1_*/f16/m1_*",
                      "gemv/int2_*/f16/m9_n40_k512*", "gemm/int3_*/f16/m17_*",
                      "gemm/int8_*/bf16/m65_n35_*", "gemm/int4_g128/f16/m17_*huge*"});
}

}  // namespace kiln::test
