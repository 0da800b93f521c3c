#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/offline.h"
#include "kiln/target.h"

#include "lib/ir/ir.h"
#include "lib/support/math.h"

namespace kiln::ops {

/// How many blocks a launch has along y. It is data, so that a bundle can store it.
struct GridRule {
  int repeats = 1;  ///< Blocks for each `Geometry::rows_per_block` rows.
  int most = std::numeric_limits<int>::max();
  int extra = 0;  ///< Blocks for any number of rows.

  bool operator==(const GridRule&) const = default;

  std::int64_t blocks_y(std::int64_t rows, int rows_per_block) const {
    const std::int64_t batches = rows <= rows_per_block ? 1 : ceil_div(rows, rows_per_block);
    return std::min<std::int64_t>(batches * repeats + extra, most);
  }
};

/// An array in the caller's workspace, through which stages pass their results.
struct Scratch {
  std::string name;  ///< Among the parameters of a stage.
  std::int64_t bytes_per_row = 0;
  std::int64_t extra_bytes = 0;

  /// It leaves the next array aligned.
  std::int64_t size(std::int64_t rows) const {
    return round_up(rows * bytes_per_row + extra_bytes, 16);
  }
};

/// A scheduled kernel. Its IR is built only on demand, since the cache may already hold its code.
struct Program {
  std::string name{};  ///< The operation.
  std::string entry;   ///< The name of the kernel.
  Family family = Family::Portable;
  std::string schedule;  ///< With the above and the architecture, it determines the IR.
  Geometry geometry{};
  GridRule grid{};
  std::function<ir::Kernel()> build{};
  std::vector<std::string> parameters{};  ///< In order; by default all of the `Signature`.
  std::vector<Scratch> scratch{};         ///< What it writes of the workspace.
  /// The code of a program from a bundle, which has no `build`.
  std::shared_ptr<const std::vector<std::byte>> bundled_code{};
  std::string host_ir{};  ///< For a host's kernel, which its name does not determine.
  bool may_compile = true;
  Tuning tuning = Tuning::None;
};

/// The family of a kernel that needs nothing special of its target.
inline Family plain_family(const Target& target) {
  return target.is_cpu() ? Family::CpuVector : Family::Portable;
}

/// The threads of a block that has shuffles but no barrier.
inline int warp_or_thread(const Target& target) {
  const bool has_warps =
      target.is_gpu() && target.gpu().warp_size <= target.gpu().max_threads_per_block;
  return has_warps ? target.gpu().warp_size : 1;
}

/// Those of all `stages`, in order.
std::string schedule_of(std::span<const Program> stages);

/// Verifies a host's kernel.
Program plan(const ir::Function& function, const Target& target);

std::vector<KernelParameter> parameters_of(const ir::Kernel& kernel);

/// The kernel that only reads. Its parameters are `data, sink, words`, all in u32.
struct ReadProgram {
  Program program;
  std::int64_t words_per_block;
};

ReadProgram plan_read(const Target& target);

}  // namespace kiln::ops
