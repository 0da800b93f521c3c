#pragma once

// Options that several commands have.

#include <optional>
#include <string>

#include "tools/kiln/grammar/parser.h"
#include "tools/kiln/operation_flags.h"
#include "tools/kiln/resolve.h"
#include "tools/kiln/values.h"
#include "tools/kiln/weights_flags.h"

namespace kiln::cli {

void add_json(const Command& command, bool& json);
Option add_threads(const Command& command, int& threads);
void add_device(const Command& command, DeviceFlags& device);
void add_target(const Command& command, const std::string& name, std::string& target);
Option add_family(const Command& command, std::optional<Family>& family);
void add_overlap(const Command& command, bool& overlap);
void add_compile_options(const Command& command, CompileOptions& options);
void add_dtype(const Command& command, DType& dtype);
void add_output_dtype(const Command& command, std::optional<DType>& dtype);
Option add_act(const Command& command, std::optional<Formula>& formula);
void add_formula(const Command& command, FormulaFlags& formula);
void add_tensor_output(const Command& command, std::string& output);

inline constexpr const char* kCheckpointHelp =
    "A Hugging Face directory, or a GGUF or safetensors file";

/// The formats that the quantiser makes.
void add_format(const Command& command, QuantizeOptions& format);
/// Any format.
void add_format(const Command& command, WeightFormat& format);

/// Returns --layout, without which the others do not apply.
Option add_buffer(const Command& command, BufferFlags& buffer);
Option add_layer(const Command& command, std::optional<std::string>& layer);
void add_weights(const Command& command, WeightsFlags& weights);

/// `Table` is `TuningTable`, or an optional one.
template <typename Table>
void add_tuning(const Command& command, Table& table) {
  command.option("--tuning", kInputFile, table,
                 "Take schedules from this table of 'kiln tune', for the kernels that it has",
                 TuningTable::load);
}

}  // namespace kiln::cli
