// The keys and their defaults are those of Transformers.

#include "tools/decoder/config.h"

#include <map>

#include "tools/decoder/settings.h"

namespace kiln::decoder {
namespace {

// For each type of model, what a config.json may leave out.
constexpr const char* kDefaults = R"({
  "llama": {"max_position_embeddings": 2048},
  "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
  "mixtral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-5,
              "rope_theta": 1e6, "num_experts_per_tok": 2},
  "qwen2": {"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096},
  "qwen3": {"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096,
            "head_dim": 128},
  "qwen3_moe": {"max_position_embeddings": 32768, "num_key_value_heads": 4, "sliding_window": 4096,
                "num_experts_per_tok": 8},
  "granite": {"max_position_embeddings": 2048},
  "granitemoe": {"max_position_embeddings": 2048, "num_experts_per_tok": 2},
  "gpt_oss": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 128,
              "head_dim": 64, "rms_norm_eps": 1e-5, "rope_theta": 150000, "num_experts_per_tok": 4,
              "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                                  "original_max_position_embeddings": 4096}}})";

// Keys by which variants of these models differ, and the one value that each may have.
constexpr const char* kFixed = R"({
  "is_causal": true, "use_bidirectional_attention": false, "partial_rotary_factor": 1,
  "rope_interleaved": false, "use_mrope": false, "no_rope_layers": null, "alibi": false,
  "attn_logit_softcapping": null, "final_logit_softcapping": null, "clip_qkv": null,
  "attention_chunk_size": null, "dual_chunk_attention_config": null, "swiglu_limit": 7})";

Settings with_defaults(const Settings& given) {
  const Json all = Json::parse(kDefaults);
  const auto type = given.get<std::string>("model_type");
  if (!all.contains(type)) {
    std::vector<std::string> types;
    for (const auto& [known, defaults] : all.items()) types.push_back(known);
    throw unsupported("the model's type is '{:.80}', but the decoder runs only {}", type,
                      fmt::join(types, ", "));
  }
  const Json fixed = Json::parse(kFixed);
  for (const auto& [key, value] : fixed.items()) {
    if (given.has(key) && given.json()[key] != value) throw given.refusal(key);
  }
  Json json = all[type];
  json.update(given.json());
  return Settings(json);
}

std::vector<std::optional<std::int64_t>> read_windows(const Settings& model, std::int64_t layers) {
  const auto type = model.get<std::string>("model_type");
  const bool is_qwen = type.starts_with("qwen");
  const bool slides =
      model.has("sliding_window") && (!is_qwen || model.get<bool>("use_sliding_window", false));
  if (slides && (type == "llama" || type.starts_with("granite")))
    throw model.refusal("sliding_window");
  const bool by_layer = type == "gpt_oss" || type == "qwen2" || type == "qwen3";
  const auto kinds = model.get<std::vector<std::string>>("layer_types", std::vector<std::string>{});
  if (model.has("layer_types") && std::ssize(kinds) != layers) throw model.refusal("layer_types");

  std::vector<std::optional<std::int64_t>> windows(layers);
  for (std::int64_t i = 0; i < layers; ++i) {
    bool has_window =
        slides && (!by_layer ||
                   (is_qwen ? i >= model.get<std::int64_t>("max_window_layers", 28) : i % 2 == 0));
    if (!kinds.empty()) {
      if (by_layer) has_window = slides && kinds[i] == "sliding_attention";
      if (kinds[i] != (has_window ? "sliding_attention" : "full_attention"))
        throw model.refusal("layer_types");
    }
    if (has_window) windows[i] = model.count("sliding_window");
  }
  return windows;
}

std::string read_activation(const Settings& model) {
  const std::map<std::string, std::string> gated = {{"silu", "swiglu"},
                                                    {"swish", "swiglu"},
                                                    {"gelu", "geglu"},
                                                    {"gelu_pytorch_tanh", "geglu_tanh"}};
  const auto found = gated.find(model.get<std::string>("hidden_act", "silu"));
  if (found == gated.end()) throw model.refusal("hidden_act");
  return model.json()["model_type"] == "gpt_oss" ? "swigluoai_and_mul" : found->second;
}

}  // namespace

Config read_config(const std::string& metadata) {
  const Settings file(Json::parse(metadata));
  Config config{.is_gguf = file.has("general.architecture")};
  const Settings model = with_defaults(config.is_gguf ? Settings(translate_gguf(file)) : file);
  const auto type = model.get<std::string>("model_type");
  const auto factor = [&](const char* key) { return static_cast<float>(model.positive(key, 1)); };

  config.prefers_bf16 =
      model.get<std::string>(model.has("dtype") ? "dtype" : "torch_dtype", "") == "bfloat16";
  config.layers = model.count("num_hidden_layers", {}, /*most=*/4096);
  config.hidden = model.count("hidden_size");
  config.heads = model.count("num_attention_heads");
  config.kv_heads = model.count("num_key_value_heads", config.heads);
  config.head_size = model.count("head_dim", config.hidden / config.heads, /*most=*/256);
  config.most_positions = model.count("max_position_embeddings");
  config.tied_head = model.get<bool>("tie_word_embeddings", false);
  config.epsilon = model.get<float>("rms_norm_eps", 1e-6F);
  config.activation = read_activation(model);
  config.qk_norm = type.starts_with("qwen3");
  config.sinks = type == "gpt_oss";
  config.windows = read_windows(model, config.layers);
  config.interleaved = config.is_gguf && !type.starts_with("qwen") && type != "gpt_oss";
  read_rope(model, config);
  config.top_k = model.get<std::int64_t>("num_experts_per_tok", 0);
  config.renormalize = type != "qwen3_moe" || model.get<bool>("norm_topk_prob", false);
  if (type.starts_with("granite")) {
    if (!config.is_gguf || model.has("attention_multiplier"))
      config.attention_scale = factor("attention_multiplier");
    config.embedding_multiplier = factor("embedding_multiplier");
    config.residual_multiplier = factor("residual_multiplier");
    config.logits_divisor = factor("logits_scaling");
  }
  return config;
}

}  // namespace kiln::decoder
