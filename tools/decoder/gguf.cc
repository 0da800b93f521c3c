#include "tools/decoder/settings.h"

namespace kiln::decoder {
namespace {

constexpr const char* kTypes = R"({
  "llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "qwen3moe": "qwen3_moe",
  "granite": "granite", "granitemoe": "granitemoe", "gpt-oss": "gpt_oss"})";

// Where each key goes in a config.json; nowhere if the tensors tell the same.
constexpr const char* kKeys = R"({
  "block_count": "/num_hidden_layers",
  "context_length": "/max_position_embeddings",
  "embedding_length": "/hidden_size",
  "attention.head_count": "/num_attention_heads",
  "attention.head_count_kv": "/num_key_value_heads",
  "attention.key_length": "/head_dim",
  "attention.layer_norm_rms_epsilon": "/rms_norm_eps",
  "attention.causal": "/is_causal",
  "expert_used_count": "/num_experts_per_tok",
  "rope.freq_base": "/rope_parameters/rope_theta",
  "rope.scaling.type": "/rope_parameters/rope_type",
  "rope.scaling.factor": "/rope_parameters/factor",
  "rope.scaling.original_context_length": "/rope_parameters/original_max_position_embeddings",
  "rope.scaling.yarn_beta_fast": "/rope_parameters/beta_fast",
  "rope.scaling.yarn_beta_slow": "/rope_parameters/beta_slow",
  "vocab_size": "", "feed_forward_length": "", "expert_feed_forward_length": "", "expert_count": "",
  "attention.value_length": "", "rope.dimension_count": "", "rope.scaling.finetuned": ""})";
constexpr const char* kGraniteKeys = R"({
  "attention.scale": "/attention_multiplier", "embedding_scale": "/embedding_multiplier",
  "residual_scale": "/residual_multiplier", "logit_scale": "/logits_scaling"})";

}  // namespace

Json translate_gguf(const Settings& file) {
  const auto architecture = file.get<std::string>("general.architecture");
  const Json types = Json::parse(kTypes);
  if (!types.contains(architecture)) throw file.refusal("general.architecture");
  Json keys = Json::parse(kKeys);
  if (architecture.starts_with("granite")) keys.update(Json::parse(kGraniteKeys));
  const std::string prefix = architecture + ".";
  const std::int64_t head_size =
      file.count(prefix + "attention.key_length", file.count(prefix + "embedding_length") /
                                                      file.count(prefix + "attention.head_count"));
  Json config = {{"model_type", types[architecture]},
                 {"head_dim", head_size},
                 {"num_key_value_heads", nullptr},
                 {"tie_word_embeddings", true},
                 {"norm_topk_prob", true},
                 {"rope_parameters", {{"rope_theta", 1e4}}}};
  if (architecture == "gpt-oss") {
    keys["attention.sliding_window"] = "/sliding_window";
    config["rope_parameters"]["truncate"] = false;
  }
  for (const auto& [key, value] : file.json().items()) {
    if (!key.starts_with(prefix)) continue;
    const auto place = keys.find(key.substr(prefix.size()));
    if (place == keys.end() || (key.ends_with("dimension_count") && value != head_size))
      throw file.refusal(key);
    if (const auto& path = place->get_ref<const std::string&>(); !path.empty())
      config[Json::json_pointer(path)] = value;
  }
  // In llama.cpp, a factor with no type is linear.
  Json& rope = config["rope_parameters"];
  if (!rope.contains("rope_type") && rope.contains("factor")) rope["rope_type"] = "linear";
  if (rope.contains("rope_type") && rope["rope_type"] == "none") rope["rope_type"] = "default";
  return config;
}

}  // namespace kiln::decoder
