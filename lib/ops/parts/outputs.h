#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/ops/parts/product.h"

namespace kiln::ops {

/// The channels for each column of y: 2 with a gate.
int channels_per_output(const Gemv& op);

/// All that happens to the sums of some adjacent columns on their way to y. Columns past the end
/// repeat the last one, and are not stored.
class Outputs {
 public:
  /// The sums of the columns' first channels, or of their second ones.
  using Sums = std::function<ir::Value(int side)>;

  /// Loads what all rows share. With `whole`, the columns exist and are aligned as a vector.
  Outputs(const Product& product, ir::Value first_column, int lanes, bool whole);

  /// Loads the residual now, for a later `compute` of that row.
  void load_ahead(ir::Value place) { residual_ = load_residual(place); }
  /// `factor` is the row's.
  ir::Value compute(ir::Value place, const Sums& sums, ir::Value factor) const;
  void store(ir::Value place, ir::Value result) const;

 private:
  std::optional<ir::Value> load_residual(ir::Value place) const;
  ir::Value each_column(const std::function<ir::Value(ir::Value column)>& load) const;
  int side(int input) const;

  const Product& product_;
  ir::Value first_;
  int lanes_;
  bool whole_;
  // For each input of the formula, if the operation has them.
  std::vector<ir::Value> factors_;
  std::vector<ir::Value> biases_;
  std::optional<ir::Value> residual_;
};

}  // namespace kiln::ops
