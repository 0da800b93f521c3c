#pragma once

#include "kiln/ops.h"

#include "lib/ir/ir.h"
#include "lib/schedule/activation.h"

namespace kiln::ops {

inline constexpr const char* kActivationEntry = "kiln_activation";

/// Its parameters, whether it uses them or not, are
///
///     x, dequant_scales, bias, shift, smooth, y, x_stride, y_stride, rows,
///
/// then those of `Quantizer`, then the formula's.
ir::Kernel activation_kernel(const Activation& op, const ActivationSchedule& schedule);

}  // namespace kiln::ops
