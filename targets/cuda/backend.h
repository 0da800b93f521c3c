#pragma once

#include <optional>
#include <string_view>

#include "kiln/target.h"

#include "lib/codegen/dialect.h"
#include "runtime/device/backend.h"

namespace kiln::cuda {

/// The target for "cuda:sm_NN" or a name such as "h100"; nothing for another backend's spec.
std::optional<Target> describe(std::string_view spec);

/// A representative device of any compute capability. One that Kiln does not know gets the limits
/// of the nearest older one.
Target for_architecture(int compute_capability);

const codegen::Dialect& dialect();
void add_background_intrinsics(std::vector<codegen::Intrinsic>& all);

const runtime::Compiler& compiler();
std::vector<std::string> devices();
std::shared_ptr<runtime::Driver> open(std::string_view ordinal, const DeviceOptions& options);

inline constexpr runtime::Backend kBackend = {"cuda", describe, compiler, devices, open};

}  // namespace kiln::cuda
