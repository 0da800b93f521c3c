#pragma once

#include <cstdint>

#include "kiln/target.h"

#include "lib/ops/program.h"

namespace kiln::ops {

/// The kernel that only reads. Its parameters are `data, sink, words`, all in u32.
struct ReadProgram {
  Program program;
  std::int64_t words_per_block;
};

ReadProgram plan_read(const Target& target);

}  // namespace kiln::ops
