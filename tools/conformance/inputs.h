#pragma once

#include <cstdint>
#include <optional>

#include "kiln/weights.h"

#include "tools/conformance/conformance.h"
#include "tools/conformance/matrix.h"

namespace kiln::conformance {

/// What a case's kernel reads. Every value is exact in the operation's dtype.
struct Inputs {
  Matrix x{};
  Matrix bias{};  ///< One row, or none.
  std::optional<Weights> weights{};
};

Inputs make_inputs(const Case& test, std::uint64_t seed);

}  // namespace kiln::conformance
