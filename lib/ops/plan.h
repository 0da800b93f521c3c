#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/target.h"

#include "lib/ops/program.h"
#include "lib/ops/schedule_space.h"
#include "lib/weights/layout.h"

namespace kiln::ops {

/// The kernels for up to `size_class` rows; those of the last class serve any number. Rows that no
/// grid holds are launched in slices, so no row may depend on another.
struct SizeClass {
  int size_class = 1;
  std::vector<Program> stages;  ///< Launched in this order.
  std::vector<Scratch> workspace{};
  int slice_rows = std::numeric_limits<int>::max();  ///< The most that the kernels take at once.
  ScheduleSpace space{};                             ///< What tuning may make of it.
  Choices choices{};                                 ///< Those of `stages`.
  std::string objection{};                           ///< Why a tuning entry was ignored.
  /// Another operation, whose kernels these are. They go by its name, and so share its tuning.
  std::optional<Operation> borrowed_from{};

  /// Whether a host could launch it from a `Binary` alone.
  bool is_one_binary() const { return stages.size() == 1 && stages.front().grid == GridRule{}; }
};

struct Plan {
  std::vector<SizeClass> classes;       ///< The smallest first.
  std::vector<WeightLayout> layouts{};  ///< Of the packed weights, in the order of the operands.

  std::string name{};  ///< The operation.

  /// All programs have its family.
  const Program& first() const { return classes.front().stages.front(); }
  /// Drops the size classes that `max_rows` does not need.
  void keep_classes(std::int64_t max_rows);
};

/// The one that packs weights of this type, or else the first, whose `pack` then refuses them.
/// Throws if there is none.
const WeightLayout& layout_for(std::span<const WeightLayout> layouts, const WeightType& type);

/// Validates `op`, chooses its strategy and applies `options`.
Plan plan(const Operation& op, const Target& target, const CompileOptions& options);

/// A size class of one kernel that has nothing to tune.
inline SizeClass untuned(Program program, int size_class = 1) {
  return {size_class, {std::move(program)}};
}

/// One whose kernel is that of any schedule in `space`.
inline SizeClass tunable(ScheduleSpace space, int size_class) {
  return {.size_class = size_class, .stages = space.stages({}), .space = std::move(space)};
}

}  // namespace kiln::ops
