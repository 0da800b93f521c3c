#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include <nlohmann/json.hpp>

#include "kiln/shard.h"

#include "lib/checkpoint/catalog.h"
#include "lib/checkpoint/experts.h"
#include "lib/checkpoint/names.h"
#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/weights/type.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/model_folder.h"
#include "tools/kiln/name_filter.h"
#include "tools/kiln/projections.h"

namespace kiln::cli {
namespace {

using checkpoint::Catalog;

constexpr std::int64_t kGroupNotGiven = -1;

struct QuantizeFileOptions {
  std::string source;
  NameFilter filter;
  bool transpose = false;
  bool experts = false;
  QuantizeOptions format{.group = kGroupNotGiven};
  bool symmetric = false;
  std::string output;
  bool to_folder = false;
  bool json = false;
};

struct QuantizationError {
  double relative = 0;  // The L2 norm of the differences, over that of the matrix.
  double largest = 0;   // Of any one difference.
};

QuantizationError quantization_error(const io::Tensor& matrix, const Weights& weights) {
  const WeightType& type = weights.type();
  std::vector<float> exact(type.k);
  double error_squares = 0;
  double squares = 0;
  double largest = 0;
  for (std::int64_t n = 0; n < type.n; ++n) {
    load_floats(&matrix.bytes()[n * type.k * size_of(matrix.dtype())], matrix.dtype(), exact);
    // The whole matrix in f32 would take twice the memory of its source.
    const std::vector<float> rounded = select_outputs(weights, {&n, 1}).dequantize();
    for (std::int64_t k = 0; k < type.k; ++k) {
      const double error = double{rounded[k]} - exact[k];
      error_squares += error * error;
      squares += double{exact[k]} * exact[k];
      largest = std::max(largest, std::abs(error));
    }
  }
  return {squares == 0 ? 0 : std::sqrt(error_squares / squares), largest};
}

struct Outcome {
  WeightType type;
  QuantizationError error{};
};

using Outcomes = std::map<std::string, Outcome>;

io::Tensor oriented(const io::Tensor& matrix, bool transposed) {
  return transposed ? matrix.transposed() : matrix;
}

Weights quantize(const io::Tensor& matrix, const QuantizeOptions& format, Outcome& outcome) {
  Weights weights = Weights::quantize(matrix.bytes().data(), matrix.dtype(), matrix.shape()[0],
                                      matrix.shape()[1], format);
  outcome = {weights.type(), quantization_error(matrix, weights)};
  return weights;
}

Outcome quantize_matrix(const QuantizeFileOptions& options) {
  require(options.filter.empty(), "--include and --exclude need a checkpoint, but '{}' is a tensor",
          options.source);
  require(!options.experts, "--experts needs a checkpoint, but '{}' is a tensor", options.source);
  const io::Tensor matrix = read_float_tensor("the matrix", options.source);
  require(matrix.shape().size() == 2, "the matrix '{}' has the shape {}, but must have two axes",
          options.source, io::format_shape(matrix.shape()));
  Outcome outcome;
  quantize(oriented(matrix, options.transpose), options.format, outcome).save(options.output);
  return outcome;
}

// Nothing if the source is one tensor.
std::optional<Catalog> open_checkpoint(const QuantizeFileOptions& options) {
  const std::filesystem::path path = options.source;
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return checkpoint::open_catalog(path);
  if (!std::filesystem::exists(path, ignored) || path.extension() == ".npy") return std::nullopt;
  const io::MappedFile file(path);
  if (file.text().starts_with(io::kNpyMagic)) return std::nullopt;
  Catalog catalog = checkpoint::open_catalog(path);
  const bool lone = catalog.entries().size() == 1 && path.extension() == ".safetensors";
  if (lone && options.filter.empty()) return std::nullopt;
  return catalog;
}

// A matrix of floats, under the name that its layer gets.
struct Chosen {
  std::string name;
  io::StoredTensor stored;
  bool transposed;
};

// By the names of the tensors that they come from.
using Selection = std::multimap<std::string, Chosen>;

bool holds_floats(const Catalog& source, const std::string& name, std::size_t axes) {
  const LayerInfo info = source.info(name);
  return info.dtype && is_float(*info.dtype) && info.shape.size() == axes;
}

// Each expert of a stack becomes a layer. The whole layer of experts tells which way round it is.
void choose_experts(const Catalog& source, const std::set<std::string>& allowed,
                    Selection& chosen) {
  for (const std::string& layer : checkpoint::expert_layers(source)) {
    const checkpoint::PendingExperts experts = checkpoint::open_experts(source, layer);
    for (const std::string& module : experts.matrices) {
      const bool is_stack = holds_floats(source, module, 3);
      if (!is_stack && !holds_floats(source, module, 2)) continue;
      const io::StoredTensor& stored = source.stored(module);
      if (!allowed.contains(stored.name)) continue;
      if (!is_stack)
        chosen.emplace(stored.name, Chosen{stored.name, stored, experts.is_transposed});
      for (std::int64_t expert = 0; is_stack && expert < stored.shape[0]; ++expert) {
        chosen.emplace(stored.name,
                       Chosen{fmt::format("{}.weight.{}", module, expert),
                              checkpoint::expert_of(stored, expert), experts.is_transposed});
      }
    }
  }
}

bool is_output_head(std::string_view name) {
  return name.ends_with("lm_head.weight") || name == "embed_out.weight";
}

Selection chosen_matrices(const Catalog& source, const QuantizeFileOptions& options) {
  const bool by_default = options.filter.include.empty();
  const std::set<std::string> allowed = options.filter.select(source.names());
  Selection chosen;
  if (options.experts || options.to_folder) {
    choose_experts(source, allowed, chosen);
    require(!chosen.empty() || !options.experts,
            "--experts is given, but '{}' has no experts of floats to quantise",
            source.path().string());
  }
  // GPT-2's output head is [N, K] like any other, whatever --transpose says of its blocks.
  const bool all_transposed = options.transpose && !(by_default && has_transposed_blocks(source));
  for (const std::string& name : allowed) {
    if (chosen.contains(name) || !holds_floats(source, name, 2) ||
        checkpoint::is_scale_like(name) || (by_default && !is_projection(source, name))) {
      continue;
    }
    if (by_default && options.to_folder && is_output_head(name)) continue;
    const bool transposed =
        all_transposed || source.naming_layer(name, [&] { return is_transposed(source, name); });
    chosen.emplace(name, Chosen{name, source.stored(name), transposed});
  }
  require(!chosen.empty(), "'{}' has no matrix of floats to quantise{}; see 'kiln inspect'",
          source.path().string(),
          by_default ? " that is named like a projection (--include takes others)" : "");
  return chosen;
}

struct Quantized {
  Outcomes outcomes;
  std::size_t kept = 0;
};

Quantized quantize_checkpoint(const Catalog& source, const QuantizeFileOptions& options,
                              const std::filesystem::path& output) {
  for (const auto& [name, entry] : source.entries()) {
    // An unreadable layer would end the job, so it is found before the work is done.
    if (std::holds_alternative<checkpoint::Layer>(entry)) source.type(name);
  }
  const Selection chosen = chosen_matrices(source, options);
  const ProgressLine progress("Quantising " + options.source);
  Outcomes outcomes;
  Catalog result(source.path());
  if (!options.to_folder) result.metadata = source.metadata;
  for (const auto& [name, entry] : source.entries()) {
    if (!chosen.contains(name)) result.add(name, entry);
  }
  for (const Chosen& each : std::views::values(chosen)) {
    const auto read = [&each] { return oriented(each.stored.read(), each.transposed); };
    // The header comes first in the file, and the dtype of the scales depends on the values.
    Outcome& outcome = outcomes[each.name];
    outcome.type = source.naming_layer(each.name, [&] {
      const io::Tensor matrix = read();
      return quantized_type(matrix.bytes().data(), matrix.dtype(), matrix.shape()[0],
                            matrix.shape()[1], options.format);
    });
    const auto quantized = [&, read] { return quantize(read(), options.format, outcome); };
    result.add(each.name, checkpoint::layer_of("Kiln", [type = outcome.type, quantized] {
                 return PendingWeights{type, quantized};
               }));
    progress.show("checked", outcomes.size(), chosen.size());
  }
  const auto show = [&](std::size_t done) {
    progress.show("written", done, result.entries().size());
  };
  checkpoint::convert(result, output, show, options.to_folder);
  return {outcomes, result.entries().size() - outcomes.size()};
}

Json json_of(const Outcomes& outcomes) {
  Json json = Json::array();
  for (const auto& [name, outcome] : outcomes) {
    json.push_back({{"name", name},
                    {"weights", json_with_size(outcome.type)},
                    {"relative_error", outcome.error.relative},
                    {"largest_error", outcome.error.largest}});
  }
  return json;
}

Table table_of(const Outcomes& outcomes) {
  Table table = {{"layer", "weights", "scales", "bits per weight", "relative error"}};
  for (const auto& [name, outcome] : outcomes) {
    const auto& [type, error] = outcome;
    table.push_back(
        {io::printable(name), describe(type), std::string(to_string(type.format.scale_dtype)),
         fmt::format("{:.2f}", bits_per_weight(type)), fmt::format("{:.4f}", error.relative)});
  }
  return table;
}

// A folder has the defaults of `KilnConfig`.
QuantizeFileOptions with_defaults(QuantizeFileOptions options) {
  std::error_code ignored;
  options.to_folder =
      names_folder(options.output) && std::filesystem::is_directory(options.source, ignored);
  QuantizeOptions& format = options.format;
  require(!options.symmetric || !format.zero_point, "--symmetric excludes --zero-point");
  if (format.group == kGroupNotGiven)
    format.group = options.to_folder ? 64 : QuantizeOptions{}.group;
  format.zero_point |= options.to_folder && !options.symmetric && !format.all_codes &&
                       format.encoding == Encoding::Linear;
  return options;
}

Quantized quantize_any(const QuantizeFileOptions& options) {
  if (!options.to_folder) check_weights_output(options.output, options.source);
  const std::optional<Catalog> source = open_checkpoint(options);
  if (!source) return {{{"weight", quantize_matrix(options)}}};
  if (!options.to_folder) return quantize_checkpoint(*source, options, options.output);
  Quantized result;
  write_model_folder(options.source, options.output, [&](const std::filesystem::path& file) {
    result = quantize_checkpoint(*source, options, file);
  });
  return result;
}

ExitStatus quantize_command(const QuantizeFileOptions& options) {
  const auto [outcomes, kept] = quantize_any(with_defaults(options));
  if (options.json) {
    print_json(json_of(outcomes));
  } else {
    print_table(table_of(outcomes));
    fmt::print("{}: {} quantised, {} kept\n", options.output, outcomes.size(), kept);
  }
  return ExitStatus::Success;
}

}  // namespace

void declare_quantize(const Command& command) {
  QuantizeFileOptions& options = command.calls(quantize_command);
  command
      .option("source", kTensorOrCheckpoint, options.source,
              "One [N, K] matrix, as FILE.npy or FILE.safetensors:NAME, or a whole checkpoint")
      .required();
  command.repeated("--include", "GLOB", options.filter.include,
                   "Quantise only the float matrices that match (default: the projections)");
  command.repeated("--exclude", "GLOB", options.filter.exclude, "Keep these layers as they are");
  command.flag("--experts", options.experts, "Quantise stacks of experts too");
  command.flag("--transpose", options.transpose,
               "The matrices are stored as [K, N]. GPT-2's are recognised without it");
  add_format(command, options.format);
  command.flag("--symmetric", options.symmetric,
               "Leave out the zero points that a folder has by default");
  command
      .option("-o,--output", kOutputFileOrFolder, options.output,
              "A .safetensors file, or a new or empty folder")
      .required();
  add_json(command, options.json);
  command.footer(
      "Prints the relative L2 error of each quantised layer, and keeps the other layers as they "
      "are.\n"
      "By default it quantises only projections, which it knows by their names. It leaves out "
      "embeddings, position tables, routers, norms, biases and parameters that are not a module's "
      "weight. It never quantises scales or codes, and refuses a checkpoint with a layer that Kiln "
      "cannot read.\n"
      "A GLOB matches a whole name, with or without '.weight', and must match something.\n"
      "If the source is a folder and the output is not named like a file, it writes a folder for "
      "Transformers, with the config and the tokenizer. The defaults are then those of KilnConfig: "
      "groups of 64 with zero points, the experts quantised, and the output head kept.");
}

}  // namespace kiln::cli
