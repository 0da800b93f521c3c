#pragma once

#include <span>

#include "kiln/formula.h"
#include "kiln/schedule.h"

#include "lib/ir/builder.h"

namespace kiln::ops {

/// 2 for a gated formula, else 1.
int input_count(const Formula& formula);

/// Its calls and divisions, each of which may become dozens of instructions.
int costly_operations(const Formula& formula);

struct Arithmetic {
  Family family = Family::CpuVector;
  /// The result of each activation function is rounded to it.
  ir::Scalar precision = ir::Scalar::F32;
};

/// Evaluates `formula` on f32 scalars or vectors. `inputs` are the gate and up, or x alone, and
/// `parameters` are scalars in the order of `formula.parameters()`.
ir::Value evaluate(const Formula& formula, std::span<const ir::Value> inputs,
                   std::span<const ir::Value> parameters, const Arithmetic& arithmetic = {});

}  // namespace kiln::ops
