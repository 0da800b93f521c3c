#pragma once

#include <utility>

#include <fmt/format.h>

#include "kiln/error.h"

namespace kiln::decoder {

template <typename... Args>
Error invalid(fmt::format_string<Args...> format, Args&&... args) {
  return {ErrorCode::InvalidArgument, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
Error unsupported(fmt::format_string<Args...> format, Args&&... args) {
  return {ErrorCode::Unsupported, fmt::format(format, std::forward<Args>(args)...)};
}

}  // namespace kiln::decoder
