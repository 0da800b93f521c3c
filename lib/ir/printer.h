#pragma once

#include <string>

#include "lib/ir/ir.h"

namespace kiln::ir {

std::string to_string(const Kernel& kernel);

/// One instruction, without its regions. It need not be valid.
std::string to_string(const Kernel& kernel, const Instruction& instruction);

}  // namespace kiln::ir
