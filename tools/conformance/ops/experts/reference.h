#pragma once

#include "tools/conformance/reference.h"

namespace kiln::conformance {

/// Each projection has the slack of its `Gemv`. That of h, after its rounding, adds `sum|slack *
/// w|` to down's. Where h is rounded to int8 too, half a step of each element adds to that slack.
Expectations experts_reference(const Experts& op, const Inputs& inputs, Path path);
Expectations expert_gemv_reference(const ExpertGemv& op, const Inputs& inputs, Path path);

}  // namespace kiln::conformance
