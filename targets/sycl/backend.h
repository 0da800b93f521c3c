#pragma once

#include "runtime/backend.h"
#include "targets/sycl/description.h"

namespace kiln::sycl {

/// SYCL targets can be described and simulated, but not compiled for.
inline constexpr runtime::Backend kBackend = {.name = "sycl", .describe = describe};

}  // namespace kiln::sycl
