#pragma once

#include <string>

#include "kiln/ops.h"

namespace kiln {

/// Throws if the operation breaks a rule.
void validate(const Activation& op);
void validate(const Gemv& op);
void validate(const Dequantize& op);

/// Text that differs whenever the operations do, and so can key a cache.
std::string to_string(const Activation& op);
std::string to_string(const Gemv& op);
std::string to_string(const Dequantize& op);
std::string to_string(const WeightType& type);

}  // namespace kiln
