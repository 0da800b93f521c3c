#include "lib/target/spec.h"

#include <charconv>
#include <memory>

#include "lib/support/error.h"

namespace kiln {

std::optional<std::string_view> spec_argument(std::string_view spec, std::string_view backend) {
  if (spec.substr(0, spec.find(':')) != backend) return std::nullopt;
  if (spec == backend) return "";
  const std::string_view argument = spec.substr(backend.size() + 1);
  require(!argument.empty(), "target '{}' has nothing after its ':'; complete or remove it", spec);
  return argument;
}

std::optional<int> parse_decimal(std::string_view text) {
  int value = 0;
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  if (error != std::errc{} || stop != end || text.starts_with('-')) return std::nullopt;
  return value;
}

}  // namespace kiln
