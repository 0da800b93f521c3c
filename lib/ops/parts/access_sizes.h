#pragma once

#include "kiln/dtype.h"

namespace kiln::ops {

/// The most that a GPU thread loads or stores at once.
inline constexpr int kVectorBytes = 16;
/// The words of 32 bits in a line of a CPU's cache.
inline constexpr int kLineWords = 16;

/// The elements in `kVectorBytes`.
inline int vector_lanes(DType dtype) { return kVectorBytes / static_cast<int>(size_of(dtype)); }

}  // namespace kiln::ops
