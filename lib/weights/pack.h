#pragma once

#include <cstddef>
#include <span>

#include "kiln/weights.h"

#include "lib/weights/layout.h"

namespace kiln {

/// `packed` has at least the size that `layout.bounds()` gives.
void pack(const Weights& weights, const WeightLayout& layout, std::span<std::byte> packed);

}  // namespace kiln
