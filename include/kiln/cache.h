#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kiln/bundle.h"
#include "kiln/export.h"

namespace kiln::cache {

/// The folder of the disk cache: `$KILN_CACHE_DIR`, else `$XDG_CACHE_HOME/kiln`, else
/// `~/.cache/kiln`. With none of them, kernels are cached in memory alone.
KILN_API std::optional<std::filesystem::path> directory();

struct Entry {
  std::string device_name;
  std::string key;
  std::string description;  ///< The kernel's operation and schedule; empty if it is damaged.
  std::uint64_t bytes = 0;
};

/// The entries on disk, ordered by device name and key.
KILN_API std::vector<Entry> list();

/// Empties the cache in memory, and deletes Kiln's entries on disk and no other file. Returns how
/// many it deleted. Kernels that are in use keep working. Imported bundles that this process has
/// read stay in use, since it may have packed weights for them.
KILN_API std::uint64_t clear();

/// Copies `bundle` to the disk cache, where every process that uses that cache finds it.
KILN_API void import_bundle(const Bundle& bundle);

/// Counts for this process.
struct Statistics {
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t compilations = 0;
};

KILN_API Statistics statistics();

}  // namespace kiln::cache
