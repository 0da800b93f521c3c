#include "targets/cuda/backend.h"

namespace kiln::cuda {
namespace {

// clang-format off
constexpr auto kIntrinsics = std::to_array<codegen::Intrinsic>({
{"bitcast_f32_u32", "u32 bitcast_f32_u32(f32 a) { return __float_as_uint(a); }"},
{"bitcast_f32_i32", "i32 bitcast_f32_i32(f32 a) { return __float_as_int(a); }"},
{"bitcast_u32_f32", "f32 bitcast_u32_f32(u32 a) { return __uint_as_float(a); }"},
{"bitcast_i32_f32", "f32 bitcast_i32_f32(i32 a) { return __int_as_float(a); }"},
{"fma_f32", "f32 fma_f32(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }"},
{"sqrt_f32", "f32 sqrt_f32(f32 a) { return __fsqrt_rn(a); }"},
{"reciprocal_f32", R"(f32 reciprocal_f32(f32 a) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
})"},
{"reciprocal_sqrt_f32", R"(f32 reciprocal_sqrt_f32(f32 a) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
})"},
{"exp2_f32", R"(f32 exp2_f32(f32 a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
})"},

{"convert_f16_f32", R"(f32 convert_f16_f32(u16 a) {
  f32 r;
  asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(a));
  return r;
})"},
{"convert_f32_f16", R"(u16 convert_f32_f16(f32 a) {
  u16 r;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(a));
  return r;
})"},
{"convert_f32_bf16", R"(u16 convert_f32_bf16(f32 a) {
  u16 r;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(r) : "f"(a));
  return r;
})"},

// Left to itself, ptxas spends two instructions when b and c are both constants.
{"and_or_u32", R"(u32 and_or_u32(u32 a, u32 b, u32 c) {
  u32 r;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(r) : "r"(a), "r"(b), "r"(c));
  return r;
})"},
{"bit_select_u32", R"(u32 bit_select_u32(u32 a, u32 b, u32 c) {
  u32 r;
  asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(r) : "r"(a), "r"(b), "r"(c));
  return r;
})"},
{"add_f16x2", R"(u32 add_f16x2(u32 a, u32 b) {
  u32 r;
  asm("add.rn.f16x2 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
  return r;
})"},
{"mul_f16x2", R"(u32 mul_f16x2(u32 a, u32 b) {
  u32 r;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
  return r;
})"},
{"sub_f16x2", R"(u32 sub_f16x2(u32 a, u32 b) {
  u32 r;
  asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
  return r;
})"},
{"fma_f16x2", R"(u32 fma_f16x2(u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
})"},
{"fma_bf16x2", R"(u32 fma_bf16x2(u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
})"},
{"round_pair_f16x2", R"(u32 round_pair_f16x2(f32 a, f32 b) {
  u32 r;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(r) : "f"(a), "f"(b));
  return r;
})"},
{"round_pair_bf16x2", R"(u32 round_pair_bf16x2(f32 a, f32 b) {
  u32 r;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(r) : "f"(a), "f"(b));
  return r;
})"},
// Before sm_90, bf16 has only FMA.
{"add_bf16x2", R"(u32 add_bf16x2(u32 a, u32 b) {
  u32 r;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(r) : "r"(b), "r"(0x3f803f80u), "r"(a));
  return r;
})"},
{"mul_bf16x2", R"(u32 mul_bf16x2(u32 a, u32 b) {
  u32 r;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(0x80008000u));
  return r;
})"},
{"sub_bf16x2", R"(u32 sub_bf16x2(u32 a, u32 b) {
  u32 r;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(r) : "r"(b), "r"(0xbf80bf80u), "r"(a));
  return r;
})"},

{"shuffle_xor_f32", "f32 shuffle_xor_f32(f32 a, i32 mask) { return __shfl_xor_sync(~0u, a, mask); }"},
{"shuffle_xor_u32", "u32 shuffle_xor_u32(u32 a, i32 mask) { return __shfl_xor_sync(~0u, a, mask); }"},
{"shuffle_xor_i32", "i32 shuffle_xor_i32(i32 a, i32 mask) { return __shfl_xor_sync(~0u, a, mask); }"},
{"any_in_warp_bool", "bool any_in_warp_bool(bool a) { return __any_sync(~0u, a); }"},

