#pragma once

// The JSON at the start of a safetensors file.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/tensor.h"

namespace kiln::io {

using Metadata = std::map<std::string, std::string, std::less<>>;

struct SafetensorsHeader {
  struct Entry {
    std::string dtype;  ///< As the file spells it, since it may be one that Kiln lacks.
    Shape shape;
    std::int64_t begin = 0;  ///< Counted from the end of the header.
    std::int64_t end = 0;
  };

  /// Checks the structure, but not that the numbers agree with each other.
  static SafetensorsHeader parse(std::string_view json);
  std::string to_json() const;

  std::map<std::string, Entry, std::less<>> tensors;
  Metadata metadata;
};

}  // namespace kiln::io
