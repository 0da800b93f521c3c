#pragma once

#include <cstdint>

#include "kiln/weights.h"

namespace kiln {

/// The most channels or columns along one axis. Kernels index within a row in 32 bits.
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;

/// Throws if the shape or the format breaks a rule.
void validate(const WeightType& type);

}  // namespace kiln
