#pragma once

#include <span>

#include "kiln/formula.h"

#include "lib/ir/builder.h"

namespace kiln::ops {

/// 2 for a gated formula, else 1.
int input_count(const Formula& formula);

/// Evaluates `formula` on f32 scalars or vectors: the gate and then the value it gates, or x alone.
ir::Value evaluate(const Formula& formula, std::span<const ir::Value> inputs);

}  // namespace kiln::ops
