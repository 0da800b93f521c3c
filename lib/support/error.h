#pragma once

#include <utility>

#include <fmt/core.h>

#include "kiln/error.h"

namespace kiln {

template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(code, fmt::format(message, std::forward<Args>(args)...));
}

/// Checks a rule on the caller's input.
template <typename... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail(ErrorCode::InvalidArgument, message, std::forward<Args>(args)...);
}

/// Checks one of Kiln's own invariants.
template <typename... Args>
void ensure(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail(ErrorCode::Internal, message, std::forward<Args>(args)...);
}

}  // namespace kiln
