#pragma once

// Every launch passes through here, so that a `Graph` can record it.

#include <memory>
#include <string_view>

#include "kiln/device.h"

#include "runtime/device/backend.h"

namespace kiln::runtime {

void launch_or_record(const Device& device, const std::shared_ptr<const Module>& module,
                      const Launch& launch);

/// For work that would be done at once, and so be missing from the graph.
void refuse_while_recording(std::string_view work);

}  // namespace kiln::runtime
