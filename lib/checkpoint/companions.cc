#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "lib/checkpoint/catalog.h"
#include "lib/checkpoint/names.h"

namespace kiln::checkpoint {
namespace {

using TensorNames = std::vector<std::string>;
using Modules = std::map<std::string, TensorNames, std::less<>>;

// "up" for "up.weight", and for the expert "up.weight.7".
std::string_view module_of(std::string_view layer) {
  const std::string_view matrix = ends_in_index(layer) ? parent_of(layer) : layer;
  return leaf_of(matrix) == "weight" ? parent_of(matrix) : layer;
}

// The innermost of `modules` that holds the tensor, as "up" does "up.lora_A.default.weight".
Modules::iterator find_owner(Modules& modules, std::string_view tensor) {
  constexpr int kDeepestPart = 4;
  for (int depth = 0; depth < kDeepestPart && !(tensor = parent_of(tensor)).empty(); ++depth) {
    if (const auto found = modules.find(tensor); found != modules.end()) return found;
  }
  return modules.end();
}

// Booleans and 64-bit integers are masks and indices.
bool may_hold_codes(const io::StoredTensor& tensor) {
  return !tensor.holds_floats() && tensor.dtype != "BOOL" && tensor.dtype != "I64";
}

// Scales lie beside their codes or, as "up.weight.absmax" does, below them.
const TensorNames* scales_of(const io::StoredTensor& tensor, const Modules& scales) {
  auto found = scales.find(tensor.name);
  if (found == scales.end()) found = scales.find(parent_of(tensor.name));
  return found == scales.end() ? nullptr : &found->second;
}

// Models have parameters of their own named "scale", so floats need a name that leaves no doubt.
bool scales_floats(const Catalog& catalog, const io::StoredTensor& tensor) {
  const std::string& name = tensor.name;
  return std::ranges::any_of(
      std::array{name + "_scale", name + "_scale_inv", name + "_scale_2", name + "_global_scale",
                 fmt::format("{}.pre_quant_scale", parent_of(name))},
      [&](const std::string& scale) { return catalog.entries().contains(scale); });
}

}  // namespace

// Kiln does not quantise activations or the KV cache, so it has no use for their scales.
bool leaves_weights_alone(std::string_view part) {
  constexpr std::string_view kKnown[] = {
      "bias",         "input_scale",       "input_zero_point", "input_global_scale",
      "output_scale", "output_zero_point", "activation_scale", "k_scale",
      "v_scale",      "k_zero_point",      "v_zero_point",     "kv_scale",
      "qscale_act"};
  return std::ranges::find(kKnown, part) != std::end(kKnown);
}

void refuse_layers_with_unknown_parts(Catalog& catalog) {
  Modules layers;
  for (const auto& [name, entry] : catalog.entries()) {
    if (std::holds_alternative<Layer>(entry)) layers[std::string(module_of(name))].push_back(name);
  }
  for (const auto& [name, entry] : catalog.entries()) {
    if (!std::holds_alternative<io::StoredTensor>(entry)) continue;
    const auto owner = find_owner(layers, name);
    if (owner == layers.end() || leaves_weights_alone(name.substr(owner->first.size() + 1)))
      continue;
    for (const std::string& layer : std::exchange(owner->second, {})) {
      catalog.refuse(layer, fmt::format("the tensor {} may change its value, and Kiln does not "
                                        "apply it",
                                        io::quote(name)));
    }
    catalog.mark_as_part(name, owner->first);
  }
}

void refuse_unknown_formats(Catalog& catalog, const std::function<std::string()>& method) {
  Modules scales;
  std::vector<io::StoredTensor> matrices;
  for (const auto& [name, entry] : catalog.entries()) {
    const auto* const tensor = std::get_if<io::StoredTensor>(&entry);
    if (tensor == nullptr || leaves_weights_alone(leaf_of(name))) continue;
    if (is_scale_like(name)) {
      scales[std::string(parent_of(name))].push_back(name);
    } else if (tensor->shape.size() >= 2 ||
               (leaf_of(name) == "weight" && may_hold_codes(*tensor))) {
      matrices.push_back(*tensor);
    }
  }

  std::optional<std::string> format;
  std::map<const TensorNames*, std::string> layer_of_scales;
  for (const io::StoredTensor& matrix : matrices) {
    const TensorNames* const parts = scales_of(matrix, scales);
    if (parts == nullptr || !(may_hold_codes(matrix) || scales_floats(catalog, matrix))) continue;
    if (!format) format = method();
    catalog.refuse(
        matrix.name,
        fmt::format("it is quantised {}, with the scales {}{}",
                    format->empty() ? "in a format that Kiln does not know"
                                    : fmt::format("by {}, which Kiln does not read", *format),
                    io::quote_some(*parts),
                    format->empty() && matrix.dtype == "I8"
                        ? "; a buffer of Paddle or TensorRT-LLM needs its layout named"
                        : ""));
    layer_of_scales.emplace(parts, matrix.name);
  }
  for (const auto& [parts, layer] : layer_of_scales) {
    for (const std::string& part : *parts) catalog.mark_as_part(part, layer);
  }
}

}  // namespace kiln::checkpoint