{"matrix_multiply_f16", R"(f32x4 matrix_multiply_f16(u32x4 a, u32x2 b, f32x4 c) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c.s0), "+f"(c.s1), "+f"(c.s2), "+f"(c.s3)
      : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
  return c;
})"},
{"matrix_multiply_bf16", R"(f32x4 matrix_multiply_bf16(u32x4 a, u32x2 b, f32x4 c) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c.s0), "+f"(c.s1), "+f"(c.s2), "+f"(c.s3)
      : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
  return c;
})"},

{"start_dependents", R"(void start_dependents() {
  asm volatile("griddepcontrol.launch_dependents;");
})"},
{"await_dependencies", R"(void await_dependencies() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
})"},

{"prefetch", R"(void prefetch(const void* p) {
  asm volatile("prefetch.global.L2 [%0];" :: "l"(p));
})"},

// Volatile and relaxed, or the compiler moves these down to their first use, even past a wait for
// dependencies, and nothing is in flight.
{"load_streaming_u32x4", R"(u32x4 load_streaming_u32x4(const void* p) {
  u32x4 r;
  asm volatile("ld.relaxed.gpu.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.s0), "=r"(r.s1), "=r"(r.s2), "=r"(r.s3) : "l"(p));
  return r;
})"},
{"load_streaming_u32x2", R"(u32x2 load_streaming_u32x2(const void* p) {
  u32x2 r;
  asm volatile("ld.relaxed.gpu.global.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
               : "=r"(r.s0), "=r"(r.s1) : "l"(p));
  return r;
})"},
{"load_streaming_f32x2", R"(f32x2 load_streaming_f32x2(const void* p) {
  f32x2 r;
  asm volatile("ld.relaxed.gpu.global.L1::no_allocate.v2.f32 {%0, %1}, [%2];"
               : "=f"(r.s0), "=f"(r.s1) : "l"(p));
  return r;
})"},
{"load_streaming_u32", R"(u32 load_streaming_u32(const void* p) {
  u32 r;
  asm volatile("ld.relaxed.gpu.global.L1::no_allocate.u32 %0, [%1];" : "=r"(r) : "l"(p));
  return r;
})"},
{"load_streaming_i32", R"(i32 load_streaming_i32(const void* p) {
  i32 r;
  asm volatile("ld.relaxed.gpu.global.L1::no_allocate.s32 %0, [%1];" : "=r"(r) : "l"(p));
  return r;
})"},
{"load_streaming_u16", R"(u16 load_streaming_u16(const void* p) {
  u16 r;
  asm volatile("ld.relaxed.gpu.global.L1::no_allocate.u16 %0, [%1];" : "=h"(r) : "l"(p));
  return r;
})"},
});
// clang-format on

std::span<const codegen::Intrinsic> all_intrinsics() {
  static const std::vector intrinsics = [] {
    std::vector all(kIntrinsics.begin(), kIntrinsics.end());
    add_background_intrinsics(all);
    return all;
  }();
  return intrinsics;
}

}  // namespace

const codegen::Dialect& dialect() {
  static const codegen::Dialect cuda = {
      .name = "CUDA",
      .kernel_prefix =
          "extern \"C\" __global__ void __launch_bounds__({threads}, {resident_blocks})",
      .function_prefix = "static __device__ __forceinline__",
      .vector_type = "struct alignas({bytes}) {name} {{ {element} {lanes}; }};",
      .vector_literal = "{type}{{{lanes}}}",
      .shared_prefix = "alignas(16) __shared__",
      .dynamic_prefix = "alignas(16) extern __shared__",
      .private_prefix = "alignas(16)",
      .thread_index = "threadIdx.x",
      .block_index = {"blockIdx.x", "blockIdx.y"},
      .barrier = "__syncthreads()",
      .keep_rolled = "#pragma unroll 1",
      .intrinsics = all_intrinsics(),
  };
  return cuda;
}

}  // namespace kiln::cuda
