#pragma once

// The way from a scheduled program to code: IR, source, compiler, cache, device.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/schedule.h"

#include "lib/ops/plan.h"
#include "runtime/cache/cache.h"
#include "runtime/device/backend.h"
#include "runtime/os/shared_library.h"

namespace kiln::runtime {

/// `ops::plan`, with a warning for each tuning entry that it ignores.
ops::Plan plan_and_warn(const Operation& op, const Target& target, const CompileOptions& options);

ir::Kernel lowered_ir(const ops::Program& program, const Target& target);
std::string source_of(const ops::Program& program, const Target& target);
std::string assembly_of(const ops::Program& program, const Target& target);

/// What the cache knows `program` by.
CacheRequest request_for(const ops::Program& program, const Target& target,
                         const Compiler& compiler);

struct CompiledProgram {
  KernelInfo info;
  std::shared_ptr<const Code> code;
};

/// Goes through the cache, unless the program is from a bundle. Calls `on_miss`, if it is given,
/// just before the compiler runs.
CompiledProgram compile(const ops::Program& program, const Target& target,
                        const std::function<void()>& on_miss = {});

struct LoadedProgram {
  KernelInfo info;
  std::shared_ptr<const Module> module;
};

/// `get_code` stands in for `compile`, if it is given.
LoadedProgram load(const ops::Program& program, Driver& driver,
                   const std::function<CompiledProgram()>& get_code = {});

/// A hash of the sources that generate kernels, made by the build.
std::string_view generator_fingerprint();

/// The interface that NVRTC and HIPRTC share, up to the prefix of their functions.
class Rtc {
 public:
  /// `prefix` is "nvrtc" or "hiprtc".
  Rtc(const SharedLibrary& library, std::string prefix);

  /// Compiles `source` and returns what `<prefix>Get<output>` gives. A failure carries the log.
  Code compile(const std::string& source, const std::vector<std::string>& options,
               const std::string& output) const;

 private:
  using Program = void*;

  SharedLibrary::Symbol function(const std::string& name) const;
  Code fetch(Program program, const std::string& output) const;
  void check(int status, std::string_view action) const;

  SharedLibrary library_;
  std::string prefix_;
};

}  // namespace kiln::runtime
