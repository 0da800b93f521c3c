#include "tools/kiln/grammar/options.h"

#include <algorithm>

#include <fmt/format.h>

#include "lib/schedule/families.h"
#include "lib/weights/type.h"

namespace kiln::cli {
namespace {

// `Format` is `WeightFormat` or `QuantizeOptions`.
template <typename Format>
std::vector<Option> add_codes_and_scales(const Command& command, Format& format) {
  const auto set_fp8 = [&format] {
    format.encoding = Encoding::F8E4M3;
    format.bits = 8;
  };
  // --fp8 comes first, so that it does not hide a --bits that contradicts it.
  return {command.flag("--fp8", "Codes are floats of 8 bits (e4m3)", set_fp8),
          command.option("--bits", "BITS", format.bits, "Bits of a code, from 1 to 8 (default 4)",
                         parse_bits),
          command.option("--group", "G|channel", format.group,
                         "How many weights share a scale, or a whole output channel (default 128)",
                         parse_group),
          command.flag("--zero-point", format.zero_point, "Give each group a zero point"),
          command.option("--scale-dtype", "DTYPE", format.scale_dtype,
                         "The dtype of the scales: f32, f16 (default) or bf16", parse_float_dtype)};
}

}  // namespace

void add_json(const Command& command, bool& json) {
  command.flag("--json", json, "Print one JSON value");
}

Option add_threads(const Command& command, int& threads) {
  return command.option("--threads", "COUNT", threads,
                        "Threads on the CPU (default 0: one per core)", in_range(0));
}

void add_device(const Command& command, DeviceFlags& device) {
  command.option("--device", kDevice, device.name,
                 "auto (default: the first GPU, else the CPU), cpu, cpu:SPEC, cuda:N, hip:N, "
                 "sycl:N, PLUGIN:N or sim:TARGET");
  add_threads(command, device.threads);
}

void add_target(const Command& command, const std::string& name, std::string& target) {
  command.option(name, kTarget, target,
                 "A device (default auto), a spec such as cuda:sm_90 or h100, or a JSON file");
}

Option add_family(const Command& command, std::optional<Family>& family) {
  return command.option("--family", "FAMILY", family,
                        "The kernel family: tensor-core, portable or cpu-vector (default: the best "
                        "that the target has)",
                        one_of<Family>({kFamilies.begin(), kFamilies.end()}));
}

void add_overlap(const Command& command, bool& overlap) {
  command.flag("--overlap", overlap, "Let each launch begin before the one ahead ends");
}

void add_compile_options(const Command& command, CompileOptions& options) {
  add_family(command, options.family);
  add_overlap(command, options.overlap);
  add_tuning(command, options.tuning);
}

void add_output_dtype(const Command& command, std::optional<DType>& dtype) {
  command.option("--output-dtype", "DTYPE", dtype,
                 "The dtype of the result and of any residual (default: that of x)",
                 parse_float_dtype);
}

void add_dtype(const Command& command, DType& dtype) {
  command.option("--dtype", "DTYPE", dtype, "The dtype of x and y: f32, f16 (default) or bf16",
                 parse_float_dtype);
}

Option add_act(const Command& command, std::optional<Formula>& formula) {
  return command.option("--act", "NAME", formula,
                        fmt::format("A built-in activation: {}", fmt::join(Formula::names(), ", ")),
                        Formula::named);
}

void add_formula(const Command& command, FormulaFlags& formula) {
  const Option act = add_act(command, formula.act);
  command
      .option("--expr", "TEXT", formula.expr,
              "An activation as a formula in x, or a gated one in gate and up, such as 'silu(gate) "
              "* clamp(up, -c, c)'")
      .excludes(act);
  command.repeated("--param", "NAME=VALUE", formula.parameters,
                   "Declare a parameter of --expr, or set one of --act", parse_parameter);
  command.option("--pairing", "PAIRING", formula.pairing,
                 "Where gate and up lie in a row: gate-first, gate-second or interleaved (default: "
                 "gate-first, unless --act has its own pairing)",
                 one_of<Pairing>({{"gate-first", Pairing::GateFirst},
                                  {"gate-second", Pairing::GateSecond},
                                  {"interleaved", Pairing::Interleaved}}));
}

void add_tensor_output(const Command& command, std::string& output) {
  command.option("-o,--output", kOutputFile, output, "An .npy or .safetensors file").required();
}

void add_format(const Command& command, QuantizeOptions& format) {
  command.option(
      "--format", "NAME", format,
      "A published format, which the options below modify: mxfp4, nvfp4, mxfp8 or fp8_block",
      QuantizeOptions::named);
  add_codes_and_scales(command, format);
  command.flag("--all-codes", format.all_codes,
               "Let symmetric scales be negative, to use every code");
}

void add_format(const Command& command, WeightFormat& format) {
  // The options that change a format speak of float scales, so they start from its widened form.
  const auto changes = std::make_shared<std::vector<Option>>();
  command.option("--format", "NAME", format,
                 "A published format: a GGUF type such as q4_k, or f16, bf16, f32, nf4, nvfp4, "
                 "mxfp8 or fp8_block. The options below modify it; with any of them, a GGUF type "
                 "has its widened form, with float scales",
                 [changes](std::string_view name) {
                   const WeightType type{.format = WeightFormat::named(name)};
                   const bool changed = std::ranges::any_of(*changes, &Option::is_given);
                   return (changed ? widened(type).value_or(type) : type).format;
                 });
  *changes = add_codes_and_scales(command, format);
  changes->push_back(command.option("--offset-dtype", "DTYPE", format.offset_dtype,
                                    "Give each group an offset: f32, f16 or bf16",
                                    parse_float_dtype));
  command.flag("--ordered", format.ordered, "The input channels are permuted");
}

Option add_buffer(const Command& command, BufferFlags& buffer) {
  using enum WeightOnlyLayout;
  const Option layout =
      command.option("--layout", "sm70|sm80|sm90", buffer.layout,
                     "The weights are a TENSOR from Paddle, FasterTransformer or TensorRT-LLM",
                     one_of<WeightOnlyLayout>({{"sm70", Sm70}, {"sm80", Sm80}, {"sm90", Sm90}}));
  const Option bits =
      command.option("--bits", "4|8", buffer.bits, "The bits of that tensor's codes",
                     one_of<int>({{"4", 4}, {"8", 8}}));
  const Option scales = command.option("--scales", kTensor, buffer.scales,
                                       "That tensor's scales: [N], or [groups, N]");
  const Option group = command.option(
      "--group", "G|channel", buffer.group,
      "How many of that tensor's weights share a scale (default channel)", parse_group);
  const Option offsets = command.operand(
      "--offsets", buffer.offsets, "Floats to add to each group, which TensorRT-LLM calls zeros");
  for (const Option option : {bits, scales, group, offsets}) option.needs(layout);
  return layout.needs(bits).needs(scales);
}

Option add_layer(const Command& command, std::optional<std::string>& layer) {
  return command.option("--layer", "NAME", layer,
                        "Take only this layer, named as 'kiln inspect' lists it");
}

void add_weights(const Command& command, WeightsFlags& weights) {
  command
      .option("--weights", kTensorOrCheckpoint, weights.path,
              "A Kiln file, a Hugging Face directory or a GGUF file. It needs --layer unless just "
              "one layer or stack is quantised")
      .required();
  const Option layer = add_layer(command, weights.layer);
  add_buffer(command, weights.buffer).excludes(layer);
}

}  // namespace kiln::cli
