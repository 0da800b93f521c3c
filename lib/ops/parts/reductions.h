#pragma once

#include <functional>
#include <string>

#include "lib/ir/builder.h"

namespace kiln::ops {

/// Combines an f32 of each of a block's `threads`, in a fixed order, and gives all of them the
/// result. `warp` divides `threads`, and is 1 to do without shuffles.
ir::Value reduce_block(const std::string& name, ir::Value value, int threads, int warp,
                       const std::function<ir::Value(ir::Value, ir::Value)>& combine);

}  // namespace kiln::ops
