#pragma once

#include <string>

#include "tools/conformance/conformance.h"

namespace kiln::conformance {

/// Spells out a case's operation and how it is launched.
std::string name_of(const Case& test);

}  // namespace kiln::conformance
