#pragma once

#include "kiln/ops.h"
#include "kiln/paddle.h"

namespace kiln::paddle {

/// The arguments of a launch. Throws unless `inputs` are just those that `mapping` describes.
ActivationArgs to_arguments(const Mapping& mapping, const Inputs& inputs, void* out);

}  // namespace kiln::paddle
