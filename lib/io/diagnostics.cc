#include "lib/io/diagnostics.h"

#include <algorithm>
#include <array>

namespace kiln::io {
namespace {

struct ForeignFormat {
  std::string_view magic;
  std::string_view explanation;
};

constexpr std::string_view kPickle =
    "a Python pickle, which Kiln never loads; save its tensors as .safetensors or .npy";

constexpr std::array<ForeignFormat, 7> kForeignFormats = {{
    {"version https://git-lfs", "a Git LFS pointer, not the data; fetch them with 'git lfs pull'"},
    {"PK\x03\x04",
     "a zip archive, such as a PyTorch pickle or an .npz; save its tensors as .safetensors or "
     ".npy"},
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"GGUF", "a GGUF file; Kiln reads .safetensors and .npy"},
}};

}  // namespace

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return fmt::format("'{}{}'", shown, text.size() > kLongest ? "..." : "");
}

std::string quote_some(std::span<const std::string> names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 5);
  std::string list;
  for (const std::string& name : names.first(shown)) {
    list += (list.empty() ? "" : ", ") + quote(name);
  }
  return shown == names.size() ? list : fmt::format("{} and {} more", list, names.size() - shown);
}

void refuse_foreign_format(std::string_view contents) {
  for (const auto& [magic, explanation] : kForeignFormats) {
    if (contents.starts_with(magic)) fail(ErrorCode::Unsupported, "it is {}", explanation);
  }
}

}  // namespace kiln::io
