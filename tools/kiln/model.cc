// The commands that go through the reference decoder.

#include "tools/bench/model.h"

#include <nlohmann/json.hpp>

#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

constexpr const char* kModelHelp = "A Hugging Face directory or a GGUF file";

struct RunModelOptions {
  std::string model;
  decoder::Options decoder;
  std::vector<std::int32_t> tokens;
  std::int64_t generate = 1;
  std::optional<std::string> output;
  DeviceFlags device;
};

struct BenchModelOptions {
  std::optional<std::string> model;
  std::optional<benchmark::ModelShape> shape;
  decoder::Options decoder;
  std::vector<std::int64_t> contexts;
  std::int64_t tokens = 128;
  std::int64_t prompt = 512;
  CompileOptions compile;
  DeviceFlags device;
  bool json = false;
};

struct ExportModelOptions {
  std::string model;
  decoder::Options decoder;
  std::string target = "auto";
  std::string output;
};

std::vector<std::int32_t> parse_tokens(const std::string& text) {
  std::vector<std::int32_t> tokens;
  for (const auto part : std::views::split(text, ','))
    tokens.push_back(in_range(0)({part.begin(), part.end()}));
  require(!tokens.empty(), "the list of tokens is empty");
  return tokens;
}

void add_decoder_options(const Command& command, decoder::Options& options) {
  command.option("--dtype", "DTYPE", options.dtype,
                 "The dtype of the activations: f32, f16 or bf16 (default: f32 on a CPU; elsewhere "
                 "bf16 if the model has it, else f16)",
                 parse_float_dtype);
  command.option(
      "--cache-dtype", "DTYPE", options.cache_dtype,
      "The dtype of the KV cache: f32, f16, bf16 or f8e4m3 (default: that of the activations)",
      one_of<DType>({{"f32", DType::F32},
                     {"f16", DType::F16},
                     {"bf16", DType::BF16},
                     {"f8e4m3", DType::F8E4M3}}));
  command.option(
      "--bits", "B", options.quantize,
      "Quantise float matrices to B bits, with zero points and groups of 64. The embedding and the "
      "head get 8 bits",
      [](const std::string& text) { return QuantizeOptions{parse_bits(text), 64, true}; });
  add_int8_activations(command, options.int8_activations);
}

void add_context(const Command& command, decoder::Options& options) {
  command.option("--context", "N", options.context,
                 "The most positions (default: the model's, up to 4096)", parse_extent);
}

ExitStatus run_model_command(const RunModelOptions& options) {
  if (options.output) io::output_format(*options.output);
  decoder::Decoder decoder(open_device(options.device), *decoder::open_model(options.model),
                           options.decoder);
  require(std::ssize(options.tokens) + options.generate - 1 <= decoder.context(),
          "{} tokens and {} more overflow the context of {}", options.tokens.size(),
          options.generate, decoder.context());
  std::vector<float> logits;
  const auto feed = [&](std::span<const std::int32_t> tokens) {
    // The decoder gives only the logits that follow its last token.
    const std::size_t at_once = options.output ? 1 : tokens.size();
    std::int32_t likeliest = 0;
    for (std::size_t first = 0; first < tokens.size(); first += at_once) {
      likeliest = decoder.feed(tokens.subspan(first, at_once));
      if (options.output) std::ranges::copy(decoder.logits(), std::back_inserter(logits));
    }
    return likeliest;
  };
  std::vector<std::int32_t> answer = {feed(options.tokens)};
  while (std::ssize(answer) < options.generate) answer.push_back(feed(std::span(answer).last(1)));
  if (options.output)
    io::write_tensor(*options.output, {DType::F32,
                                       {decoder.length(), decoder.vocabulary()},
                                       std::as_bytes(std::span(logits)),
                                       nullptr});
  fmt::print("{}\n", fmt::join(answer, ","));
  return ExitStatus::Success;
}

