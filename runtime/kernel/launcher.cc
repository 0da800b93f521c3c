#include "runtime/kernel/launcher.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "runtime/jit/parallel.h"
#include "runtime/kernel/recording.h"

namespace kiln::runtime {

Launcher::Launcher(const Device& device, ops::Signature signature, const ops::Plan& plan,
                   const CompileOptions& options)
    : device_(device),
      reader_(std::move(signature), plan.layouts),
      max_rows_(options.max_rows),
      overlap_(options.overlap) {
  std::int64_t most_blocks_y = 65535;  // It also keeps the row index of a kernel within 32 bits.
  if (device.target().is_gpu())
    most_blocks_y = std::min(most_blocks_y, device.target().gpu().max_grid[1]);
  ParallelCompilation compilation(plan, device.target());
  for (const ops::SizeClass& each : plan.classes) {
    LoadedClass& loaded =
        classes_.emplace_back(LoadedClass{each.size_class, each.slice_rows, each.workspace});
    for (const ops::Program& program : each.stages) {
      const std::int64_t batches = (most_blocks_y - program.grid.extra) / program.grid.repeats;
      if (batches < 1) {
        fail(ErrorCode::Unsupported, "the grid of {} is too short for {}", device.name(),
             program.name);
      }
      loaded.slice_rows = std::min(loaded.slice_rows, batches * program.geometry.rows_per_block);
      const std::vector<int> slots = reader_.slots_of(program.parameters, each.workspace);
      const bool in_order =
          std::ranges::equal(slots, std::views::iota(0, static_cast<int>(slots.size())));
      auto [info, module] =
          load(program, Inside::driver(device), [&] { return compilation.get(program); });
      loaded.stages.push_back({std::move(module), program.geometry, program.grid, slots, in_order});
      info_.push_back(std::move(info));
    }
  }
}

std::int64_t Launcher::LoadedClass::workspace_size(std::int64_t rows) const {
  std::int64_t size = 0;
  for (const ops::Scratch& array : workspace) size += array.size(std::min(rows, slice_rows));
  return size;
}

void Launcher::check_rows(std::int64_t rows) const {
  require(rows >= 0 && rows <= max_rows_,
          "rows is {}, but must be between 0 and {}, the max_rows that the kernel was compiled for",
          rows, max_rows_);
}

std::int64_t Launcher::workspace_size(std::int64_t rows) const {
  check_rows(rows);
  std::int64_t size = 0;
  for (const LoadedClass& each : classes_) {
    const std::int64_t served = &each == &classes_.back() ? rows : std::min(rows, each.size_class);
    size = std::max(size, each.workspace_size(served));
    if (served == rows) break;
  }
  return size;
}

void Launcher::launch(const void* args, const LaunchOptions& options) const {
  const std::optional<std::int64_t> given = reader_.rows_of(args);
  if (given) check_rows(*given);
  const std::int64_t rows = given.value_or(1);
  if (rows == 0) return;
  require(overlap_ || !options.overlap,
          "overlap is asked for, but the kernel was compiled without CompileOptions::overlap");
  const LoadedClass& chosen =
      *std::find_if(classes_.begin(), classes_.end() - 1,
                    [&](const LoadedClass& each) { return rows <= each.size_class; });

  if (const std::int64_t needed = chosen.workspace_size(rows)) {
    require(std::cmp_greater_equal(options.workspace_size, needed),
            "the workspace has {} bytes, but {} rows need {}", options.workspace_size, rows,
            needed);
    check_pointer("the workspace", options.workspace, 16);
  }
  Slots slots;
  Arguments reordered;
  for (std::int64_t first = 0; first < rows; first += chosen.slice_rows) {
    const std::int64_t count = std::min(chosen.slice_rows, rows - first);
    Argument* next = reader_.read(args, {rows, first, count}, slots);
    std::int64_t offset = 0;
    for (const ops::Scratch& array : chosen.workspace) {
      *next++ = pointer_argument(options.workspace, offset, array.size(count));
      offset += array.size(count);
    }
    for (const LoadedStage& stage : chosen.stages) {
      if (!stage.in_order)
        std::ranges::transform(stage.slots, reordered.begin(),
                               [&](int slot) { return slots[slot]; });
      const std::span arguments(stage.in_order ? slots.data() : reordered.data(),
                                stage.slots.size());
      launch_or_record(
          device_, stage.module,
          {stage.geometry.blocks_x, stage.grid.blocks_y(count, stage.geometry.rows_per_block),
           arguments, options.stream, options.overlap});
    }
  }
}

}  // namespace kiln::runtime
