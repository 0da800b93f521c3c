#pragma once

// A caller's pointers, checked and turned into a kernel's arguments.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/backend.h"

namespace kiln::runtime {

Argument scalar_argument(std::int64_t value);
Argument pointer_argument(const void* data, std::int64_t offset, std::int64_t bytes);

/// Throws if `data` is null or not a multiple of `alignment`.
void check_pointer(std::string_view name, const void* data, std::size_t alignment);

/// A vector that must be given exactly if the operation has it.
Argument optional_vector(std::string_view name, const void* data, bool expected,
                         std::int64_t length, std::size_t element_size);

/// The strided rows of a matrix.
class Rows {
 public:
  Rows(std::string_view name, const void* data, std::int64_t rows, std::int64_t cols,
       std::int64_t stride, std::size_t element_size);

  /// Rows `[first, first + count)`.
  Argument slice(std::int64_t first, std::int64_t count) const;
  Argument stride() const { return scalar_argument(stride_); }

 private:
  const void* data_;
  std::int64_t cols_;
  std::int64_t stride_;
  std::int64_t element_size_;
};

}  // namespace kiln::runtime
