#include "runtime/arguments.h"

#include <limits>

#include "lib/support/error.h"

namespace kiln::runtime {

Argument scalar_argument(std::int64_t value) { return {static_cast<std::uint64_t>(value)}; }

Argument pointer_argument(const void* data, std::int64_t offset, std::int64_t bytes) {
  return {reinterpret_cast<std::uintptr_t>(data) + offset, static_cast<std::uint64_t>(bytes)};
}

void check_pointer(std::string_view name, const void* data, std::size_t alignment) {
  require(data != nullptr, "{} is null", name);
  require(reinterpret_cast<std::uintptr_t>(data) % alignment == 0,
          "{} is at {}, but must be aligned to {} bytes", name, data, alignment);
}

Argument optional_vector(std::string_view name, const void* data, bool expected,
                         std::int64_t length, std::size_t element_size) {
  if (!expected) {
    require(data == nullptr, "{0} is given, but the kernel was compiled without {0}", name);
    return {};
  }
  check_pointer(name, data, element_size);
  return pointer_argument(data, 0, length * static_cast<std::int64_t>(element_size));
}

Rows::Rows(std::string_view name, const void* data, std::int64_t rows, std::int64_t cols,
           std::int64_t stride, std::size_t element_size)
    : data_(data),
      cols_(cols),
      stride_(stride == 0 ? cols : stride),
      element_size_(static_cast<std::int64_t>(element_size)) {
  check_pointer(name, data, element_size);
  require(stride_ >= cols, "{}_stride is {}, but must be at least the row's {} elements, or 0",
          name, stride, cols);
  constexpr std::int64_t kMaxElements = std::numeric_limits<std::int64_t>::max() >> 12;
  require(stride_ <= kMaxElements / rows, "{} rows with {}_stride {} exceed any address space",
          rows, name, stride_);
}

Argument Rows::slice(std::int64_t first, std::int64_t count) const {
  return pointer_argument(data_, first * stride_ * element_size_,
                          ((count - 1) * stride_ + cols_) * element_size_);
}

}  // namespace kiln::runtime
