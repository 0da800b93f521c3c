#pragma once

// What the name of a tensor or a setting reveals. Its words are its runs of letters, in any case.

#include <initializer_list>
#include <string_view>

namespace kiln::checkpoint {

using WordList = std::initializer_list<std::string_view>;

bool has_word(std::string_view name, WordList words);
/// Whether one of its words starts with one of `stems`.
bool has_stem(std::string_view name, WordList stems);

/// What precedes the last dot, or nothing.
std::string_view parent_of(std::string_view name);
/// What follows the last dot.
std::string_view leaf_of(std::string_view name);

/// Whether its leaf is a number, as that of one expert of a stack is.
bool ends_in_index(std::string_view name);

/// Whether the tensor is named like the scales, zero points or codebook of quantised weights.
bool is_scale_like(std::string_view tensor);

/// Whether the setting is named like a rotation of a layer's input. Unlike other changes to a
/// layer, a fixed rotation leaves no tensor behind by which it could be noticed.
bool is_rotation(std::string_view setting);

}  // namespace kiln::checkpoint
