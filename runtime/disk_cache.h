#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "kiln/cache.h"

#include "runtime/cache.h"

namespace kiln::runtime {

/// The entries at `<root>/<device name>/<key>`. Each is published by a rename, so any number of
/// threads and processes may share a root without locks. A folder that cannot be used, or that
/// strangers can write to, is an `Io` error.
class DiskCache {
 public:
  explicit DiskCache(std::filesystem::path root) : root_(std::move(root)) {}

  /// Nothing if the entry is absent or damaged.
  std::optional<Code> load(const CacheRequest& request) const;
  /// Replaces the entry, and creates the folders that it needs.
  void store(const CacheRequest& request, const Code& code) const;

  /// Ordered by device name and key.
  std::vector<cache::Entry> list() const;
  /// Deletes the entries, and the device folders that this empties. Returns how many entries.
  std::uint64_t clear() const;

 private:
  std::filesystem::path folder_of(const CacheRequest& request) const;
  std::vector<std::filesystem::path> entry_files() const;

  std::filesystem::path root_;
};

}  // namespace kiln::runtime
