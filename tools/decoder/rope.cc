// A scaled RoPE divides its slow frequencies by a factor and keeps its fast ones. The types differ
// in the ramp between those.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <set>

#include "tools/decoder/settings.h"

namespace kiln::decoder {
namespace {

// How far a pair is divided, from 0 to 1 once it is clamped.
using Ramp = std::function<double(double pair, double frequency)>;

Ramp llama3_ramp(const Settings& rope, double trained_turn) {
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  return [=](double /*pair*/, double frequency) {
    return (high - trained_turn * frequency) / std::max(high - low, 1e-9);
  };
}

Ramp yarn_ramp(const Settings& rope, double trained_turn, double theta, double size) {
  const auto pair_with = [&](double turns) {
    return size / 2 * std::log(trained_turn / turns) / std::log(theta);
  };
  double low = pair_with(rope.positive("beta_fast", 32));
  double high = pair_with(rope.positive("beta_slow", 1));
  if (rope.get<bool>("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, size - 1);
  return [=](double pair, double /*frequency*/) {
    return (pair - low) / (high == low ? 1e-3 : high - low);
  };
}

double yarn_amplitude(const Settings& rope, double factor) {
  const auto gain = [&](double scale) { return 1 + 0.1 * scale * std::log(std::max(factor, 1.0)); };
  const auto own = rope.get<double>("mscale", 0);
  const auto all = rope.get<double>("mscale_all_dim", 0);
  return rope.positive("attention_factor", own != 0 && all != 0 ? gain(own) / gain(all) : gain(1));
}

}  // namespace

void read_rope(const Settings& model, Config& config) {
  const std::string key = model.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  const Settings rope(model.get<Json::object_t>(key, Json::object_t{}));
  const std::set<std::string> known = {"rope_type",
                                       "type",
                                       "rope_theta",
                                       "factor",
                                       "original_max_position_embeddings",
                                       "low_freq_factor",
                                       "high_freq_factor",
                                       "beta_fast",
                                       "beta_slow",
                                       "truncate",
                                       "attention_factor",
                                       "mscale",
                                       "mscale_all_dim"};
  for (const auto& [name, value] : rope.json().items()) {
    if (!known.contains(name) && rope.has(name) && (name != "partial_rotary_factor" || value != 1))
      throw rope.refusal(name);
  }
  const std::string type_key = rope.has("rope_type") ? "rope_type" : "type";
  const auto type = rope.get<std::string>(type_key, "default");
  const double theta = rope.positive("rope_theta", model.positive("rope_theta", 1e4));
  const auto size = static_cast<double>(config.head_size);
  const std::string length_key = "original_max_position_embeddings";
  const double trained =
      model.positive(length_key, rope.positive(length_key, config.most_positions));
  const double trained_turn = trained / (2 * std::numbers::pi);

  Ramp ramp = [](double /*pair*/, double /*frequency*/) { return 1.0; };
  if (type == "llama3") {
    ramp = llama3_ramp(rope, trained_turn);
  } else if (type == "yarn") {
    ramp = yarn_ramp(rope, trained_turn, theta, size);
  } else if (type != "default" && type != "linear") {
    throw rope.refusal(type_key);
  }
  const double factor = type == "default" ? 1 : rope.positive("factor");
  if (type == "yarn") {
    config.amplitude = yarn_amplitude(rope, factor);
    // Qwen's configs leave this at the length that the model had without YaRN.
    config.most_positions = std::max(config.most_positions,
                                     static_cast<std::int64_t>(std::min(trained * factor, 0x1p24)));
  }
  for (int pair = 0; pair < config.head_size / 2; ++pair) {
    const double frequency = std::pow(theta, -2 * pair / size);
    config.frequencies.push_back(
        std::lerp(frequency, frequency / factor, std::clamp(ramp(pair, frequency), 0.0, 1.0)));
  }
}

}  // namespace kiln::decoder
