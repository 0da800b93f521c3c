#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/target.h"

#include "lib/ir/ir.h"
#include "lib/target/cpu_features.h"
#include "runtime/device/backend.h"

namespace kiln::cpu {

/// Prints a kernel that was lowered for a CPU as LLVM IR. It becomes a function that runs a block:
///
///     void name(const uint64_t* arguments, int32_t block_x, int32_t block_y);
///
/// Each argument lies at the start of its 8-byte slot.
std::string print_llvm(const ir::Kernel& kernel, const Target& target);

/// The target for "x86[:LEVEL]" or "arm[:LEVEL]"; nothing for the spec of another backend.
std::optional<Target> describe(std::string_view spec);

/// The processor that this process runs on, with the cores that the calling thread may use.
Target host_target();
/// Asks Linux to let this process use AMX. It refuses if a thread's signal stack is too small.
bool request_tiles();

/// The cores' worth of time that the process's control groups allow, rounded up, if they set a
/// limit. `root` holds proc and sys.
std::optional<int> core_quota(const std::filesystem::path& root = "/");

const runtime::Compiler& compiler();
std::vector<std::string> devices();
std::shared_ptr<runtime::Driver> open(std::string_view selector, const DeviceOptions& options);

inline constexpr runtime::Backend kBackend = {"cpu", describe, compiler, devices, open};

}  // namespace kiln::cpu
