#pragma once

// The tensors that a case's kernel reads and writes, other than its weights.

#include <map>
#include <string_view>

#include "tools/conformance/conformance.h"
#include "tools/conformance/image.h"
#include "tools/conformance/inputs.h"

namespace kiln::conformance {

/// The name of its launch argument.
std::string_view to_string(Role role);
bool is_output(Role role);

struct Layouts {
  Layout common = Layout::Dense;
  std::map<Role, Layout> exceptions{};

  Layout of(Role role) const { return exceptions.contains(role) ? exceptions.at(role) : common; }
};

using Images = std::map<Role, Image>;

/// Each tensor as it is before a launch. An input that y replaces is found in y alone.
Images make_images(const Case& test, const Inputs& inputs, const Layouts& layouts);

}  // namespace kiln::conformance
