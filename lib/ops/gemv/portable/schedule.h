#pragma once

#include "lib/ops/gemv/shape.h"
#include "lib/ops/gemv/team.h"

namespace kiln::ops {

struct PortableSchedule : BlockShape {
  bool dot_f16 = false;  ///< Whether two codes are multiplied at once, rather than by FMAs.
  int depth = 1;         ///< As in `Pipeline`.
  std::optional<ir::MatrixRef> matrix{};  ///< What multiplies instead, for all teams of a wave.
};

GemvFamily portable_family(const Gemv& op, const Target& target);
/// The tensor-core family of a target with a `wave_instruction`. It has the same layout and kernel.
GemvFamily wave_matrix_family(const Gemv& op, const Target& target);

void write_portable(const GemvBlock& block, const PortableSchedule& schedule);
/// `totals` are `[tile][row]`.
StepWork matrix_work(const GemvBlock& block, ir::MatrixRef instruction,
                     std::span<const ir::Var> totals);

}  // namespace kiln::ops
