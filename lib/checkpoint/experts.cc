#include "lib/checkpoint/experts.h"

#include <algorithm>
#include <array>
#include <set>

#include "kiln/shard.h"

#include "lib/checkpoint/names.h"
#include "lib/io/json_node.h"
#include "lib/support/error.h"
#include "lib/weights/codes/code.h"
#include "lib/weights/planes.h"
#include "lib/weights/type.h"

namespace kiln::checkpoint {
namespace {

struct Naming {
  std::string_view gate;  // Empty if up holds it, or if there is none.
  std::string_view up;
  std::string_view down;
  bool gated = true;
};

// Those without a gate come last, since their names are among those of the others.
constexpr std::array<Naming, 9> kNamings = {{{"gate_proj", "up_proj", "down_proj"},
                                             {"w1", "w3", "w2"},
                                             {"", "gate_up_proj", "down_proj"},
                                             {"", "up_gate_proj", "down_proj"},
                                             {"", "input_linear", "output_linear"},
                                             {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"},
                                             {"", "ffn_gate_up_exps", "ffn_down_exps"},
                                             {"", "up_proj", "down_proj", false},
                                             {"", "ffn_up_exps", "ffn_down_exps", false}}};

// "up" for "up.weight", and for the experts "up.weight.7" and "up.7".
std::string_view module_holding(std::string_view tensor) {
  const std::string_view matrix = ends_in_index(tensor) ? parent_of(tensor) : tensor;
  return leaf_of(matrix) == "weight" ? parent_of(matrix) : matrix;
}

std::string child(std::string_view parent, const auto& leaf) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".", leaf);
}

// The stack `leaf` of a layer, or that matrix of each of its experts; none if there is neither.
std::vector<std::string> modules_of(const Catalog& catalog, std::string_view layer,
                                    std::string_view leaf) {
  const std::string stack = child(layer, leaf);
  if (catalog.has(stack))
    return catalog.info(stack).shape.size() == 3 ? std::vector{stack} : std::vector<std::string>();
  std::vector<std::string> modules;
  if (!has_stem(leaf_of(layer), {"expert"})) return modules;
  for (std::string next; catalog.has(next = child(child(layer, modules.size()), leaf));)
    modules.push_back(next);
  return modules;
}

const Naming* naming_of(const Catalog& catalog, std::string_view layer) {
  const auto* const found = std::ranges::find_if(kNamings, [&](const Naming& naming) {
    return std::ranges::all_of(std::array{naming.down, naming.up, naming.gate},
                               [&](std::string_view leaf) {
                                 return leaf.empty() || !modules_of(catalog, layer, leaf).empty();
                               });
  });
  return found == kNamings.end() ? nullptr : found;
}

std::string find_layer(const Catalog& catalog, std::string_view given) {
  for (const std::string& layer :
       {std::string(given), child(given, "experts"), child(given, "switch_mlp"),
        std::string(leaf_of(given) == "experts" || leaf_of(given) == "ffn" ? parent_of(given)
                                                                           : given)}) {
    if (naming_of(catalog, layer) != nullptr) return layer;
  }
  const std::vector<std::string> all = expert_layers(catalog);
  fail(ErrorCode::InvalidArgument, "'{}': it has no layer of experts {}; it holds {}",
       catalog.path().string(), io::quote(given), all.empty() ? "none" : io::quote_some(all));
}

struct Stack {
  std::vector<std::string> modules;
  PendingWeights weights;
  std::vector<std::string> biases{};  // One for each module, or none.
};

Stack open_projection(const Catalog& catalog, std::string_view layer, std::string_view leaf) {
  Stack stack{modules_of(catalog, layer, leaf), {}};
  std::vector<PendingWeights> parts;
  for (const std::string& module : stack.modules) {
    parts.push_back(catalog.open(module));
    for (const std::string& bias : {module + ".bias", module + "_bias"}) {
      if (catalog.entries().contains(bias)) stack.biases.push_back(bias);
    }
  }
  catalog.naming_layer(child(layer, leaf), [&] {
    require(stack.biases.empty() || stack.biases.size() == parts.size(),
            "it has {} biases for {} matrices", stack.biases.size(), parts.size());
    require(parts.size() == 1 || parts[0].type.experts == 1, "each of its experts is a stack");
    stack.weights = parts.size() == 1 ? parts[0] : open_stack(parts);
  });
  return stack;
}

std::vector<float> read_biases(const Catalog& catalog, const Stack& stack) {
  const WeightType& type = stack.weights.type;
  std::vector<float> all;
  for (const std::string& name : stack.biases) {
    const io::Tensor bias = catalog.tensor(name);
    const io::Shape wanted = stack.biases.size() > 1 || bias.shape().size() < 2
                                 ? io::Shape{type.n}
                                 : io::Shape{type.experts, type.n};
    require(
        bias.shape() == wanted && (wanted.size() == 2 || std::ssize(stack.biases) == type.experts),
        "the bias {} has the shape {}, but its {} experts have {} outputs", io::quote(name),
        io::format_shape(bias.shape()), type.experts, type.n);
    std::ranges::copy(bias.to_floats(), std::back_inserter(all));
  }
  return all;
}

void transpose(PendingWeights& stack) {
  const WeightType stored = stack.type;
  const std::optional<DType> dtype = code_of(stored.format).dense;
  if (!dtype)
    fail(ErrorCode::Unsupported,
         "its matrices are quantised as [K, N], which Kiln cannot turn around");
  std::swap(stack.type.n, stack.type.k);
  stack.read = [stored, dtype, type = stack.type, read = stack.read] {
    const Weights source = read();
    return make_weights(type, [&](const Plane& /*plane*/, std::span<std::byte> bytes) {
      const std::size_t size = bytes.size() / type.experts;
      for (std::size_t first = 0; first < bytes.size(); first += size) {
        const io::Tensor matrix(*dtype, {stored.n, stored.k},
                                std::as_bytes(source.codes()).subspan(first, size), nullptr);
        std::ranges::copy(matrix.transposed().bytes(), &bytes[first]);
      }
    });
  };
}

// Nothing if the two cannot be one matrix. With activation orders they stay apart, since their
// types do not show whether the orders agree.
std::optional<WeightType> joined_type(const WeightType& gate, const WeightType& up) {
  try {
    return up.format.ordered ? std::nullopt : std::optional(concat_outputs(std::array{gate, up}));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<float> join_rows(const std::vector<float>& left, const std::vector<float>& right,
                             std::int64_t cols) {
  std::vector<float> joined;
  for (std::size_t first = 0; first < left.size(); first += cols) {
    for (const std::vector<float>* half : {&left, &right})
      std::copy_n(&(*half)[first], cols, std::back_inserter(joined));
  }
  return joined;
}

// Only gpt-oss interleaves gate and up. Without a config, its biases or its format identify it.
bool is_interleaved(const Catalog& catalog, const Naming& naming, const Stack& up) {
  if (naming.up != "gate_up_proj") return false;
  const io::Json config = io::Json::parse(catalog.metadata(), nullptr, /*allow_exceptions=*/false);
  if (config.contains("model_type")) return config["model_type"] == "gpt_oss";
  return !up.biases.empty() || up.weights.type.format == WeightFormat::named("mxfp4");
}

// A module that is named for its experts holds nothing else. Others hold the router too.
void refuse_leftovers(const Catalog& catalog, const std::string& layer,
                      std::span<const Stack> stacks) {
  std::set<std::string, std::less<>> modules;
  std::set<std::string> biases;
  for (const Stack& stack : stacks) {
    modules.insert(stack.modules.begin(), stack.modules.end());
    biases.insert(stack.biases.begin(), stack.biases.end());
  }
  const bool holds_only_experts = has_stem(leaf_of(layer), {"expert", "switch"});
  const std::string start = child(layer, "");
  for (auto each = catalog.entries().lower_bound(start);
       each != catalog.entries().end() && each->first.starts_with(start); ++each) {
    const std::string& name = each->first;
    const bool is_used = biases.contains(name) || modules.contains(module_holding(name));
    const bool belongs =
        holds_only_experts || std::ranges::any_of(modules, [&](const std::string& module) {
          return name.starts_with(module);
        });
    if (!belongs || is_used || (leaf_of(name) != "bias" && leaves_weights_alone(leaf_of(name))))
      continue;
    fail(ErrorCode::Unsupported, "the tensor {} may change its value, and Kiln does not apply it",
         io::quote(name));
  }
}

// `stacks` are up, down and perhaps the gate.
PendingExperts assemble(const Catalog& catalog, const Naming& naming, std::vector<Stack> stacks) {
  PendingExperts result;
  const WeightType up = stacks[0].weights.type;
  const WeightType down = stacks[1].weights.type;
  // A fused gate and up fits its down only one way round, so the shapes show a transposed layer.
  const std::int64_t halves = naming.gated && naming.gate.empty() ? 2 : 1;
  result.is_transposed = halves == 2 && up.k == 2 * down.n && up.n == down.k;
  for (Stack& stack : stacks) {
    if (result.is_transposed) transpose(stack.weights);
    result.matrices.insert(result.matrices.end(), stack.modules.begin(), stack.modules.end());
    require(stack.weights.type.experts == up.experts, "its projections have {} and {} experts",
            up.experts, stack.weights.type.experts);
  }
  require(result.is_transposed || (up.n == halves * down.k && up.k == down.n),
          "its {} is {} x {}, which does not fit its {} of {} x {}", naming.up, up.n, up.k,
          naming.down, down.n, down.k);

  Experts& op = result.op;
  op = {.up = stacks[0].weights.type,
        .down = stacks[1].weights.type,
        .activation = Formula::named(naming.gated ? "swiglu" : "relu2"),
        .up_bias = !stacks[0].biases.empty(),
        .down_bias = !stacks[1].biases.empty()};
  if (naming.gated)
    op.pairing =
        is_interleaved(catalog, naming, stacks[0]) ? Pairing::Interleaved : Pairing::GateFirst;
  if (stacks.size() > 2) {
    const WeightType& gate = stacks[2].weights.type;
    require(gate.n == up.n && gate.k == up.k && stacks[2].biases.empty() != op.up_bias,
            "its {} and its {} differ in their shapes or in having a bias", naming.gate, naming.up);
    const std::optional<WeightType> joined = joined_type(gate, up);
    op.up = joined.value_or(up);
    if (!joined) op.gate = gate;
  }
  result.read = [&catalog, stacks, joins = !op.gate] {
    ExpertWeights weights{stacks[0].weights.read(), stacks[1].weights.read(), std::nullopt,
                          read_biases(catalog, stacks[0]), read_biases(catalog, stacks[1])};
    if (stacks.size() == 2) return weights;
    weights.gate = stacks[2].weights.read();
    weights.gate_bias = read_biases(catalog, stacks[2]);
    if (!joins) return weights;
    weights.up_bias =
        join_rows(std::exchange(weights.gate_bias, {}), weights.up_bias, weights.up.type().n);
    weights.up = concat_outputs(std::array{*std::exchange(weights.gate, {}), weights.up});
    return weights;
  };
  return result;
}

}  // namespace

std::vector<std::string> expert_layers(const Catalog& catalog) {
  std::set<std::string> candidates;
  for (const auto& [name, entry] : catalog.entries()) {
    const std::string_view module = module_holding(name);
    if (std::ranges::count(kNamings, leaf_of(module), &Naming::down) == 0) continue;
    const std::string_view owner = parent_of(module);
    candidates.emplace(ends_in_index(owner) && has_stem(leaf_of(parent_of(owner)), {"expert"})
                           ? parent_of(owner)
                           : owner);
  }
  std::erase_if(candidates,
                [&](const std::string& layer) { return naming_of(catalog, layer) == nullptr; });
  return {candidates.begin(), candidates.end()};
}

PendingExperts open_experts(const Catalog& catalog, std::string_view layer) {
  const std::string name = find_layer(catalog, layer);
  const Naming& naming = *naming_of(catalog, name);
  std::vector<Stack> stacks;
  for (const std::string_view leaf : {naming.up, naming.down, naming.gate}) {
    if (!leaf.empty()) stacks.push_back(open_projection(catalog, name, leaf));
  }
  PendingExperts result = catalog.naming_layer(name, [&] {
    refuse_leftovers(catalog, name, stacks);
    return assemble(catalog, naming, stacks);
  });
  result.read = [&catalog, name, read = result.read] { return catalog.naming_layer(name, read); };
  return result;
}

}  // namespace kiln::checkpoint
