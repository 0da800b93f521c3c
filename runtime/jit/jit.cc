#include "runtime/jit/jit.h"

#include <chrono>
#include <cstdlib>

#include <fmt/format.h>

#include "lib/ir/passes.h"
#include "lib/schedule/occupancy.h"
#include "lib/support/error.h"
#include "lib/support/float_mode.h"
#include "runtime/os/log.h"

namespace kiln {

std::string_view to_string(Origin origin) {
  switch (origin) {
    case Origin::Compiled: return "compiled";
    case Origin::DiskCache: return "disk cache";
    case Origin::MemoryCache: return "memory cache";
    case Origin::Interpreted: return "interpreted";
    case Origin::Bundle: return "bundle";
  }
  fail(ErrorCode::InvalidArgument, "{} is not an Origin", static_cast<int>(origin));
}

namespace runtime {
namespace {

KernelInfo info_of(const ops::Program& program, Origin origin) {
  return {program.name, program.family, program.schedule, origin, 0, program.tuning};
}

void check_may_compile(const ops::Program& program, const Target& target) {
  const char* const variable = std::getenv("KILN_NO_COMPILE");
  const std::string_view setting = variable != nullptr ? variable : "";
  if (program.may_compile && (setting.empty() || setting == "0")) return;
  fail(ErrorCode::Unavailable,
       "{} forbids compiling, and no bundle or cache holds '{}' ({}) for {}",
       program.may_compile ? "KILN_NO_COMPILE" : "allow_compiling", program.name, program.schedule,
       target.arch_name());
}

}  // namespace

CacheRequest request_for(const ops::Program& program, const Target& target,
                         const Compiler& compiler) try {
  return {
      target.device_name,
      fmt::format("{}; {} {}", program.name, to_string(program.family), program.schedule),
      fmt::format("{}; {}; {} {}; {}{}", generator_fingerprint(), program.entry, target.arch_name(),
                  fmt::join(target.features, ","), compiler.identity(target), program.host_ir)};
} catch (const Error& error) {
  // In a deployment with no compiler, the name tells which kernel the bundle lacks.
  fail(error.code(), "cannot compile '{}': {}", program.name, error.what());
}

ops::Plan plan_and_warn(const Operation& op, const Target& target, const CompileOptions& options) {
  const DefaultFloatMode float_mode;
  ops::Plan plan = ops::plan(op, target, options);
  for (const ops::SizeClass& each : plan.classes) {
    if (each.objection.empty()) continue;
    log(LogLevel::Warning,
        fmt::format("the tuning entry for {} in size class {} is ignored: {}; the default schedule "
                    "is used until you run 'kiln tune' again",
                    plan.name, each.size_class, each.objection));
  }
  return plan;
}

ir::Kernel lowered_ir(const ops::Program& program, const Target& target) {
  const DefaultFloatMode float_mode;  // For the constants that are folded.
  return ir::lower(program.build(), target);
}

std::string source_of(const ops::Program& program, const Target& target) {
  const DefaultFloatMode float_mode;
  return compiler_for(target).source(lowered_ir(program, target), target);
}

std::string assembly_of(const ops::Program& program, const Target& target) {
  check_may_compile(program, target);
  const DefaultFloatMode float_mode;
  return compiler_for(target).assembly(source_of(program, target), target);
}

CompiledProgram compile(const ops::Program& program, const Target& target,
                        const std::function<void()>& on_miss) {
  using Clock = std::chrono::steady_clock;
  const DefaultFloatMode float_mode;
  const Compiler& compiler = compiler_for(target);
  KernelInfo info = info_of(program, Origin::Bundle);
  std::shared_ptr<const Code> code = program.bundled_code;
  if (!code) {
    const CacheRequest request = request_for(program, target, compiler);
    const Clock::time_point start = Clock::now();
    const CachedCode cached = fetch_or_compile(request, [&] {
      check_may_compile(program, target);
      if (on_miss) on_miss();
      return compiler.compile(source_of(program, target), target);
    });
    info.milliseconds = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    info.origin = cached.origin;
    code = cached.code;
  }
  if (const std::optional<Resources> used = compiler.resources(*code, program.entry, target)) {
    info.resources = with_occupancy(*used, program.geometry, target.gpu());
  }
  return {std::move(info), std::move(code)};
}

LoadedProgram load(const ops::Program& program, Driver& driver,
                   const std::function<CompiledProgram()>& get_code) {
  KernelInfo info = info_of(program, Origin::Interpreted);
  std::unique_ptr<Module> module = driver.load({
      .entry = program.entry,
      .threads = program.geometry.threads,
      .dynamic_bytes = program.geometry.dynamic_shared_bytes,
      .ir = [&] { return lowered_ir(program, driver.target()); },
      .binary =
          [&] {
            CompiledProgram compiled = get_code ? get_code() : compile(program, driver.target());
            if (const auto objection = driver.objection_to(*compiled.code, driver.target())) {
              fail(ErrorCode::Unavailable, "{} cannot load '{}': {}", driver.name(), program.name,
                   *objection);
            }
            info = std::move(compiled.info);
            return compiled.code;
          },
  });
  return {std::move(info), std::move(module)};
}

}  // namespace runtime
}  // namespace kiln
