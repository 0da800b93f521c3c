#pragma once

#include <array>
#include <optional>
#include <span>

#include "targets/cpu/printer/writer.h"

namespace kiln::cpu {

/// Prints a kernel's use of AMX, if it has any. It allocates the tile registers itself, because
/// LLVM would discard the host's configuration, which libraries such as ggml set once per thread.
class TileWriter {
 public:
  TileWriter(LlvmWriter& out, const ir::Kernel& kernel);

  /// Saves the host's tiles, and configures the kernel's.
  void enter();
  void multiply(const ir::Instruction& instruction, std::span<const LlvmValue> indices);
  /// Restores the host's.
  void leave();

 private:
  enum Role { A, B, Sums };

  /// The next `count` registers of a role, in rotation. The processor does not rename tile
  /// registers, so reusing one at once would keep multiplies from overlapping.
  std::vector<std::string> take(Role role, int count);

  LlvmWriter& out_;
  const ir::Kernel& kernel_;
  std::optional<ir::MatrixRef> matrix_;
  std::array<int, 3> taken_{};
};

}  // namespace kiln::cpu
