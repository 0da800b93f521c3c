#include <cstdint>
#include <initializer_list>

#include "tools/conformance/ops/gemv/builders.h"

namespace kiln::conformance {
namespace {

void add_prologues(CaseList& list) {
  const Launch tiny{.rows = 8, .values = Tiny, .numbers = {{"epsilon", 1e-20F}}};
  add(list, fused({kXScale}, gemv(symmetric(4, 128), F16, 40, 256)),
      {{9, Strided}, {.rows = 8, .values = Huge, .numbers = {{"alpha", 1e-7F}}}});
  add(list, fused({kNorm, kXScale}, gemv(symmetric(4, 128), F16, 40, 384)),
      {{0}, {1}, {8, Dense, Huge}, tiny});
  add(list, fused({kNorm}, with("gelu_tanh", gemv(zero_point(8, 64), BF16, 21, 203))),
      {{.rows = 5, .layout = Misaligned, .numbers = {{"epsilon", 0.5F}}}});
  add(list, fused({kAdd, kNorm}, with("gelu_quick", gemv(symmetric(4, 32), F16, 1, 77))),
      {{3, Strided}});
  add(list,
      fused({kAdd, kNorm, kXScale}, with("geglu_tanh", gemv(symmetric(8, 128), F32, 38, 130))),
      {{5, Misaligned}});
  add(list, fused({kNorm, kXScale}, gemv(table(1, 64), F16, 24, 256)), {{2}});
  add(list, fused({kAdd, kNorm, kXScale}, with_int8_x(gemv(symmetric(4, 32), F32, 272, 200))),
      {{1}});
  // Many blocks, of which each element of x_sum needs one; then many turns of the loop over K.
  add(list,
      fused({kAdd, kNorm, kXScale}, with("silu_and_mul", gemv(symmetric(4, 128), BF16, 1040, 128))),
      {{2}});
  add(list, fused({kAdd, kNorm, kXScale}, gemv(symmetric(4, 128), F16, 16, 4200)), {{1}, {9}});
  add(list, into(F32, fused({kNorm, kXScale}, gemv(symmetric(4, 128), F16, 24, 6144))),
      {tiny, invariant(17)});
}

void add_fused_epilogues(CaseList& list) {
  add(list, fused({kResidual}, gemv(symmetric(4, 128), F16, 40, 256)),
      {{1}, {9, Strided}, in_place(17, Dense)});
  add(list,
      into(F32,
           fused({kBias, kResidual}, with("quick_gelu", gemv(zero_point(4, 64), BF16, 67, 150)))),
      {in_place(5, Misaligned), {.rows = 3, .numbers = {{"alpha", -0.375F}}}});
  add(list, into(BF16, with("relu2", gemv(symmetric(8, 32), F16, 48, 96))), {{8}});
  add(list, into(F16, with("gelu_and_mul", gemv(symmetric(4, 16), F32, 22, 48))), {{3, Strided}});
  add(list, with("mul_and_silu", with_bias(gemv(symmetric(4, 64), F16, 74, 128))), {{9}});
  add(list, with("swigluoai_and_mul", with_bias(gemv(symmetric(4, 32), BF16, 70, 160))),
      {{.rows = 9, .layout = Misaligned, .numbers = {{"alpha", 4}}},
       {.rows = 2, .parameters = {1.25F, 0.5F}}});
  add(list, with("fatrelu_and_mul", gemv(symmetric(8, 64), F16, 64, 64)),
      {{.rows = 3, .parameters = {0.5F}}});
  add(list, fused({kResidual}, with("damped", gemv(zero_point(4, 32), F16, 29, 96))),
      {{.rows = 3, .parameters = {-2}}});
}

/// An f32 output shows every change in the order of summation.
void add_everything_at_once(CaseList& list) {
  const Numbers numbers = {{"alpha", 0.75F}, {"epsilon", 0.25F}};
  add(list,
      into(F32, everything(with(
                    "clamped", gemv(ordered(with_offsets(F16, zero_point(4, 64))), F16, 42, 331)))),
      {{.rows = 5,
        .layout = Misaligned,
        .numbers = numbers,
        .parameters = {1.5F},
        .in_place = true},
       {.rows = 9, .layout = Strided, .numbers = numbers, .parameters = {1.5F}},
       invariant(17)});
  add(list, into(F32, everything(with("gelu_tanh_and_mul", gemv(fp8(128), BF16, 32, 1152)))),
      {invariant(9)});
  add(list, into(F32, gemv(symmetric(4, 32), F16, 8, 160)), {every_batch()});
  add(list, into(F32, everything(with("lopsided", gemv(symmetric(4, 32), F16, 6, 72)))),
      {every_batch()});
}

void add_gathering(CaseList& list) {
  const Gemv op = into(F32, fused({kGatherOnce}, gemv(ordered(symmetric(4, 64)), F16, 34, 333)));
  add(list, op, {{1}, invariant(70)});
  add(list, everything(with("swiglu", op)), {{9, Misaligned}, invariant(17)});
}

/// Wide enough that a large GPU gives each block several tiles, and the last block too few.
void add_wide_shapes(CaseList& list) {
  add(list, fused({kNorm, kXScale}, with("swiglu", gemv(symmetric(4, 128), F16, 17002, 1024))),
      {{2}});
  add(list, everything(gemv(symmetric(4, 128), F16, 28680, 520)), {{1}});
}

}  // namespace

void add_fused_gemvs(CaseList& list) {
  add_prologues(list);
  add_fused_epilogues(list);
  add_everything_at_once(list);
  add_gathering(list);
  add_wide_shapes(list);
}

}  // namespace kiln::conformance
