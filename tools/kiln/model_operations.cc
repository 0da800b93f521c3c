#include "tools/kiln/model_operations.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <glog/logging.h>
#include <nlohmann/json.hpp>

#include "kiln/shard.h"

#include "lib/io/tensor.h"
#include "lib/ops/definition.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"

namespace kiln::cli {
namespace {

// Layers that take the same x, by the ends of their names.
struct Siblings {
  std::vector<std::string_view> names;
  bool gated;
};

std::array<Siblings, 7> known_siblings() {
  return {{{{"gate_proj", "up_proj"}, true},
           {{"gate_up_proj"}, true},
           {{"ffn_gate", "ffn_up"}, true},
           {{"w1", "w3"}, true},
           {{"q_proj", "k_proj", "v_proj"}, false},
           {{"attn_q", "attn_k", "attn_v"}, false},
           {{"wq", "wk", "wv"}, false}}};
}

// A file does not always tell whether the model adds a bias.
struct Layer {
  WeightType weights;
  bool may_have_bias;
  bool may_lack_bias;
};

using Layers = std::map<std::string, Layer>;

std::string without(std::string_view suffix, const std::string& name) {
  return name.substr(0, name.size() - (name.ends_with(suffix) ? suffix.size() : 0));
}

// GPTQ's packers store such a bias for a layer that has none.
bool is_all_zeros(const Checkpoint& model, const std::string& name) {
  const std::optional<DType> dtype = model.info(name).dtype;
  if (!dtype || !is_float(*dtype)) return false;
  const DenseTensor dense = model.tensor(name);
  const std::span bytes(dense.data.get(), io::byte_count(dense.shape, size_of(dense.dtype)));
  return std::ranges::all_of(io::Tensor(dense.dtype, dense.shape, bytes, nullptr).to_floats(),
                             [](float value) { return value == 0; });
}

// A bias that is tied to another parameter, as that of BERT's head is, may be stored under the
// other's name, and so beside no weight.
std::set<io::Shape> shapes_of_lone_biases(const Checkpoint& model,
                                          const std::set<std::string>& names) {
  std::set<io::Shape> shapes;
  for (const std::string& name : names) {
    if (name.ends_with("bias") && !names.contains(without("bias", name) + "weight"))
      shapes.insert(model.info(name).shape);
  }
  return shapes;
}

// The quantised layers, by their names without ".weight".
Layers layers_of(const Checkpoint& model) {
  const std::vector<std::string> list = model.names();
  const std::set<std::string> names(list.begin(), list.end());
  const std::set<io::Shape> lone_biases = shapes_of_lone_biases(model, names);
  Layers layers;
  for (const std::string& name : names) {
    const LayerInfo info = model.info(name);
    if (!info.reason.empty())
      LOG(WARNING) << "there is no kernel for " << name << ": " << info.reason;
    if (!info.type) continue;
    const std::string stem = without(".weight", name);
    const bool has_bias = names.contains(stem + ".bias");
    layers[stem] = {.weights = *info.type,
                    .may_have_bias = has_bias || lone_biases.contains({info.type->n}),
                    .may_lack_bias = !has_bias || is_all_zeros(model, stem + ".bias")};
  }
  return layers;
}

// Nothing unless `name` is the first of `siblings`, and the others are there and alike.
std::optional<Layer> join(const Layers& layers, const std::string& name, const Siblings& siblings) {
  const std::string parent = name.substr(0, name.rfind('.') + 1);
  if (name.substr(parent.size()) != siblings.names[0]) return std::nullopt;
  Layer joined = layers.at(name);
  for (const std::string_view sibling : std::span(siblings.names).subspan(1)) {
    const auto found = layers.find(parent + std::string(sibling));
    if (found == layers.end()) return std::nullopt;
    const auto& [type, may_have_bias, may_lack_bias] = found->second;
    try {
      joined.weights = concat_outputs(std::array{joined.weights, type});
    } catch (const Error&) {
      return std::nullopt;
    }
    joined.may_have_bias = joined.may_have_bias || may_have_bias;
    joined.may_lack_bias = joined.may_lack_bias && may_lack_bias;
  }
  return joined;
}

// The weights do not tell the activation, so by default these are all that kiln.torch fuses.
std::vector<Formula> gated_activations(const ModelUse& use) {
  if (use.activation) return {*use.activation};
  return {Formula::named("swiglu"), Formula::named("geglu"), Formula::named("geglu_tanh")};
}

// Keyed by their text, so that layers of the same type count once.
std::map<std::string, Gemv> whole_gemvs(const Layers& layers, const ModelUse& use) {
  std::map<std::string, Gemv> gemvs;
  const auto insert = [&](const Layer& layer, const std::optional<Formula>& activation) {
    for (const bool bias : {false, true}) {
      const Gemv op{.weights = layer.weights,
                    .dtype = use.dtype,
                    .bias = bias,
                    .activation = activation,
                    .int8_activations = use.int8_activations};
      if (bias ? layer.may_have_bias : layer.may_lack_bias) gemvs.emplace(to_string(op), op);
    }
  };
  const std::vector<Formula> activations = gated_activations(use);
  for (const auto& [name, layer] : layers) {
    insert(layer, std::nullopt);
    for (const Siblings& siblings : known_siblings()) {
      const std::optional<Layer> joined = join(layers, name, siblings);
      if (!joined) continue;
      if (siblings.gated) {
        for (const Formula& activation : activations) insert(*joined, activation);
      } else {
        insert(*joined, std::nullopt);
      }
    }
  }
  return gemvs;
}

void add(const Gemv& op, std::vector<Operation>& ops) {
  ops.emplace_back(op);
  ops.emplace_back(Gemm{op});
  ops.emplace_back(Dequantize{op, op.dtype});
  if (op.activation) ops.emplace_back(Activation{*op.activation, op.weights.n, op.dtype});
  if (op.weights.format.ordered) std::get<Gemv>(ops.emplace_back(op)).gather_once = true;
}

// A layer does not tell which way its engine splits it, so a way that is impossible is no error.
void add_shards(const Gemv& op, Split split, int ranks, std::vector<Operation>& ops) {
  std::vector<Gemv> parts;
  try {
    for (int rank = 0; rank < ranks; ++rank) parts.push_back(shard(op, {split, rank, ranks}));
  } catch (const Error& error) {
    LOG(INFO) << "not split among " << ranks << " ranks: " << error.what();
    return;
  }
  for (const Gemv& part : parts) add(part, ops);
}

// Configs of several towers have it one level down, and GGUF puts the architecture before it.
std::optional<std::int64_t> find_top_k(const nlohmann::json& config) {
  for (const auto& [key, value] : config.items()) {
    const bool names_it =
        std::ranges::any_of(std::array{"num_experts_per_tok", "experts_per_token", "top_k_experts",
                                       "moe_k", "moe_topk", ".expert_used_count"},
                            [&](const char* end) { return key.ends_with(end); });
    if (names_it && value.is_number_integer()) return value.get<std::int64_t>();
  }
  return config.contains("text_config") ? find_top_k(config["text_config"]) : std::nullopt;
}

// Keyed by their text. The weights tell only whether there is a gate.
std::map<std::string, Experts> whole_mixtures(const Checkpoint& model, const ModelUse& use) {
  std::map<std::string, Experts> mixtures;
  const std::vector<std::string> layers = model.expert_layers();
  if (layers.empty()) return mixtures;
  const auto top_k =
      use.top_k ? use.top_k : find_top_k(nlohmann::json::parse(model.metadata(), nullptr, false));
  for (const std::string& layer : layers) {
    try {
      require(top_k.has_value(), "the model does not say how many a token takes; give --top-k");
      Experts op = model.experts(layer);
      op.top_k = *top_k;
      op.dtype = use.dtype;
      op.int8_activations = use.int8_activations;
      if (op.up_bias && op.activation.gated()) op.activation = Formula::named("swigluoai_and_mul");
      op.activation = use.activation.value_or(op.activation);
      validate(op);
      mixtures.emplace(to_string(op), op);
      op.gemm = true;
      mixtures.emplace(to_string(op), op);
    } catch (const Error& error) {
      LOG(WARNING) << "there is no kernel for the experts " << layer << ": " << error.what();
    }
  }
  return mixtures;
}

void add_shards(const Experts& op, ExpertSplit split, int ranks, std::vector<Operation>& ops) {
  try {
    for (int rank = 0; rank < ranks; ++rank)
      ops.emplace_back(shard_experts(op, {split, rank, ranks}));
  } catch (const Error& error) {
    LOG(INFO) << "not split among " << ranks << " ranks: " << error.what();
  }
}

}  // namespace

std::vector<Operation> operations_of(const Checkpoint& model, const ModelUse& use) {
  std::vector<Operation> ops;
  for (const auto& [text, op] : whole_mixtures(model, use)) {
    ops.emplace_back(op);
    for (const std::int64_t ranks : use.ranks) {
      if (ranks == 1) continue;
      for (const ExpertSplit split : {ExpertSplit::ByExpert, ExpertSplit::ByWidth})
        add_shards(op, split, static_cast<int>(ranks), ops);
    }
  }
  for (const auto& [text, op] : whole_gemvs(layers_of(model), use)) {
    add(op, ops);
    for (const std::int64_t ranks : use.ranks) {
      if (ranks == 1) continue;
      for (const Split split : {Split::Outputs, Split::Inputs})
        add_shards(op, split, static_cast<int>(ranks), ops);
    }
  }
  return ops;
}

}  // namespace kiln::cli
