#pragma once

#include "kiln/target.h"

#include "lib/ir/ir.h"

namespace kiln::ir {

/// Checks names, scopes and types, and that `target` has what the kernel uses. The error shows the
/// instruction at fault. Code generators and `sim` accept whatever passes.
void verify(const Kernel& kernel, const Target& target);

}  // namespace kiln::ir
