#pragma once

#include <cstdint>
#include <vector>

#include "kiln/weights.h"

namespace kiln::conformance {

/// The weights of output channel `n`, decoded from the documented layout.
std::vector<double> decode_channel(const Weights& weights, std::int64_t n);

}  // namespace kiln::conformance
