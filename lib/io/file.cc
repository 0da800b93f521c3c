#include "lib/io/file.h"

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/support/error.h"

namespace kiln::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(std::string_view verb, const fs::path& path, std::string_view cause) {
  fail(ErrorCode::Io, "cannot {} '{}': {}", verb, path.string(), cause);
}

// Throws what `errno` says unless a system call succeeded.
void check(bool succeeded, std::string_view verb, const fs::path& path) {
  if (!succeeded) cannot(verb, path, std::generic_category().message(errno));
}

class Descriptor {
 public:
  explicit Descriptor(int value) : value_(value) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  int get() const { return value_; }
  bool close() { return value_ < 0 || ::close(std::exchange(value_, -1)) == 0; }

 private:
  int value_;
};

// Random, since a process id is not unique among containers that share a folder.
fs::path temporary_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".kiln-{:08x}{:08x}.tmp", random(), random());
}

// The file that writing to `path` replaces. A rename onto `path` itself would destroy a symbolic
// link or a device node.
fs::path file_to_replace(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::exists(status)) return path;
  if (!fs::is_regular_file(status)) cannot("write", path, "it is not a regular file");
  if (!fs::is_symlink(path, error)) return path;
  fs::path linked = fs::canonical(path, error);
  if (error) cannot("write", path, error.message());
  return linked;
}

bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
  return true;
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  check(file.get() >= 0 && ::fstat(file.get(), &status) == 0, "read", path);
  if (S_ISDIR(status.st_mode)) cannot("read", path, "it is a directory");
  if (!S_ISREG(status.st_mode)) cannot("read", path, "it is not a regular file");

  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ == 0) return;  // mmap refuses an empty range.
  void* const address = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
  check(address != MAP_FAILED, "map", path);
  data_.reset(static_cast<std::byte*>(address),
              [size = size_](std::byte* data) { ::munmap(data, size); });
}

void write_atomically(const fs::path& path, std::span<const std::span<const std::byte>> parts) {
  const fs::path destination = file_to_replace(path);
  const fs::path temporary = temporary_beside(destination);
  Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  check(file.get() >= 0, "write", path);
  try {
    for (const std::span<const std::byte> part : parts) check(write_all(file, part), "write", path);
    check(file.close(), "write", path);  // A network file system may report a full disk only here.
    check(::rename(temporary.c_str(), destination.c_str()) == 0, "write", path);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

}  // namespace kiln::io
