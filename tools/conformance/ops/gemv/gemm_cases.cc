// Each size class below a case's rows is compiled too, so most cases have few. For a
// small product with no prologue, the kernels are the GEMV's up to 64 rows.

#include "tools/conformance/ops/gemv/builders.h"

namespace kiln::conformance {
namespace {

void add_gemm(CaseList& list, const Gemv& op, std::initializer_list<Launch> launches) {
  add(list, Gemm{op}, launches);
}

void add_gemm_shapes(CaseList& list) {
  add_gemm(list, gemv(symmetric(4, 128), F16, 40, 256),
           {{0}, {1}, {16}, {17}, {65, Strided}, {128}, {129, Misaligned}, {300}, extreme(70)});
  add_gemm(list, gemv(symmetric(4, 128), F16, 1, 1), {{65}});
  add_gemm(list, with_bias(gemv(zero_point(4, 48), BF16, 531, 301)), {{70, Misaligned}});
  // The ring of buffers turns several times, and K is split.
  add_gemm(list, into(F32, gemv(symmetric(4, 128), F16, 24, 9000)), {invariant(65)});
  // Enough blocks to fill a device without splitting K.
  add_gemm(list, with("swiglu", gemv(symmetric(4, 64), F16, 16910, 136)), {{65}});
}

void add_gemm_formats(CaseList& list) {
  add_gemm(list, gemv(symmetric(8, kPerChannel, F32), BF16, 64, 200), {{72}});
  add_gemm(list, gemv(ordered(zero_point(3, 16)), F16, 33, 333), {{17, Strided}});
  add_gemm(list, gemv(with_offsets(F16, zero_point(8, 32)), BF16, 35, 200),
           {{.rows = 65, .values = CancellingOffsets}});
  add_gemm(list, gemv(named("q4_k"), F16, 24, 1280), {{65}});
  add_gemm(list, gemv(named("q6_k"), BF16, 19, 328), {{65}});
  add_gemm(list, gemv(named("mxfp4"), F16, 24, 160), {{65}});
  add_gemm(list, with("swiglu", gemv(named("nvfp4"), BF16, 42, 208)), {{65}});
  add_gemm(list, stack(3, gemv(named("nf4"), F16, 20, 192)),
           {{.rows = 65, .numbers = {{"expert", 2}}}});
  add_gemm(list, gemv(named("f16"), F16, 35, 75), {{65}});
  add_gemm(list, gemv(symmetric(4, 32), F32, 21, 100), {{65}});
  add_gemm(list, into(F32, gemv(named("fp8_block"), F16, 144, 300)),
           {{65}, {65, Dense, HugeWeights}, {65, Dense, TinyWeights}});
  add_gemm(list, into(F32, gemv(symmetric(8, 64), F16, 16, 128)), {{65, Dense, HugeWeights}});
}

void add_gemm_fusions(CaseList& list) {
  add_gemm(list, fused({kXScale}, gemv(symmetric(4, 128), F16, 40, 256)),
           {{.rows = 17, .values = Huge, .numbers = {{"alpha", 1e-7F}}}});
  add_gemm(list, fused({kNorm, kXScale, kResidual}, gemv(symmetric(4, 128), F16, 40, 4200)),
           {{.rows = 17, .values = Tiny, .numbers = {{"epsilon", 1e-20F}}}, in_place(33, Dense)});
  add_gemm(list, everything(with("mul_and_silu", gemv(symmetric(4, 32), BF16, 76, 256))),
           {invariant(21)});
  add_gemm(
      list, into(F32, everything(with("clamped", gemv(ordered(zero_point(4, 64)), F16, 42, 331)))),
      {{3},
       {9, Strided},
       {.rows = 17, .layout = Misaligned, .numbers = {{"alpha", 0.75F}}, .parameters = {1.5F}}});
}

// A CPU has other arithmetic for a few rows than for many.
void add_gemm_int8_activations(CaseList& list) {
  add_gemm(list, with_int8_x(gemv(named("q4_0"), F32, 83, 608)),
           {{5, Dense, Bytes}, {19, Strided}, {133}});
  add_gemm(list, with_int8_x(gemv(named("q8_0"), F32, 40, 96)),
           {{16, Dense, Bytes}, {33, Misaligned}});
  add_gemm(list, with_int8_x(gemv(named("q5_k"), F16, 24, 512)), {{7, Dense, Bytes}, {33}});
  add_gemm(list, with_int8_x(gemv(named("q6_k"), F32, 19, 328)), {{17, Dense, Bytes}});
  add_gemm(list, with_int8_x(gemv(named("iq4_nl"), BF16, 33, 64)), {{6}});
  add_gemm(list, with_int8_x(gemv(with_offsets(F16, zero_point(8, 128)), F32, 35, 200)),
           {{9, Dense, Bytes}});
  add_gemm(list,
           with_int8_x(everything(with("swiglu", gemv(ordered(zero_point(4, 64)), F32, 140, 331)))),
           {in_place(18, Dense), {40}});
}

}  // namespace

void add_gemms(CaseList& list) {
  add_gemm_shapes(list);
  add_gemm_formats(list);
  add_gemm_fusions(list);
  add_gemm_int8_activations(list);
}

}  // namespace kiln::conformance
