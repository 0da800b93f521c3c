#pragma once

// A host that runs a whole model on Kiln's public API. docs/decoder.md describes it.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/graph.h"
#include "kiln/kernel.h"

#include "tools/decoder/network.h"

namespace kiln::decoder {

/// The most tokens of a prompt that are launched at once.
inline constexpr std::int64_t kPromptRows = 512;

/// How the kernels of `step` are compiled.
CompileOptions options_for(const Step& step, CompileOptions options);

/// One sequence of a model. One thread may use it at a time.
class Decoder {
 public:
  Decoder(const Device& device, Model& model, const Options& options = {},
          const CompileOptions& compile = {});

  /// Appends `tokens` to the sequence, and returns the likeliest one to follow.
  std::int32_t feed(std::span<const std::int32_t> tokens);
  /// Of the token that follows the last `feed`.
  std::vector<float> logits() const;
  /// Forgets all but the first `length` tokens.
  void rewind(std::int64_t length);

  std::int64_t length() const { return length_; }
  std::int64_t context() const { return context_; }
  std::int64_t vocabulary() const { return vocabulary_; }

 private:
  struct BoundStep {
    OpKernel kernel;
    std::vector<NamedArgument> arguments;
    bool last_row_only;
    std::size_t x_row_bytes;  // If x has a row for each token.
  };

  void bind(const Step& step, const CompileOptions& compile);
  TensorArgument place(const Slot& slot, const OperandInfo& operand, std::int64_t rows);
  void launch(std::int64_t rows) const;

  Device device_;
  Stream stream_{device_};
  std::map<std::string, OpKernel> kernels_;
  std::map<std::string, Buffer> buffers_;
  std::vector<BoundStep> steps_;
  std::optional<Buffer> workspace_;
  std::optional<Graph> one_token_;
  std::int64_t context_ = 0;
  std::int64_t vocabulary_ = 0;
  std::int64_t length_ = 0;
  bool has_logits_ = false;
};

}  // namespace kiln::decoder
