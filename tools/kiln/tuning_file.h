#pragma once

#include <filesystem>
#include <functional>

#include "lib/tuning/entry.h"

namespace kiln::cli {

/// Changes the tuning table at `path`, or a new one if the file is absent or empty. The file is
/// read anew under a lock, so that processes which tune into it keep each other's entries. It is
/// written whole or not at all.
void update_tuning_file(const std::filesystem::path& path,
                        const std::function<void(tuning::Entries&)>& change);

}  // namespace kiln::cli
