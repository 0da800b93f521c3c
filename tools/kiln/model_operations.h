#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kiln/checkpoint.h"
#include "kiln/ops.h"

namespace kiln::cli {

/// How an engine runs a model.
struct ModelUse {
  DType dtype = DType::F16;
  /// Of its gated feed-forward blocks. Without one, it may be swiglu, geglu or geglu_tanh.
  std::optional<Formula> activation;
  bool int8_activations = false;
  std::optional<std::int64_t> top_k;  ///< Of its experts; by default what its metadata says.
  std::vector<std::int64_t> ranks;    ///< The sizes of the groups that split it among themselves.
};

/// What an engine may run for the quantised layers of `model`: each alone, joined with the layers
/// that take the same x, and split either way. Beside each GEMV are the kernels that serve a long
/// prompt. Where the file leaves open whether a layer has a bias, both GEMVs are there. Each layer
/// of experts has its `Experts`, whole and split either way.
std::vector<Operation> operations_of(const Checkpoint& model, const ModelUse& use);

}  // namespace kiln::cli
