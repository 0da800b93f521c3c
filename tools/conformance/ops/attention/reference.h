#pragma once

#include <cstdint>
#include <optional>

#include "tools/conformance/reference.h"

namespace kiln::conformance {

struct Place {
  std::int64_t sequence;
  std::int64_t position;
};

/// Nothing for a row that is out of range.
std::optional<Place> place_of(const Attention& op, const Inputs& inputs, std::int64_t row);

/// Where a head starts in the flat cache; nothing if its page is out of range.
std::optional<std::int64_t> cache_index(const Attention& op, const Inputs& inputs, Place place,
                                        std::int64_t kv_head);

Expectations attention_reference(const Attention& op, const Inputs& inputs, Path path);

}  // namespace kiln::conformance
