#pragma once

#include "targets/sim/registers.h"

namespace kiln::sim {

/// `Op::MatrixMultiply` in the warp that starts at thread `first`.
void multiply_matrices(const Register& a, const Register& b, const Register& c, Register& result,
                       int first);

}  // namespace kiln::sim
