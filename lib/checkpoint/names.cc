#include "lib/checkpoint/names.h"

#include <algorithm>

#include "lib/support/text.h"

namespace kiln::checkpoint {
namespace {

bool is_letter(char c) { return is_lower(c) || is_upper(c); }

template <typename Matches>
bool any_word(std::string_view name, WordList patterns, const Matches& matches) {
  for (const auto* at = name.begin(); at != name.end();) {
    const auto* const begin = std::find_if(at, name.end(), is_letter);
    at = std::find_if_not(begin, name.end(), is_letter);
    const std::string word = lower_case({begin, at});
    if (std::ranges::any_of(patterns, [&](auto each) { return matches(word, each); })) return true;
  }
  return false;
}

}  // namespace

bool has_word(std::string_view name, WordList words) {
  return any_word(name, words, std::equal_to());
}

bool has_stem(std::string_view name, WordList stems) {
  return any_word(name, stems, [](std::string_view word, std::string_view stem) {
    return word.starts_with(stem);
  });
}

std::string_view parent_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool ends_in_index(std::string_view name) {
  const std::string_view leaf = leaf_of(name);
  return !leaf.empty() && std::ranges::all_of(leaf, is_digit);
}

bool is_scale_like(std::string_view tensor) {
  const std::string_view leaf = leaf_of(tensor);
  return has_stem(leaf, {"scal", "qscal", "wscal", "zero", "qzero", "absmax", "codebook"}) ||
         has_word(leaf, {"amax", "biases", "lut", "scb", "suh", "svh"});
}

bool is_rotation(std::string_view setting) {
  return has_stem(setting, {"rotat", "hadamard", "quarot", "spinquant"}) ||
         has_word(setting, {"had", "transform", "transforms"});
}

}  // namespace kiln::checkpoint
