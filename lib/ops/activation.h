#pragma once

#include "kiln/ops.h"

#include "lib/ir/ir.h"
#include "lib/schedule/activation.h"

namespace kiln::ops {

inline constexpr const char* kActivationEntry = "kiln_activation";

/// Its parameters are `x, bias, y, x_stride, y_stride, rows`.
ir::Kernel activation_kernel(const Activation& op, const ActivationSchedule& schedule);

}  // namespace kiln::ops
