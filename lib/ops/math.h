#pragma once

// Elementary functions of f32 scalars and vectors. They are written in the IR, so they need no
// maths library and give the same bits on every device that has FMA.

#include "lib/ir/builder.h"

namespace kiln::ops {

ir::Value abs(ir::Value x);
ir::Value exp(ir::Value x);
ir::Value log(ir::Value x);
ir::Value erf(ir::Value x);
ir::Value tanh(ir::Value x);

/// `1 / (1 + exp(-x))`.
ir::Value sigmoid(ir::Value x);

/// The standard normal distribution function, `(1 + erf(x / sqrt(2))) / 2`.
ir::Value normal_cdf(ir::Value x);

}  // namespace kiln::ops
