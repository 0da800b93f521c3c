#pragma once

#include "lib/codegen/dialect.h"

namespace kiln::cuda {

const codegen::Dialect& dialect();

}  // namespace kiln::cuda
