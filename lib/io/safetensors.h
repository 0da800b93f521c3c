#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/file.h"
#include "lib/io/safetensors_header.h"
#include "lib/io/tensor.h"

namespace kiln::io {

/// A mapped safetensors file whose header has been checked against its size.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  const Metadata& metadata() const { return header_.metadata; }
  /// In alphabetical order, including those of dtypes that Kiln lacks.
  std::vector<std::string> names() const;
  bool contains(std::string_view name) const { return header_.tensors.contains(name); }

  /// A view that keeps the file mapped, or for F64 a copy narrowed to f32. An error names the
  /// tensor, and leaves naming the file to the caller.
  Tensor tensor(std::string_view name) const;

 private:
  std::shared_ptr<const MappedFile> file_;
  SafetensorsHeader header_;
  std::span<const std::byte> data_;
};

/// Aligns every tensor to its element. The same arguments always give the same bytes.
void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, Tensor>& tensors, const Metadata& metadata = {});

}  // namespace kiln::io
