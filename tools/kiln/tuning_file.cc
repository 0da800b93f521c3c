#include "tools/kiln/tuning_file.h"

#include <array>
#include <cerrno>
#include <memory>

#include <dirent.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/io/diagnostics.h"
#include "lib/io/file.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

// The folder is locked, since the file is replaced. Not every file system has such locks, and the
// update is still worth making without one.
std::shared_ptr<DIR> lock_folder_of(const fs::path& path) {
  DIR* const folder = opendir((fs::weakly_canonical(path).parent_path() / ".").c_str());
  if (folder == nullptr) return nullptr;
  flock(dirfd(folder), LOCK_EX);
  return {folder, closedir};
}

tuning::Entries read_entries(const fs::path& path) {
  if (!fs::exists(path)) return {};
  // A rename would replace even a file that its owner has protected.
  if (access(path.c_str(), W_OK) != 0) io::fail_to("write", path, errno);
  const io::MappedFile file(path);
  if (file.text().empty()) return {};
  return io::naming_file(path, [&] { return tuning::from_json(file.text()); });
}

}  // namespace

void update_tuning_file(const fs::path& path, const std::function<void(tuning::Entries&)>& change) {
  const std::shared_ptr<DIR> lock = lock_folder_of(path);
  tuning::Entries entries = read_entries(path);
  change(entries);
  const std::string text = tuning::to_json(entries);
  io::write_atomically(path, std::array{std::as_bytes(std::span(text))});
}

}  // namespace kiln::cli
