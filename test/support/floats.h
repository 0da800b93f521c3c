#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "lib/support/floats.h"

namespace kiln {

using Floats = std::vector<float>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline std::vector<std::byte> f16_bytes(const Floats& values) {
  std::vector<std::byte> bytes(2 * values.size());
  store_floats(values, DType::F16, bytes.data());
  return bytes;
}

}  // namespace kiln
