#pragma once

// Each command declares its options and its help beside its work, and throws when it cannot do that
// work. docs/command-line.md has the conventions that they share.

#include "tools/kiln/grammar/operations.h"
#include "tools/kiln/print.h"

namespace kiln::cli {

void declare_devices(const Command& command);
void declare_target(const Command& command);
void declare_inspect(const Command& command);
void declare_convert(const Command& command);
void declare_quantize(const Command& command);
void declare_dequantize(const Command& command);
void declare_run_gemv(const Command& command, bool is_gemm);
void declare_run_experts(const Command& command);
void declare_run_activation(const Command& command);
void declare_run_model(const Command& command);
void declare_bench_model(const Command& command);
void declare_export_model(const Command& command);
void declare_export(const Command& command);
void declare_import(const Command& command);
void declare_test(const Command& command);
void declare_bench(const Command& command);
void declare_tune(const Command& command);
void declare_demo(const Command& command);
void declare_run(const Command& group);
void declare_cache(const Command& group);
/// emit, compile and supports.
void declare_offline(const Command& kiln);

}  // namespace kiln::cli
