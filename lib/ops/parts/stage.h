#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ops/parts/parameters.h"
#include "lib/ops/program.h"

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
  std::vector<std::string_view> settled{};  ///< As in `Parameters`.

  std::vector<std::string> names() const;
  Parameters declare(ir::Builder& builder, const WeightLayout* layout = nullptr) const;
  /// A stage without weights. Its `scratch` gives each of `writes` a row for each of the launch's.
  Program program(const std::string& entry, std::string schedule, const Geometry& geometry,
                  std::function<void(ir::Builder&, const Parameters&)> write) const;
};

}  // namespace kiln::ops
