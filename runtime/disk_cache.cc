#include "runtime/disk_cache.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <span>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

#include "lib/io/file.h"
#include "lib/support/error.h"
#include "lib/target/target.h"
#include "runtime/cache_entry.h"

namespace kiln::runtime {
namespace {

namespace fs = std::filesystem;

// Far above any kernel. It keeps a stray file from being read into memory.
constexpr std::uintmax_t kMaxEntryBytes = std::uintmax_t{256} << 20;

[[noreturn]] void fail_to(std::string_view action, const fs::path& path, int error_number) {
  fail(ErrorCode::Io, "cannot {} '{}': {}", action, path.string(),
       std::generic_category().message(error_number));
}

// Whether `folder` exists. Its entries are run as code, so it throws if a stranger could have
// written them.
bool trusted_folder_exists(const fs::path& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) {
    if (errno == ENOENT) return false;
    fail_to("open", folder, errno);
  }
  if (!S_ISDIR(status.st_mode)) fail_to("open", folder, ENOTDIR);
  if (status.st_uid != geteuid() && status.st_uid != 0) {
    fail(ErrorCode::Io, "'{}' is not trusted, since it belongs to user {}", folder.string(),
         status.st_uid);
  }
  const mode_t strangers = status.st_gid == getegid() ? S_IWOTH : S_IWOTH | S_IWGRP;
  if ((status.st_mode & strangers) != 0) {
    fail(ErrorCode::Io, "'{}' is not trusted, since other users can write to it", folder.string());
  }
  return true;
}

// `fs::create_directories` would leave each open to others until its mode was changed.
void create_private_folders(const fs::path& folder) {
  fs::path prefix;
  for (const fs::path& name : folder) {
    prefix /= name;
    if (access(prefix.c_str(), F_OK) == 0) continue;
    if (mkdir(prefix.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_to("create", prefix, errno);
  }
}

// Reads rather than maps: a mapped file that is cut, or replaced over NFS, raises SIGBUS.
std::optional<CacheEntry> read_entry(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  if (error || size > kMaxEntryBytes) return std::nullopt;
  std::vector<std::byte> bytes(size);
  std::ifstream stream(file, std::ios::binary);
  stream.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return stream ? decode_entry(file.filename().string(), bytes) : std::nullopt;
}

// What `folder` holds of one type, without following links. Another process may be deleting it.
std::vector<fs::path> children(const fs::path& folder, fs::file_type type, std::error_code& error) {
  std::vector<fs::path> found;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    std::error_code gone;
    if (it->symlink_status(gone).type() == type) found.push_back(it->path());
  }
  if (error == std::errc::no_such_file_or_directory) error.clear();
  return found;
}

}  // namespace

std::optional<Code> DiskCache::load(const CacheRequest& request) const {
  const fs::path folder = folder_of(request);
  if (!trusted_folder_exists(root_) || !trusted_folder_exists(folder)) return std::nullopt;
  std::optional<CacheEntry> entry = read_entry(folder / cache_key(request));
  if (!entry || entry->description != request.description) return std::nullopt;
  return std::move(entry->code);
}

void DiskCache::store(const CacheRequest& request, const Code& code) const {
  const fs::path folder = folder_of(request);
  for (const fs::path& needed : {root_, folder}) {
    if (!trusted_folder_exists(needed)) create_private_folders(needed);
  }
  const std::string key = cache_key(request);
  const fs::path file = folder / key;
  // A write through a link would leave the cache.
  if (fs::is_symlink(file)) fs::remove(file);
  const std::vector<std::byte> bytes = encode_entry(key, request.description, code);
  io::write_atomically(file, std::array{std::span(bytes)});
}

std::vector<cache::Entry> DiskCache::list() const {
  std::vector<cache::Entry> entries;
  for (const fs::path& file : entry_files()) {
    std::error_code gone;
    const std::uintmax_t bytes = fs::file_size(file, gone);
    if (gone) continue;
    entries.push_back({
        .device_name = file.parent_path().filename(),
        .key = file.filename(),
        .description = read_entry(file).value_or(CacheEntry{}).description,
        .bytes = bytes,
    });
  }
  return entries;
}

std::uint64_t DiskCache::clear() const {
  std::uint64_t deleted = 0;
  for (const fs::path& file : entry_files()) {
    std::error_code error;
    if (fs::remove(file, error)) ++deleted;
    if (error) fail_to("delete", file, error.value());
    rmdir(file.parent_path().c_str());  // Fails, as it should, while the folder holds anything.
  }
  return deleted;
}

fs::path DiskCache::folder_of(const CacheRequest& request) const {
  return root_ / sanitize_device_name(request.device_name);
}

std::vector<fs::path> DiskCache::entry_files() const {
  std::error_code error;
  const std::vector<fs::path> folders = children(root_, fs::file_type::directory, error);
  if (error) fail_to("list", root_, error.value());

  std::vector<fs::path> files;
  for (const fs::path& folder : folders) {
    std::error_code not_ours;  // Such as lost+found.
    for (fs::path& file : children(folder, fs::file_type::regular, not_ours)) {
      if (is_cache_key(file.filename().string())) files.push_back(std::move(file));
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace kiln::runtime
