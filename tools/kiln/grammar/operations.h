#pragma once

// The options that describe an operation. `kiln run` takes a tensor where the others take a flag.

#include "lib/ops/definition.h"
#include "tools/kiln/grammar/options.h"

namespace kiln::cli {

inline constexpr const char* kBiasHelp = "A vector to add before the activation";
inline constexpr const char* kNormHelp = "Apply RMSNorm to x, with a weight for each input channel";
inline constexpr const char* kEpsilonHelp = "The epsilon of the norm (default 1e-6)";

/// `Operands` is `Activation` or `RunActivationOptions`.
template <typename Operands, typename Operand>
void add_activation_stages(const Command& command, Operands& operands, Operand& output_bias) {
  command.operand(
      "--dequant-scales", operands.dequant_scales,
      "A scale for each column. An x of i32 needs these and --dtype, and no other x takes them");
  const Option shift = command.operand("--shift", operands.shift,
                                       "A vector to add after the activation; give --smooth too");
  const Option smooth =
      command.operand("--smooth", operands.smooth, "A vector to multiply by after --shift");
  command
      .operand("--output-bias", output_bias,
               "A vector to add after the activation, in place of --shift and --smooth")
      .excludes(shift)
      .excludes(smooth);
  command.option("--rounding", "ROUNDING", operands.rounding,
                 "Round once (default), or stepwise: after every stage, as Paddle and vLLM do",
                 one_of<Rounding>({{"once", Rounding::Once}, {"stepwise", Rounding::Stepwise}}));
}

/// Returns the option that makes the quantisation dynamic.
Option add_quantization(const Command& command, QuantizationFlags& flags);

void add_int8_activations(const Command& command, bool& allowed);
void add_gather_once(const Command& command, bool& allowed);

/// `Operands` is `Gemv` or `RunGemvOptions`. Returns the option that adds a residual to x.
template <typename Operands>
Option add_gemv_stages(const Command& command, Operands& operands, Option norm) {
  command.operand("--x-scale", operands.x_scale, "A scale for each input channel").excludes(norm);
  command.operand("--residual", operands.residual,
                  "A tensor of the shape of y, to add after the activation");
  add_output_dtype(command, operands.output_dtype);
  add_int8_activations(command, operands.int8_activations);
  add_gather_once(command, operands.gather_once);
  return command
      .operand("--x-residual", operands.x_residual,
               "A tensor of the shape of x, to add to x before the norm")
      .needs(norm);
}

/// All that decides how weights of a given shape are packed.
void add_packing(const Command& command, GemvFlags& flags);
void add_fusions(const Command& command, Gemv& op);

// Whole operations that have no tensors, only a description.
void add_gemv(const Command& command, GemvFlags& flags);
void add_dequantize(const Command& command, DequantizeFlags& flags);
void add_activation(const Command& command, ActivationFlags& flags);

Command add_kind(const Command& group, const Operation& op);
/// The operations that have just an option for each field: all but those above.
std::vector<Operation> kinds_with_derived_options();
/// Such as "--x-scale" for the operand or the field "x_scale".
std::string option_for(std::string_view name);
void add_field(const Command& command, const ops::Field& field, const ops::Signature& signature);
void add_fields(const Command& command, Operation& op);

}  // namespace kiln::cli
