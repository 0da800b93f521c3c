#pragma once

#include <optional>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "tools/decoder/config.h"
#include "tools/decoder/refuse.h"

namespace kiln::decoder {

using Json = nlohmann::json;

/// An object of a config, whose errors name their key. Null counts as absent.
class Settings {
 public:
  explicit Settings(Json json) : json_(std::move(json)) {}

  const Json& json() const { return json_; }
  bool has(const std::string& key) const { return json_.contains(key) && !json_[key].is_null(); }

  template <typename T>
  T get(const std::string& key, std::optional<T> otherwise = {}) const {
    if (!has(key)) return otherwise ? *otherwise : throw invalid("the model has no '{}'", key);
    try {
      return json_[key].get<T>();
    } catch (const Json::exception&) {
      throw refusal(key);
    }
  }

  double positive(const std::string& key, std::optional<double> otherwise = {}) const {
    const auto value = get<double>(key, otherwise);
    return value > 0 && value < 1e30 ? value : throw refusal(key);
  }

  std::int64_t count(const std::string& key, std::optional<std::int64_t> otherwise = {},
                     std::int64_t most = 1 << 24) const {
    const auto value = get<std::int64_t>(key, otherwise);
    return value >= 1 && value <= most && (!has(key) || json_[key] == value) ? value
                                                                             : throw refusal(key);
  }

  Error refusal(const std::string& key) const {
    return unsupported(
        "the model sets '{}' to {:.80}, which the decoder cannot apply", key,
        json_.value(key, Json()).dump(-1, ' ', true, Json::error_handler_t::replace));
  }

 private:
  Json json_;
};

/// The keys of a GGUF file, as a config.json would have them.
Json translate_gguf(const Settings& file);

/// Sets the frequencies and the amplitude.
void read_rope(const Settings& model, Config& config);

}  // namespace kiln::decoder
