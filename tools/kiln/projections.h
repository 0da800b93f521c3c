#pragma once

// Which matrices of a checkpoint belong to linear layers, and which way round they are stored. A
// file has no classes of modules, so names and shapes have to tell.

#include <string>

#include "lib/checkpoint/catalog.h"

namespace kiln::cli {

/// Whether the matrix of floats `name` is multiplied by activations, and is no router.
bool is_projection(const checkpoint::Catalog& model, const std::string& name);

/// Whether the matrix is stored as `[K, N]`. Throws if the model leaves that in doubt.
bool is_transposed(const checkpoint::Catalog& model, const std::string& name);

/// Whether the model has such matrices as GPT-2's, for which `is_transposed` needs no help.
bool has_transposed_blocks(const checkpoint::Catalog& model);

}  // namespace kiln::cli
