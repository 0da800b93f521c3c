#pragma once

#include <cstdint>

#include "kiln/dtype.h"

namespace kiln {

struct ArgmaxArgs;

/// The column of each row's largest value: a decoder's next token. Ties go to the lowest column,
/// and NaN counts as the largest. It needs a workspace.
struct Argmax {
  using Args = ArgmaxArgs;

  std::int64_t cols = 0;
  DType dtype = DType::F32;  ///< Of x: f32, f16 or bf16.
  bool maximum = false;      ///< Whether the value is written too.
};

struct ArgmaxArgs {
  std::int64_t rows = 1;
  const void* x = nullptr;      ///< `[rows, cols]`
  std::int32_t* ids = nullptr;  ///< `[rows, 1]`
  float* maximum = nullptr;     ///< `[rows, 1]`
  std::int64_t x_stride = 0;
  std::int64_t ids_stride = 0;
  std::int64_t maximum_stride = 0;
};

template <typename Op>
class KernelFor;
using ArgmaxKernel = KernelFor<Argmax>;

}  // namespace kiln
