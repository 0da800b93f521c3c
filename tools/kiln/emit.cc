#include <fmt/core.h>

#include "kiln/offline.h"

#include "tools/kiln/commands.h"
#include "tools/kiln/resolve.h"

namespace kiln::cli {

ExitStatus emit_command(const EmitOptions& options) {
  const auto& [op, target, compile_options] = options.kernel;
  const std::string text =
      emit(resolve(op), resolve_target(target), options.stage, compile_options);
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
  return ExitStatus::Success;
}

}  // namespace kiln::cli
