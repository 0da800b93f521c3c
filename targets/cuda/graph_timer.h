#pragma once

#include <functional>

#include "kiln/device.h"

#include "targets/cuda/api.h"

namespace kiln::cuda {

/// Captures what `enqueue` launches as a graph. The result replays it between two events, and
/// returns the microseconds between them.
std::function<double()> record_graph(Context context,
                                     const std::function<void(StreamHandle)>& enqueue);

}  // namespace kiln::cuda
