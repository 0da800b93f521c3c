#pragma once

#include <array>
#include <optional>
#include <span>

#include "targets/cpu/printer/writer.h"

namespace kiln::cpu {

/// Prints a kernel's use of AMX, if it has any. LLVM's own allocation of tiles would discard those
/// of the host, and libraries such as ggml configure theirs only once for each thread.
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

  /// The next few registers of a role. Tiles are not renamed, so taking turns lets multiplies
  /// overlap.
  std::vector<std::string> take(Role role, int count);

  LlvmWriter& out_;
  const ir::Kernel& kernel_;
  std::optional<ir::MatrixRef> matrix_;
  std::array<int, 3> taken_{};
};

}  // namespace kiln::cpu
