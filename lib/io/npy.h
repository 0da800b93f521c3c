#pragma once

// NumPy's .npy format.

#include <filesystem>
#include <string_view>

#include "lib/io/tensor.h"

namespace kiln::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads versions 1 to 3, in either byte order and either axis order. float64 is narrowed to f32.
Tensor read_npy(const std::filesystem::path& path);

/// The format has neither bf16 nor f8e4m3, so those are widened to f32.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace kiln::io
