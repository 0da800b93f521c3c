#include "targets/hip/backend.h"

namespace kiln::hip {
namespace {

// clang-format off
constexpr auto kIntrinsics = std::to_array<codegen::Intrinsic>({
{"bitcast_f32_u32", "u32 bitcast_f32_u32(f32 a) { return __builtin_bit_cast(u32, a); }"},
{"bitcast_f32_i32", "i32 bitcast_f32_i32(f32 a) { return __builtin_bit_cast(i32, a); }"},
{"bitcast_u32_f32", "f32 bitcast_u32_f32(u32 a) { return __builtin_bit_cast(f32, a); }"},
{"bitcast_i32_f32", "f32 bitcast_i32_f32(i32 a) { return __builtin_bit_cast(f32, a); }"},
{"fma_f32", "f32 fma_f32(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }"},
{"sqrt_f32", "f32 sqrt_f32(f32 a) { return __builtin_sqrtf(a); }"},
{"reciprocal_f32", "f32 reciprocal_f32(f32 a) { return __builtin_amdgcn_rcpf(a); }"},
{"reciprocal_sqrt_f32", "f32 reciprocal_sqrt_f32(f32 a) { return __builtin_amdgcn_rsqf(a); }"},
{"exp2_f32", "f32 exp2_f32(f32 a) { return __builtin_amdgcn_exp2f(a); }"},
{"convert_f16_f32", "f32 convert_f16_f32(u16 a) { return __builtin_bit_cast(_Float16, a); }"},
{"convert_f32_f16", "u16 convert_f32_f16(f32 a) { return __builtin_bit_cast(u16, (_Float16)a); }"},
{"and_or_u32", "u32 and_or_u32(u32 a, u32 b, u32 c) { return (a & b) | c; }"},
{"add_f16x2", R"(u32 add_f16x2(u32 a, u32 b) {
  typedef _Float16 pair __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(u32, __builtin_bit_cast(pair, a) + __builtin_bit_cast(pair, b));
})"},
{"sub_f16x2", R"(u32 sub_f16x2(u32 a, u32 b) {
  typedef _Float16 pair __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(u32, __builtin_bit_cast(pair, a) - __builtin_bit_cast(pair, b));
})"},
{"mul_f16x2", R"(u32 mul_f16x2(u32 a, u32 b) {
  typedef _Float16 pair __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(u32, __builtin_bit_cast(pair, a) * __builtin_bit_cast(pair, b));
})"},
// The dot product of gfx90a flushes subnormal f16 to 0. Its FMA reads halves, and keeps them.
{"dot_f16_f32", R"(f32 dot_f16_f32(u32 a, u32 b, f32 c) {
  typedef _Float16 pair __attribute__((ext_vector_type(2)));
  const pair p = __builtin_bit_cast(pair, a), q = __builtin_bit_cast(pair, b);
#ifdef __gfx90a__
  return __builtin_fmaf(p.y, q.y, __builtin_fmaf(p.x, q.x, c));
#else
  return __builtin_amdgcn_fdot2(p, q, c, false);
#endif
})"},
{"mfma_f16", R"(f32x4 mfma_f16(u32x2 a, u32x2 b, f32x4 c) {
  typedef _Float16 halves __attribute__((ext_vector_type(4)));
  return __builtin_amdgcn_mfma_f32_16x16x16f16(
      __builtin_bit_cast(halves, a), __builtin_bit_cast(halves, b), c, 0, 0, 0);
})"},
{"mfma_bf16", R"(f32x4 mfma_bf16(u32x2 a, u32x2 b, f32x4 c) {
  typedef short halves __attribute__((ext_vector_type(4)));
  return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(
      __builtin_bit_cast(halves, a), __builtin_bit_cast(halves, b), c, 0, 0, 0);
})"},
{"wmma_gfx11_f16", R"(f32x8 wmma_gfx11_f16(u32x8 a, u32x8 b, f32x8 c) {
  typedef _Float16 halves __attribute__((ext_vector_type(16)));
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(
      __builtin_bit_cast(halves, a), __builtin_bit_cast(halves, b), c);
})"},
{"wmma_gfx11_bf16", R"(f32x8 wmma_gfx11_bf16(u32x8 a, u32x8 b, f32x8 c) {
  typedef short halves __attribute__((ext_vector_type(16)));
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(
      __builtin_bit_cast(halves, a), __builtin_bit_cast(halves, b), c);
})"},
{"wmma_gfx12_f16", R"(f32x8 wmma_gfx12_f16(u32x4 a, u32x4 b, f32x8 c) {
  typedef _Float16 halves __attribute__((ext_vector_type(8)));
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(
      __builtin_bit_cast(halves, a), __builtin_bit_cast(halves, b), c);
})"},
{"wmma_gfx12_bf16", R"(f32x8 wmma_gfx12_bf16(u32x4 a, u32x4 b, f32x8 c) {
  typedef short halves __attribute__((ext_vector_type(8)));
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(
      __builtin_bit_cast(halves, a), __builtin_bit_cast(halves, b), c);
})"},
{"shuffle_xor_f32", "f32 shuffle_xor_f32(f32 a, i32 mask) { return __shfl_xor(a, mask); }"},
{"shuffle_xor_u32", "u32 shuffle_xor_u32(u32 a, i32 mask) { return __shfl_xor(a, mask); }"},
{"shuffle_xor_i32", "i32 shuffle_xor_i32(i32 a, i32 mask) { return __shfl_xor(a, mask); }"},
{"any_in_warp_bool", "bool any_in_warp_bool(bool a) { return __any(a); }"},
{"load_streaming_u32x4", R"(u32x4 load_streaming_u32x4(const void* p) {
  return __builtin_nontemporal_load((const u32x4*)p);
})"},
});
// clang-format on

}  // namespace

const codegen::Dialect& dialect() {
  static const std::string prelude = std::string(codegen::kScalarTypes) +
                                     "typedef u32 u32x8 __attribute__((ext_vector_type(8)));\n"
                                     "typedef f32 f32x8 __attribute__((ext_vector_type(8)));\n";
  static const codegen::Dialect hip = {
      .name = "HIP",
      .kernel_prefix = "extern \"C\" __global__ void __launch_bounds__({threads})",
      .function_prefix = "static __device__ inline",
      .vector_type = "typedef {element} {name} __attribute__((ext_vector_type({bytes} / 4)));",
      .vector_literal = "{type}{{{lanes}}}",
      .shared_prefix = "alignas(16) __shared__",
      .dynamic_prefix = "alignas(16) extern __shared__",
      .private_prefix = "alignas(16)",
      .thread_index = "threadIdx.x",
      .block_index = {"blockIdx.x", "blockIdx.y"},
      .barrier = "__syncthreads()",
      .keep_rolled = "#pragma unroll 1",
      .intrinsics = kIntrinsics,
      .prelude = prelude,
  };
  return hip;
}

}  // namespace kiln::hip
