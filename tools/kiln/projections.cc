#include "tools/kiln/projections.h"

#include <algorithm>
#include <optional>
#include <set>

#include "lib/checkpoint/names.h"
#include "lib/support/error.h"

namespace kiln::cli {
namespace {

using checkpoint::Catalog;
using checkpoint::has_stem;
using checkpoint::has_word;
using checkpoint::leaf_of;
using checkpoint::parent_of;

// Empty if there is no such plain tensor.
io::Shape shape_of(const Catalog& model, const std::string& name) {
  const auto found = model.entries().find(name);
  if (found == model.entries().end()) return {};
  const auto* const tensor = std::get_if<io::StoredTensor>(&found->second);
  return tensor != nullptr ? tensor->shape : io::Shape();
}

std::string within(std::string_view module, std::string_view name) {
  return module.empty() ? std::string(name) : fmt::format("{}.{}", module, name);
}

// Tables are looked up by row, and the others act on each element alone.
bool is_table_or_elementwise(std::string_view module) {
  const std::string_view own = leaf_of(module);
  return module.find("embed") != std::string_view::npos ||
         has_word(module, {"embd", "emb", "embs"}) || own == "shared" || own == "token_types" ||
         module == "transformer.w" ||
         has_word(own, {"wte", "wpe", "bias", "biases", "table", "codebook", "codebooks", "norm",
                        "layernorm", "ln", "lerp", "queries"}) ||
         has_stem(own, {"position"}) || own.ends_with("conv1d");
}

// "gate" names both a router and the first half of a gated block, which has a twin named "up".
bool is_router(const Catalog& model, std::string_view module) {
  const std::string_view own = leaf_of(module);
  if (has_stem(module, {"router"}) || has_word(own, {"gating"})) return true;
  if (own == "gate") {
    const auto shape = [&](std::string_view layer) {
      return shape_of(model, within(parent_of(module), layer) + ".weight");
    };
    return shape("gate") != shape("up") && shape("gate") != shape("up_proj");
  }
  return own.find("gate_inp") != std::string_view::npos || own.ends_with("expert_gate") ||
         own == "moe_gate" || leaf_of(parent_of(module)) == "gate";
}

// Nothing if it is square, or has no bias.
std::optional<bool> transposed_by_bias(const Catalog& model, std::string_view module) {
  const io::Shape matrix = shape_of(model, within(module, "weight"));
  const io::Shape bias = shape_of(model, within(module, "bias"));
  if (matrix.size() != 2 || bias.size() != 1 || matrix[0] == matrix[1]) return std::nullopt;
  if (bias[0] != matrix[0] && bias[0] != matrix[1]) return std::nullopt;
  return bias[0] == matrix[1];
}

// GPT-2 stores layers of these names as [K, N], but many models that took its names do not.
bool has_gpt2_name(std::string_view module) {
  const std::string_view own = leaf_of(module);
  return own == "c_attn" || own == "q_attn" || own == "c_proj" || own == "c_fc";
}

// The layers of a block are all stored one way. A bias tells which, and so does a layer that
// widens.
std::optional<bool> block_is_transposed(const Catalog& model, std::string_view module) {
  std::set<bool> signs;
  if (const std::optional<bool> sign = transposed_by_bias(model, module)) return sign;
  const std::string_view part = parent_of(module);
  for (const std::string& place :
       {std::string(part), within(parent_of(part), "attn"), within(parent_of(part), "mlp")}) {
    for (const char* widening : {"c_attn", "c_fc", "c_fc_0"}) {
      const std::string layer = within(place, widening);
      const io::Shape shape = shape_of(model, layer + ".weight");
      if (shape.size() != 2 || shape[0] == shape[1]) continue;
      signs.insert(transposed_by_bias(model, layer).value_or(shape[1] > shape[0]));
    }
  }
  return signs.size() == 1 ? std::optional(*signs.begin()) : std::nullopt;
}

}  // namespace

bool is_projection(const Catalog& model, const std::string& name) {
  const std::string_view leaf = leaf_of(name);
  // A name without a dot is that of no module's parameter: the file is a bag of matrices.
  const bool bare = leaf == name && !has_word(name, {"log", "pos"});
  if (leaf != "weight" && !leaf.ends_with("proj_weight") && !bare) return false;
  const std::string_view module = leaf == "weight" ? parent_of(name) : name;
  return !is_table_or_elementwise(module) && !is_router(model, module);
}

bool is_transposed(const Catalog& model, const std::string& name) {
  if (leaf_of(name) != "weight") return false;
  const std::string_view module = parent_of(name);
  if (has_gpt2_name(module)) {
    if (const std::optional<bool> transposed = block_is_transposed(model, module))
      return *transposed;
    fail(ErrorCode::InvalidArgument,
         "Kiln cannot tell whether it is [N, K] or, as in GPT-2, [K, N]; add --transpose if it is "
         "[K, N], or quantise it alone, as FILE:NAME");
  }
  require(!transposed_by_bias(model, module).value_or(false),
          "its bias says that it is [K, N], and Kiln cannot tell which other matrices are; add "
          "--transpose if all are, or choose some with --include");
  return false;
}

bool has_transposed_blocks(const Catalog& model) {
  return std::ranges::any_of(std::views::keys(model.entries()), [&](const std::string& name) {
    return has_gpt2_name(parent_of(name)) && block_is_transposed(model, parent_of(name)) == true;
  });
}

}  // namespace kiln::cli
