#pragma once

// From the names on a command line to the things that they stand for.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/device.h"
#include "kiln/target.h"

#include "lib/io/tensor.h"

namespace kiln::cli {

struct DeviceFlags {
  std::string name = "auto";
  int threads = 0;
};

/// The JSON file that a target or a simulated device is read from, if any.
std::optional<std::string> file_of_target(const std::string& text);

/// Takes what `Device::open` does, and "sim:" with a target's JSON file.
Device open_device(const DeviceFlags& flags);

/// The target of a device, a spec or a JSON file.
Target resolve_target(const std::string& text);

/// Reads a tensor of f32, f16 or bf16. `role` names it in errors.
io::Tensor read_float_tensor(std::string_view role, const std::string& reference);

/// Throws if `path` plainly cannot be created, so that no work is done in vain.
void check_output(const std::filesystem::path& path);
/// Throws unless `path` is named like a weights file, and leaves the folder `source` as it opens.
void check_weights_output(const std::filesystem::path& path, const std::filesystem::path& source);

}  // namespace kiln::cli
