#pragma once

// Stands in for what HIPRTC predefines, so that Clang compiles emitted source for the host as it
// is.

#include "test/targets/hip/emulated_thread.h"

static const EmulatedThread* current;

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static  // One block runs at a time.
#define threadIdx (current->thread)
#define blockIdx (current->block)
#define __syncthreads() current->barrier()
#define __builtin_amdgcn_rcpf(a) (1 / (a))
#define __builtin_amdgcn_rsqf(a) (1 / __builtin_sqrtf(a))
#define __builtin_amdgcn_exp2f(a) __builtin_exp2f(a)
#define __builtin_amdgcn_fdot2(a, b, c, clamp) \
  ((float)((double)(a).x * (b).x + (double)(a).y * (b).y + (c)))

template <typename T>
T min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
T __shfl_xor(T value, int mask) {
  const unsigned* values = current->exchange(__builtin_bit_cast(unsigned, value));
  return __builtin_bit_cast(T, values[(threadIdx.x ^ mask) % current->wave_size]);
}

inline bool __any(bool condition) {
  const unsigned* values = current->exchange(condition);
  for (unsigned lane = 0; lane < current->wave_size; ++lane) condition |= values[lane] != 0;
  return condition;
}

// The threads that hold an element, and their lanes, as AMD's Matrix Instruction Calculator has
// them.
struct Mfma {
  static int part_of(int k) { return k / 4; }
  static int lane_of(int k) { return k % 4; }
  static int row_of(int part, int lane) { return 4 * part + lane; }
};
struct Gfx11 {
  static int part_of(int /*k*/) { return threadIdx.x / 16 % 2; }
  static int lane_of(int k) { return k; }
  static int row_of(int part, int lane) { return 2 * lane + part; }
};
struct Gfx12 {
  static int part_of(int k) { return k / 4 % 2; }
  static int lane_of(int k) { return k / 8 * 4 + k % 4; }
  static int row_of(int part, int lane) { return 8 * part + lane; }
};

inline float widened(_Float16 half) { return half; }
inline float widened(short half) { return __builtin_bit_cast(float, (unsigned)half << 16); }

template <typename Layout, typename Halves, typename Sums>
Sums multiply_matrices(Halves a, Halves b, Sums c) {
  static float all[2][1024][16];
  const unsigned own = threadIdx.x % current->wave_size;
  const unsigned first = threadIdx.x - own;
  for (unsigned lane = 0; lane < sizeof a / 2; ++lane) {
    all[0][threadIdx.x][lane] = widened(a[lane]);
    all[1][threadIdx.x][lane] = widened(b[lane]);
  }
  current->exchange(0);
  for (unsigned lane = 0; lane < sizeof c / 4; ++lane) {
    double sum = c[lane];
    for (int k = 0; k < 16; ++k) {
      const unsigned part = first + 16 * Layout::part_of(k);
      sum += (double)all[0][part + Layout::row_of(own / 16, lane)][Layout::lane_of(k)] *
             all[1][part + own % 16][Layout::lane_of(k)];
    }
    c[lane] = sum;
  }
  current->exchange(0);
  return c;
}

#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) multiply_matrices<Mfma>(a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) multiply_matrices<Mfma>(a, b, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 multiply_matrices<Gfx11>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 multiply_matrices<Gfx11>
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 multiply_matrices<Gfx12>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 multiply_matrices<Gfx12>

template <typename T>
T take_argument(const unsigned long long*& next) {
  T value;
  __builtin_memcpy(&value, next++, sizeof value);
  return value;
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...), const unsigned long long* arguments) {
  // Unlike a call's, the arguments in braces are evaluated in order.
  struct InOrder {
    InOrder(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  InOrder{kernel, take_argument<Parameters>(arguments)...};
}

#define KILN_EXPORT_KERNEL(kernel)                                                             \
  extern "C" void run_thread(const EmulatedThread* thread, const unsigned long long* values) { \
    current = thread;                                                                          \
    call(kernel, values);                                                                      \
  }
