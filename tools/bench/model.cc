#include "tools/bench/model.h"

#include <chrono>
#include <functional>
#include <map>
#include <vector>

#include "kiln/by_name.h"

#include "tools/bench/method.h"
#include "tools/conformance/random.h"

namespace kiln::benchmark {
namespace {

constexpr const char* kLlama3Config = R"({
  "model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32,
  "num_key_value_heads": 8, "max_position_embeddings": 131072})";
constexpr const char* kQwen3Config = R"({
  "model_type": "qwen3_moe", "num_hidden_layers": 48, "hidden_size": 2048, "head_dim": 128,
  "num_attention_heads": 32, "max_position_embeddings": 40960, "norm_topk_prob": true})";

class RandomModel final : public decoder::Model {
 public:
  explicit RandomModel(ModelShape shape)
      : Model(decoder::read_config(shape == ModelShape::Qwen3Moe ? kQwen3Config : kLlama3Config)),
        shape_(shape) {}

  bool has(const std::string& name) const override {
    return name.ends_with("ffn_gate_inp.weight") && shape_ == ModelShape::Qwen3Moe;
  }

  Weights read(const std::string& name) override {
    constexpr std::int64_t kWidth = 14336;
    const std::int64_t vocabulary = shape_ == ModelShape::Qwen3Moe ? 151936 : 128256;
    const std::int64_t q = config.heads * config.head_size;
    const std::int64_t kv = config.kv_heads * config.head_size;
    const std::int64_t hidden = config.hidden;
    const std::map<std::string, std::pair<std::int64_t, std::int64_t>> matrices = {
        {"token_embd", {vocabulary, hidden}},
        {"output", {vocabulary, hidden}},
        {"attn_q", {q, hidden}},
        {"attn_k", {kv, hidden}},
        {"attn_v", {kv, hidden}},
        {"attn_output", {hidden, q}},
        {"ffn_gate", {kWidth, hidden}},
        {"ffn_up", {kWidth, hidden}},
        {"ffn_down", {hidden, kWidth}},
        {"ffn_gate_inp", {kExperts, hidden}}};
    const std::string stem = name.substr(0, name.rfind('.'));
    const std::string part = stem.substr(stem.rfind('.') + 1);
    if (const auto found = matrices.find(part); found != matrices.end()) {
      const int layer = name.starts_with("blk.") ? std::stoi(name.substr(4)) : 0;
      return draw({found->second.first, found->second.second, format_of(part, layer)});
    }
    const std::vector<float> ones(
        part == "attn_q_norm" || part == "attn_k_norm" ? config.head_size : hidden, 1);
    return Weights::dense(ones.data(), DType::F32, 1, std::ssize(ones));
  }

  std::pair<Experts, ExpertWeights> read_experts(std::int64_t /*layer*/) override {
    constexpr std::int64_t kWidth = 768;
    const Experts op{.up = {2 * kWidth, config.hidden, {}, kExperts},
                     .down = {config.hidden, kWidth, {}, kExperts}};
    return {op, {draw(op.up), draw(op.down)}};
  }

 private:
  static constexpr std::int64_t kExperts = 128;

  WeightFormat format_of(const std::string& part, int layer) const {
    if (part == "ffn_gate_inp") return WeightFormat::named("f16");
    if (shape_ != ModelShape::Llama3Q4KM) return {.bits = part == "output" ? 8 : 4};
    // The first and the last eighth of the layers have more bits, and every third between them.
    const std::int64_t eighth = config.layers / 8;
    const bool has_more = layer < eighth || layer >= 7 * eighth || (layer - eighth) % 3 == 2;
    return WeightFormat::named(
        part == "output" || (has_more && (part == "attn_v" || part == "ffn_down")) ? "q6_k"
                                                                                   : "q4_k");
  }

  // Layers are alike, but each has its own copy on the device.
  Weights draw(const WeightType& type) {
    const std::string key = to_json(type);
    if (!drawn_.contains(key)) drawn_.emplace(key, conformance::Random(1, key).weights(type));
    return drawn_.at(key);
  }

  ModelShape shape_;
  std::map<std::string, Weights> drawn_;
};

// The first run is not counted.
double median_milliseconds(decoder::Decoder& decoder, const std::function<void()>& work) {
  constexpr int kRuns = 5;
  const std::int64_t length = decoder.length();
  std::vector<double> times;
  for (int run = 0; run <= kRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (run > 0) times.push_back(time.count());
    decoder.rewind(length);
  }
  return median(times);
}

}  // namespace

std::unique_ptr<decoder::Model> random_model(ModelShape shape) {
  return std::make_unique<RandomModel>(shape);
}

void fill_context(decoder::Decoder& decoder, std::int64_t tokens) {
  constexpr std::int64_t kPrime = 7919;
  std::vector<std::int32_t> ids(tokens);
  for (std::int64_t i = 0; i < tokens; ++i)
    ids[i] = static_cast<std::int32_t>(i * kPrime % decoder.vocabulary());
  if (tokens > 0) decoder.feed(ids);
}

double time_prompt(decoder::Decoder& decoder, std::int64_t tokens) {
  return median_milliseconds(decoder, [&] { fill_context(decoder, tokens); });
}

double time_token(decoder::Decoder& decoder, std::int64_t tokens) {
  const auto generate = [&] {
    std::int32_t id = 0;
    for (std::int64_t i = 0; i < tokens; ++i) id = decoder.feed({&id, 1});
  };
  return median_milliseconds(decoder, generate) / static_cast<double>(tokens);
}

}  // namespace kiln::benchmark
