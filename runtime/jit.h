#pragma once

// The way from a scheduled program to code: IR, source, compiler, cache, device.

#include <memory>
#include <string>

#include "kiln/schedule.h"

#include "lib/ops/program.h"
#include "runtime/backend.h"

namespace kiln::runtime {

ir::Kernel lowered_ir(const ops::Program& program, const Target& target);
std::string source_of(const ops::Program& program, const Target& target);

struct CompiledProgram {
  KernelInfo info;
  std::shared_ptr<const Code> code;
};

/// Goes through the cache.
CompiledProgram compile(const ops::Program& program, const Target& target);

struct LoadedProgram {
  KernelInfo info;
  std::unique_ptr<Module> module;
};

LoadedProgram load(const ops::Program& program, Driver& driver);

/// A hash of the sources that generate kernels, made by the build.
std::string_view generator_fingerprint();

}  // namespace kiln::runtime
