#pragma once

#include <cstdint>
#include <optional>

#include "kiln/weights.h"

#include "tools/conformance/conformance.h"
#include "tools/conformance/matrix.h"

namespace kiln::conformance {

/// What a case's kernel reads. Every value is exact in its dtype, and a tensor that the operation
/// does not take is empty.
struct Inputs {
  Matrix x{};
  Matrix x_residual{};
  Matrix residual{};
  // These have one row.
  Matrix x_scale{};
  Matrix dequant_scales{};
  Matrix bias{};
  Matrix shift{};
  Matrix smooth{};

  std::optional<Weights> weights{};
  Scalars scalars{};

  /// The inputs of a batch of only the last `count` rows.
  Inputs last_rows(std::int64_t count) const;
};

Inputs make_inputs(const Case& test, std::uint64_t seed);

}  // namespace kiln::conformance
