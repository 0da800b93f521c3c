#pragma once

// Scheduling, generating and compiling kernels for a target, with no device. docs/compilers.md says
// how a host launches the result itself.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/bundle.h"
#include "kiln/export.h"
#include "kiln/ir.h"
#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/target.h"
#include "kiln/weights.h"

namespace kiln {

/// For M rows, a launch has `blocks_x` by `ceil(M / rows_per_block)` blocks.
struct Geometry {
  int threads = 1;  ///< In a block, along x.
  std::int64_t blocks_x = 1;
  int rows_per_block = 1;
  int dynamic_shared_bytes = 0;
};

/// How one size class of an operation maps onto a target.
struct Schedule {
  Family family = Family::Portable;
  std::string text;           ///< For people to read; its form may change.
  std::int64_t max_rows = 1;  ///< The most that Kiln chooses it for. It is right for any number.
  Geometry geometry{};
  Choices choices{};  ///< Every field that `CompileOptions::choices` can set, with its value.
  std::vector<Choices> alternatives{};  ///< Legal ones that are worth timing.
};

/// One for each size class up to `options.max_rows`, the smallest first.
KILN_API std::vector<Schedule> schedule(const Operation& op, const Target& target,
                                        const CompileOptions& options = {});

/// The weights as `compile` expects them, and as a device of this target does unless it takes its
/// kernels from a bundle. For those, pass `Bundle::target()`.
KILN_API std::vector<std::byte> pack(const Weights& weights, const Gemv& op, const Target& target,
                                     const CompileOptions& options = {});
/// The same for any operation that reads weights.
KILN_API std::vector<std::byte> pack_for(const Weights& weights, const Operation& op,
                                         const Target& target, const CompileOptions& options = {});

enum class Stage {
  Ir,        ///< Kiln's IR, after its passes.
  Source,    ///< What the compiler is given: LLVM IR, or a dialect of C or C++.
  Assembly,  ///< What it makes of that: PTX, or the processor's assembly.
};

// For an operation, `emit` and `compile` act on the size class that serves `options.max_rows`.

KILN_API std::string emit(const Operation& op, const Target& target, Stage stage,
                          const CompileOptions& options = {});
KILN_API std::string emit(const ir::Function& function, const Target& target, Stage stage);

struct KernelParameter {
  std::string name;
  ir::Scalar type = ir::Scalar::I32;  ///< For a pointer, that of its elements.
  bool is_pointer = false;
  /// For a pointer into packed weights, how many bytes past their start it points.
  std::optional<std::int64_t> packed_offset{};
};

struct Binary {
  KernelInfo info;
  std::vector<std::byte> code;  ///< A cubin, an AMD code object, an ELF object or a driver's own.
  std::string entry{};          ///< The name of its function.
  Geometry geometry{};          ///< For an `ir::Function`, the host chooses the blocks.
  std::vector<KernelParameter> parameters{};
};

/// Compiles through the cache, where a device of the same name and limits will find the result.
/// It refuses a size class that is more than one binary on a plain grid.
KILN_API Binary compile(const Operation& op, const Target& target,
                        const CompileOptions& options = {});
KILN_API Binary compile(const ir::Function& function, const Target& target);

/// Only puts the kernels of the size class in the cache, however many it has.
KILN_API std::vector<KernelInfo> warm_cache(const Operation& op, const Target& target,
                                            const CompileOptions& options = {});

/// Compiles every size class of `ops` up to `options.max_rows`, for CUDA, HIP or a CPU.
KILN_API Bundle compile_bundle(std::span<const Operation> ops, const Target& target,
                               const CompileOptions& options = {});

}  // namespace kiln
