#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "kiln/ops/experts.h"
#include "kiln/weights.h"

#include "tools/decoder/config.h"

namespace kiln::decoder {

/// A model's tensors, by their names in a GGUF file, such as "blk.0.attn_q.weight".
class Model {
 public:
  explicit Model(Config settings) : config(std::move(settings)) {}
  virtual ~Model() = default;

  virtual bool has(const std::string& name) const = 0;
  /// A vector is a matrix of one row.
  virtual Weights read(const std::string& name) = 0;
  virtual std::pair<Experts, ExpertWeights> read_experts(std::int64_t layer) = 0;
  /// Throws if the model has a tensor that was never read.
  virtual void check_all_read() const {}

  Config config;
};

/// A Hugging Face directory or a GGUF file.
std::unique_ptr<Model> open_model(const std::filesystem::path& path);

}  // namespace kiln::decoder
