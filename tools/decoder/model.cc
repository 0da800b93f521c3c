#include "tools/decoder/model.h"

#include <algorithm>
#include <array>
#include <set>

#include "kiln/checkpoint.h"

#include "tools/decoder/refuse.h"

namespace kiln::decoder {
namespace {

// A part of GGUF's name, and what other files have in its place. They are applied in this order.
constexpr auto kSpellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"blk.", "model.layers."},
    {"token_embd.", "model.embed_tokens."},
    {"output_norm.", "model.norm."},
    {".attn_norm.", ".input_layernorm."},
    {".attn_q.", ".self_attn.q_proj."},
    {".attn_k.", ".self_attn.k_proj."},
    {".attn_v.", ".self_attn.v_proj."},
    {".attn_output.", ".self_attn.o_proj."},
    {".attn_q_norm.", ".self_attn.q_norm."},
    {".attn_k_norm.", ".self_attn.k_norm."},
    {".attn_sinks.weight", ".self_attn.sinks"},
    {".ffn_norm.", ".post_attention_layernorm."},
    {".ffn_norm.", ".post_attention_norm."},
    {".ffn_gate.", ".mlp.gate_proj."},
    {".ffn_up.", ".mlp.up_proj."},
    {".ffn_down.", ".mlp.down_proj."},
    {".ffn_gate_inp.", ".mlp.gate."},
    {".ffn_gate_inp.", ".mlp.router."},
    {".ffn_gate_inp.", ".block_sparse_moe.gate."},
    {".ffn_gate_inp.", ".block_sparse_moe.router."},
    {".ffn_gate_inp.", ".block_sparse_moe.router.layer."},
    {"output.", "lm_head."},
});

class StoredModel final : public Model {
 public:
  explicit StoredModel(Checkpoint checkpoint)
      : Model(read_config(checkpoint.metadata())), checkpoint_(std::move(checkpoint)) {
    for (const std::string& name : checkpoint_.names()) names_.insert(name);
    unread_ = names_;
  }

  bool has(const std::string& name) const override { return names_.contains(stored_name(name)); }

  Weights read(const std::string& name) override {
    const std::string stored = stored_name(name);
    unread_.erase(stored);
    if (checkpoint_.info(stored).shape.size() != 1) return checkpoint_.weights(stored);
    const DenseTensor vector = checkpoint_.tensor(stored);
    return Weights::dense(vector.data.get(), vector.dtype, 1, vector.shape[0]);
  }

  std::pair<Experts, ExpertWeights> read_experts(std::int64_t layer) override {
    const std::string prefix =
        fmt::format("{}.{}.", config.is_gguf ? "blk" : "model.layers", layer);
    const auto found = std::ranges::find_if(
        expert_layers_, [&](const std::string& name) { return (name + ".").starts_with(prefix); });
    if (found == expert_layers_.end())
      throw invalid("layer {} has a router, but no experts", layer);
    std::erase_if(unread_, [&](const std::string& name) {
      const auto is_part = [&](const char* part) { return name.find(part) != std::string::npos; };
      return name.starts_with(prefix) &&
             std::ranges::any_of(std::array{".experts.", "_exps.", "put_linear."}, is_part);
    });
    return {checkpoint_.experts(*found), checkpoint_.expert_weights(*found)};
  }

  void check_all_read() const override {
    for (const std::string& name : unread_) {
      // Old checkpoints have what the config implies.
      if (!name.ends_with("rotary_emb.inv_freq"))
        throw unsupported("the model has the tensor '{:.200}', which the decoder cannot apply",
                          name);
    }
  }

 private:
  // The file's spelling of a GGUF name, or else the spelling that an error should show.
  std::string stored_name(const std::string& name) const {
    std::vector<std::string> spellings = {name};
    for (const auto& [ours, theirs] : kSpellings) {
      for (std::string each : std::vector(spellings)) {
        const std::size_t place = each.find(ours);
        if (place != std::string::npos && (place == 0 || ours.starts_with('.')))
          spellings.push_back(each.replace(place, ours.size(), theirs));
      }
    }
    const auto found = std::ranges::find_if(
        spellings, [&](const std::string& each) { return names_.contains(each); });
    if (found != spellings.end()) return *found;
    return config.is_gguf ? name : spellings[std::min<std::size_t>(3, spellings.size() - 1)];
  }

  Checkpoint checkpoint_;
  std::vector<std::string> expert_layers_ = checkpoint_.expert_layers();
  std::set<std::string> names_;
  std::set<std::string> unread_;
};

}  // namespace

std::unique_ptr<Model> open_model(const std::filesystem::path& path) {
  return std::make_unique<StoredModel>(Checkpoint(path, WeightForm::Native));
}

}  // namespace kiln::decoder
