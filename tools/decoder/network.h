#pragma once

// A model as a list of launches. It needs no device, so it also tells what a bundle must hold.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/ops.h"
#include "kiln/target.h"

#include "tools/decoder/model.h"

namespace kiln::decoder {

struct Options {
  /// The most positions; by default those of the model, up to 4096.
  std::optional<std::int64_t> context{};
  /// By default f32 on a CPU, and elsewhere bf16 if the model says so, or else f16.
  std::optional<DType> dtype{};
  std::optional<DType> cache_dtype{};
  bool int8_activations = false;
  /// For matrices of floats. The embedding and the head then get 8 bits, and routers stay.
  std::optional<QuantizeOptions> quantize{};
};

/// An array in the device's memory that steps share by its name, or some of its columns.
struct Slot {
  std::string name;
  std::int64_t stride = 0;  ///< By default the width of the operand.
  std::int64_t first_col = 0;
  std::vector<float> contents{};  ///< If it is a constant, for the first step that has it.
};

/// Weights that steps share by their name. Only the first of those has them.
struct Packed {
  std::string name;
  std::optional<Weights> weights{};
};

struct Step {
  Operation op;
  std::map<std::string_view, std::variant<Slot, Packed, float>> operands;
  bool last_row_only = false;
};

// The slots through which a host talks to the network.
inline constexpr const char* kTokens = "tokens";  ///< For each row, its id and its position.
inline constexpr const char* kLogits = "logits";  ///< In f32, of the last row.
inline constexpr const char* kChoice = "choice";  ///< The largest logit's id and value.

/// Gives `take` the steps in order, and holds only the weights of one at a time.
void describe(Model& model, const Options& options, const Target& target,
              const std::function<void(const Step&)>& take);

}  // namespace kiln::decoder
