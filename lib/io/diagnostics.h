#pragma once

// What the readers of files share to explain a refusal.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lib/support/error.h"

namespace kiln::io {

/// Returns `read()`, and puts `path` in front of the message of any `Error` that it throws.
template <typename Read>
auto naming_file(const std::filesystem::path& path, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(error.code(), "'{}': {}", path.string(), error.what());
  }
}

/// Text from a file, in quotes, cut to a readable length and without control characters.
std::string quote(std::string_view text);

/// The first few of `names`, quoted, and the number of the rest.
std::string quote_some(std::span<const std::string> names);

/// Throws if `contents` are of a kind that people mistake for a tensor file, and says which.
void refuse_foreign_format(std::string_view contents);

}  // namespace kiln::io
