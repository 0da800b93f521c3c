#pragma once

// Generating and compiling kernels for a target, with no device. Both functions act on the size
// class that serves `options.max_rows` rows.

#include <cstddef>
#include <string>
#include <vector>

#include "kiln/export.h"
#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/target.h"

namespace kiln {

enum class Stage {
  Ir,        ///< Kiln's IR, after its passes.
  Source,    ///< What the compiler is given: CUDA, HIP or LLVM IR.
  Assembly,  ///< What it makes of that: PTX, or the processor's assembly.
};

KILN_API std::string emit(const Operation& op, const Target& target, Stage stage,
                          const CompileOptions& options = {});

struct Binary {
  KernelInfo info;
  std::vector<std::byte> code;  ///< A cubin, an AMD code object or an ELF object.
};

/// Compiles through the cache, where a device of the same name and limits will find the result.
KILN_API Binary compile(const Operation& op, const Target& target,
                        const CompileOptions& options = {});

}  // namespace kiln
