#include "lib/checkpoint/hugging_face/layers.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "lib/checkpoint/hugging_face/method.h"
#include "lib/checkpoint/names.h"
#include "lib/support/error.h"
#include "lib/support/text.h"

namespace kiln::checkpoint {
namespace {

// What comes before "<separator><part>" in `name`, if it ends so.
std::optional<std::string_view> module_of(std::string_view name, std::string_view part,
                                          char separator = '.') {
  if (!name.ends_with(part)) return std::nullopt;
  name.remove_suffix(part.size());
  if (!name.ends_with(separator)) return std::nullopt;
  return name.substr(0, name.size() - 1);
}

bool is_packed(std::string_view name) {
  return module_of(name, "qweight") || module_of(name, "weight_packed") ||
         module_of(name, "weight.absmax");
}

bool has_packed_layers(const io::StoredTensors& tensors) {
  return std::ranges::any_of(std::views::keys(tensors.by_name()), is_packed);
}

// MLX's config names no method, and may be left over from the model that it was made from.
bool is_mlx(const io::StoredTensors& tensors) {
  return std::ranges::any_of(std::views::values(tensors.by_name()), [&](const auto& tensor) {
    const auto module = module_of(tensor.name, "weight");
    return module && tensor.dtype == "U32" && tensors.find(fmt::format("{}.scales", *module));
  });
}

// Whether there are codes under names that plain tensors have too.
bool has_bare_codes(const io::StoredTensors& tensors) {
  const auto is_codes = [](const io::StoredTensor& tensor) {
    return (module_of(tensor.name, "weight") || module_of(tensor.name, "blocks", '_')) &&
           !tensor.holds_floats() && tensor.shape.size() >= 2;
  };
  return std::ranges::any_of(std::views::values(tensors.by_name()), is_codes) &&
         !has_packed_layers(tensors);
}

// Configs from before 'quant_method' existed are known by their other keys. Empty if they are not.
std::string method_name(const Config& config, const io::StoredTensors& tensors) {
  if (const auto name = config.word({"method", "quant_method"})) return *name;
  if (config.word({"quant_algo"})) return "modelopt";
  if (config.flag({"load_in_4bit", "load_in_8bit"})) return "bitsandbytes";
  if (!config.object({"config_groups"}).empty()) return "compressed-tensors";
  if (!has_packed_layers(tensors)) return "";
  return config.flag({"zero_point"}) || config.word({"version"}) ? "awq" : "gptq";
}

std::string describe_method(const Config& config, const io::StoredTensors& tensors) {
  const std::string name = method_name(config, tensors);
  if (name.empty()) return "";
  const auto variant = config.word({"quant_algo", "format"});
  return io::quote(name) + (variant ? " as " + io::quote(*variant) : "");
}

// A key with other characters is a pattern for the names of layers.
bool changes_layers(std::string_view key) {
  return std::ranges::all_of(key, is_word_character) &&
         (is_rotation(key) || has_stem(key, {"adapter", "lora"}));
}

using MethodMaker = Method (*)(const Config&);

// Null for one that Kiln does not read.
MethodMaker find_method(std::string name) {
  std::ranges::replace(name, '_', '-');
  const std::map<std::string_view, MethodMaker> methods = {
      {"gptq", gptq},
      {"awq", awq},
      {"auto-round", auto_round},
      {"intel/auto-round", auto_round},
      {"compressed-tensors", compressed_tensors},
      {"bitsandbytes", bitsandbytes},
      {"fp8", fp8},
      {"mxfp8", fp8},
      {"mxfp4", gpt_oss}};
  if (name.starts_with("modelopt")) return model_opt;
  return methods.contains(name) ? methods.at(name) : nullptr;
}

Method method_of(const Config& config, const io::StoredTensors& tensors) {
  if (is_mlx(tensors)) return mlx(config);
  const std::string name = method_name(config, tensors);
  require(!name.empty(), "its config has settings for quantisation, but no 'quant_method'");
  if (const MethodMaker make = find_method(name)) return make(config);
  fail(ErrorCode::Unsupported,
       "it is quantised by {}, but Kiln reads gptq, awq, auto-round, compressed-tensors, "
       "bitsandbytes, fp8, mxfp8, mxfp4, modelopt and MLX",
       describe_method(config, tensors));
}

std::vector<Module> modules_of(const io::StoredTensors& tensors, const Method& method) {
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : tensors.by_name()) {
    for (const std::string_view mark : method.marks) {
      if (const auto module = module_of(name, mark, method.separator)) names.insert(*module);
    }
  }
  std::vector<Module> modules;
  for (const std::string_view name : names) {
    Module module{std::string(name), method.separator};
    for (const auto* parts : {&method.marks, &method.other_parts}) {
      for (const std::string_view part : *parts) {
        const io::StoredTensor* const tensor = tensors.find(module.name_of(part));
        if (tensor != nullptr) module.tensors.add(*tensor);
      }
    }
    if (method.claims == nullptr || method.claims(module)) modules.push_back(std::move(module));
  }
  require(!modules.empty(), "its config says {}, but it has no {}tensor named '*{}{}'",
          method.format, method.claims != nullptr ? "quantised " : "", method.separator,
          method.marks.front());
  return modules;
}

void add_layer(const std::string& name, Module given, const std::shared_ptr<const Method>& method,
               Catalog& catalog) {
  const auto module = std::make_shared<const Module>(std::move(given));
  Layer layer = layer_of(method->format, [=] { return method->open(*module); });
  if (method->shape) layer.shape = [=] { return method->shape(*module); };
  for (const auto& [part, tensor] : module->tensors.by_name())
    layer.bytes += tensor.location.size();
  catalog.add(name, std::move(layer));
}

// A tensor without the axis of the experts is the same for all of them.
void add_module(Module module, const std::shared_ptr<const Method>& method, Catalog& catalog) {
  const std::string name = module.name + ".weight";
  const io::StoredTensor* const codes = module.find(method->marks.front());
  if (codes == nullptr || codes->shape.size() != method->stack_axes || codes->location.empty())
    return add_layer(name, std::move(module), method, catalog);
  const std::int64_t count = codes->shape[0];
  catalog.count_experts(count);
  for (std::int64_t index = 0; index < count; ++index) {
    Module expert{module.name, module.separator};
    for (const auto& [part, tensor] : module.tensors.by_name())
      expert.tensors.add(
          !tensor.shape.empty() && tensor.shape[0] == count ? expert_of(tensor, index) : tensor);
    add_layer(fmt::format("{}.{}", name, index), std::move(expert), method, catalog);
  }
}

// Returns the names of the tensors that the layers are made of.
std::set<std::string> add_layers(const io::StoredTensors& tensors, const Config& config,
                                 Catalog& catalog) {
  const auto method = io::naming_file(catalog.path(), [&] {
    auto known = std::make_shared<const Method>(method_of(config, tensors));
    if (const auto setting = config.with_nested().find_enabled(changes_layers)) {
      fail(ErrorCode::Unsupported, "{}, but Kiln neither rotates activations nor applies adapters",
           *setting);
    }
    return known;
  });
  std::set<std::string> parts;
  for (Module& each :
       io::naming_file(catalog.path(), [&] { return modules_of(tensors, *method); })) {
    for (const auto& [name, tensor] : each.tensors.by_name()) {
      parts.insert(name);
      if (has_bare_codes(each.tensors)) catalog.keep(tensor);
    }
    add_module(std::move(each), method, catalog);
  }
  return parts;
}

// A file that was named by itself goes by the config beside it only if it has codes.
Config config_for(const io::StoredTensors& tensors, const std::filesystem::path& directory,
                  bool whole) {
  if (is_mlx(tensors)) return read_model_config(directory).with_nested().object({"quantization"});
  if (whole || has_packed_layers(tensors)) return read_quantization_config(directory);
  if (!has_bare_codes(tensors)) return {};
  const Config config = read_quantization_config(directory);
  return find_method(method_name(config, tensors)) != nullptr ? config : Config();
}

}  // namespace

void add_hugging_face_layers(const io::StoredTensors& tensors,
                             const std::filesystem::path& directory, bool whole, Catalog& catalog) {
  const Config config = config_for(tensors, directory, whole);
  if (whole || !config.empty())
    catalog.metadata = [directory] { return read_model_config(directory).to_json(); };
  catalog.add_files(config_files(directory));
  const auto parts =
      config.empty() ? std::set<std::string>() : add_layers(tensors, config, catalog);
  for (const auto& [name, tensor] : tensors.by_name()) {
    if (parts.contains(name)) continue;
    require(!is_packed(name),
            "'{}': tensor {} is quantised, but no config.json or quantize_config.json beside it "
            "says how",
            catalog.path().string(), io::quote(name));
    catalog.add(name, tensor);
  }
  refuse_layers_with_unknown_parts(catalog);
  refuse_unknown_formats(catalog, [&] {
    return is_mlx(tensors) ? "MLX with no 'quantization' in a config.json"
                           : describe_method(read_quantization_config(directory), tensors);
  });
}

}  // namespace kiln::checkpoint
