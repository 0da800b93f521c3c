#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ops/parts/parameters.h"

namespace kiln::ops {

/// An array of the workspace, with `cols` elements for each row that a kernel works on.
struct WorkArray {
  std::string_view name;
  DType dtype;
  std::int64_t cols;

  std::int64_t row_bytes() const { return cols * static_cast<std::int64_t>(size_of(dtype)); }
};

/// The parameters of one stage: some of the operation's operands, and then arrays of the workspace.
struct StageSignature {
  Signature operands;
  std::vector<WorkArray> reads{};
  std::vector<WorkArray> writes{};

  std::vector<std::string> names() const;
  /// `settled` is as in `Parameters`.
  Parameters declare(ir::Builder& builder, const WeightLayout* layout = nullptr,
                     std::span<const std::string_view> settled = {}) const;
};

}  // namespace kiln::ops
