#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace kiln::io {

static_assert(std::endian::native == std::endian::little, "tensors are used as files store them");

/// The unsigned integer in `bytes`, of which there are 1 to 8.
inline std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

/// The low `size` bytes of `value`.
inline std::string to_little_endian(std::uint64_t value, std::size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

}  // namespace kiln::io
