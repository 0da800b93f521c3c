#pragma once

#include <cstdlib>
#include <filesystem>

namespace kiln::test {

/// The root of the source tree. The variable serves a test program built on another machine.
inline std::filesystem::path source_dir() {
  const char* const moved = std::getenv("KILN_SOURCE_DIR");
  return moved != nullptr && *moved != '\0' ? moved : KILN_SOURCE_DIR;
}

}  // namespace kiln::test
