#pragma once

// What the backends share in reading specs of the form `<backend>[:<argument>]`.

#include <optional>
#include <string_view>

namespace kiln {

/// What follows `<backend>:`. It is empty for the bare name, and absent for another backend's spec.
std::optional<std::string_view> spec_argument(std::string_view spec, std::string_view backend);

/// The value of `text`, if it is nothing but decimal digits and fits.
std::optional<int> parse_decimal(std::string_view text);

}  // namespace kiln
