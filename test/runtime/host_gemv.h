#pragma once

#include <cmath>
#include <cstdint>

#include "kiln/kernel.h"

#include "test/support/product.h"

namespace kiln::test {

// A GEMV in f32, which shows any change in the order of summation, on a device with host memory.
struct HostGemv {
  static constexpr std::int64_t kRows = 3;
  static constexpr std::int64_t kN = 500;
  static constexpr std::int64_t kK = 256;

  explicit HostGemv(const Device& device)
      : kernel(device, {.weights = weights.type(), .dtype = DType::F32}, {.max_rows = kRows}) {}

  GemvArgs arguments(Floats& y) const {
    y.assign(kRows * kN, NAN);
    return {.rows = kRows, .x = x.data(), .weights = packed.data(), .y = y.data()};
  }

  // An element that the kernel misses is NaN, and so equals nothing.
  Floats run() const {
    Floats y;
    kernel.launch(arguments(y));
    return y;
  }

  Floats x = random_floats(kRows * kK);
  Weights weights = random_weights({kN, kK});
  GemvKernel kernel;
  Buffer packed = kernel.upload(weights);
};

}  // namespace kiln::test
