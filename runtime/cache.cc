// Puts the cache in memory before the one on disk, and both before the compiler.

#include "runtime/cache.h"

#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "kiln/cache.h"

#include "runtime/cache_entry.h"
#include "runtime/disk_cache.h"
#include "runtime/log.h"
#include "runtime/memory_cache.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMemoryCapacity = std::size_t{128} << 20;

struct State {
  runtime::MemoryCache memory{kMemoryCapacity};
  std::atomic<std::uint64_t> memory_hits = 0;
  std::atomic<std::uint64_t> disk_hits = 0;
  std::atomic<std::uint64_t> compilations = 0;
  std::mutex warned_mutex;
  std::set<fs::path> warned_roots;
};

// Never destroyed, since a host's thread or static destructor may use Kiln during exit.
State& state() {
  static auto* const shared = new State;
  return *shared;
}

// Empty if unset. A set-user-ID host must not load code from a folder that its caller picks.
fs::path path_from_environment(const char* name) {
  const char* const value = secure_getenv(name);
  return value != nullptr ? value : "";
}

bool is_first_failure(const fs::path& root) {
  const std::scoped_lock lock(state().warned_mutex);
  return state().warned_roots.insert(root).second;
}

// Runs `use` on the disk cache, if there is one. A failure costs no more than a warning.
void try_disk(const std::function<void(const runtime::DiskCache&)>& use) {
  const std::optional<fs::path> root = cache::directory();
  if (!root) return;
  try {
    use(runtime::DiskCache(*root));
  } catch (const std::exception& error) {
    runtime::log(is_first_failure(*root) ? LogLevel::Warning : LogLevel::Debug,
                 fmt::format("kernels are cached in memory only: {}; set KILN_CACHE_DIR to a "
                             "writable folder of your own",
                             error.what()));
  }
}

}  // namespace

runtime::CachedCode runtime::fetch_or_compile(const CacheRequest& request,
                                              const std::function<Code()>& compile) {
  const std::string name = request.device_name + '/' + cache_key(request);
  const auto report = [&](std::string_view outcome) {
    log(LogLevel::Debug, fmt::format("cache {}: {}: {}", outcome, name, request.description));
  };

  Origin origin = Origin::MemoryCache;
  auto code = state().memory.fetch(name, [&] {
    std::optional<Code> stored;
    try_disk([&](const DiskCache& disk) { stored = disk.load(request); });
    if (stored) {
      origin = Origin::DiskCache;
      ++state().disk_hits;
      report("disk hit");
      return std::move(*stored);
    }
    report("miss");
    Code compiled = compile();
    origin = Origin::Compiled;
    ++state().compilations;
    try_disk([&](const DiskCache& disk) { disk.store(request, compiled); });
    return compiled;
  });
  if (origin == Origin::MemoryCache) {
    ++state().memory_hits;
    report("memory hit");
  }
  return {std::move(code), origin};
}

std::optional<fs::path> cache::directory() {
  if (fs::path chosen = path_from_environment("KILN_CACHE_DIR"); !chosen.empty()) return chosen;
  // The XDG specification has a relative path ignored.
  if (const fs::path xdg = path_from_environment("XDG_CACHE_HOME"); xdg.is_absolute()) {
    return xdg / "kiln";
  }
  if (const fs::path home = path_from_environment("HOME"); !home.empty()) {
    return home / ".cache" / "kiln";
  }
  return std::nullopt;
}

std::vector<cache::Entry> cache::list() {
  const std::optional<fs::path> root = directory();
  return root ? runtime::DiskCache(*root).list() : std::vector<Entry>{};
}

std::uint64_t cache::clear() {
  state().memory.clear();
  const std::optional<fs::path> root = directory();
  return root ? runtime::DiskCache(*root).clear() : 0;
}

cache::Statistics cache::statistics() {
  return {
      .memory_hits = state().memory_hits,
      .disk_hits = state().disk_hits,
      .compilations = state().compilations,
  };
}

}  // namespace kiln
