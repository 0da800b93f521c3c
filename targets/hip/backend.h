#pragma once

#include "runtime/backend.h"
#include "targets/hip/description.h"

namespace kiln::hip {

const runtime::Compiler& compiler();

/// Kernels for HIP targets can be compiled and simulated, but not launched on a device.
inline constexpr runtime::Backend kBackend = {"hip", describe, compiler};

}  // namespace kiln::hip
