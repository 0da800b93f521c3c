#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace kiln::io {

/// A regular file, mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_.get()), size_}; }

 private:
  std::shared_ptr<const std::byte> data_;
  std::size_t size_ = 0;
};

/// Writes `parts`, one after the other, to a temporary file beside `path` and renames it, so that
/// `path` is replaced whole or not at all.
void write_atomically(const std::filesystem::path& path,
                      std::span<const std::span<const std::byte>> parts);

}  // namespace kiln::io
