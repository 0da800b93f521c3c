#pragma once

#include "lib/codegen/dialect.h"

namespace kiln::hip {

const codegen::Dialect& dialect();

}  // namespace kiln::hip