ExitStatus bench_model_command(const BenchModelOptions& options) {
  require(options.model.has_value() != options.shape.has_value(),
          "give either --weights or --shape");
  std::vector<std::int64_t> contexts = options.contexts;
  if (contexts.empty()) contexts = {options.tokens};
  std::ranges::sort(contexts);
  require(contexts.front() >= options.tokens, "a context of {} does not hold {} tokens",
          contexts.front(), options.tokens);
  decoder::Options how = options.decoder;
  how.context = std::max(contexts.back(), options.prompt);
  const Device device = open_device(options.device);
  decoder::Decoder decoder(device,
                           *(options.shape ? benchmark::random_model(*options.shape)
                                           : decoder::open_model(*options.model)),
                           how, options.compile);
  Json json = Json::array();
  Table table = {{"workload", "context", "ms", "tokens a second"}};
  const auto add = [&](const char* workload, std::int64_t context, double milliseconds,
                       std::int64_t tokens) {
    const double speed = 1000 * static_cast<double>(tokens) / milliseconds;
    json.push_back({{"device", device.target().device_name},
                    {"workload", workload},
                    {"context", context},
                    {"milliseconds", milliseconds},
                    {"tokens_per_second", speed}});
    table.push_back({workload, std::to_string(context), fmt::format("{:.3f}", milliseconds),
                     fmt::format("{:.1f}", speed)});
  };
  if (options.prompt > 0)
    add("prompt", options.prompt, benchmark::time_prompt(decoder, options.prompt), options.prompt);
  for (const std::int64_t context : contexts) {
    benchmark::fill_context(decoder, context - options.tokens - decoder.length());
    add("token", context, benchmark::time_token(decoder, options.tokens), 1);
  }
  print_timings(device, options.json, json, table);
  return ExitStatus::Success;
}

ExitStatus export_model_command(const ExportModelOptions& options) {
  const Target target = resolve_target(options.target);
  std::vector<Operation> ops;
  decoder::describe(*decoder::open_model(options.model), options.decoder, target,
                    [&](const decoder::Step& step) { ops.push_back(step.op); });
  const Bundle bundle = compile_bundle(ops, target, decoder::options_for({}, {}));
  bundle.save(options.output);
  fmt::print("{} operations for {} in {}\n", bundle.operations().size(), target.arch_name(),
             options.output);
  return ExitStatus::Success;
}

}  // namespace

void declare_run_model(const Command& command) {
  RunModelOptions& options = command.calls(run_model_command);
  command.option("--weights", kCheckpoint, options.model, kModelHelp).required();
  command.option("--tokens", "ID,...", options.tokens, "The ids of the prompt", parse_tokens)
      .required();
  command.option("--generate", "N", options.generate,
                 "How many tokens to generate, each the likeliest (default 1)", parse_extent);
  add_context(command, options.decoder);
  add_decoder_options(command, options.decoder);
  add_device(command, options.device);
  command.option("-o,--output", kOutputFile, options.output,
                 "Receives the f32 logits that follow each token of the sequence, as [tokens, "
                 "vocabulary]");
}

void declare_bench_model(const Command& command) {
  using enum benchmark::ModelShape;
  BenchModelOptions& options = command.calls(bench_model_command);
  command.option("--weights", kCheckpoint, options.model, kModelHelp);
  command.option("--shape", "NAME", options.shape,
                 "Random weights in place of a model: llama-3-8b or qwen3-30b-a3b, in int4 with an "
                 "int8 head, or llama-3-8b-q4_k_m",
                 one_of<benchmark::ModelShape>({{"llama-3-8b", Llama3},
                                                {"llama-3-8b-q4_k_m", Llama3Q4KM},
                                                {"qwen3-30b-a3b", Qwen3Moe}}));
  command.option("--tokens", "N", options.tokens, "How many tokens to generate (default 128)",
                 parse_extent);
  command.option("--context", "N,...", options.contexts,
                 "The sequence lengths at which the generated tokens end (default: --tokens)",
                 parse_count_list);
  command.option("--prompt", "N", options.prompt,
                 "The length of the prompt, or 0 to time none (default 512)",
                 in_range<std::int64_t>(0, kMaxExtent));
  add_decoder_options(command, options.decoder);
  add_tuning(command, options.compile.tuning);
  add_device(command, options.device);
  add_json(command, options.json);
  command.footer(
      "Times the reference decoder by the host's clock. Each figure is the median of five runs, "
      "after one that is not counted.");
}

void declare_export_model(const Command& command) {
  ExportModelOptions& options = command.calls(export_model_command);
  command.option("--weights", kCheckpoint, options.model, kModelHelp).required();
  add_context(command, options.decoder);
  add_decoder_options(command, options.decoder);
  add_target(command, "--target", options.target);
  command.option("-o,--output", kOutputFile, options.output, "The bundle to write").required();
}

}  // namespace kiln::cli
