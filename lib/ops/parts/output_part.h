#pragma once

#include <functional>

#include "lib/ops/parts/product.h"

namespace kiln::ops {

/// The part of y that some threads of a block write together, from sums that lie in memory.
struct OutputPart {
  ir::Value first_place;
  int rows;
  ir::Value first_channel;
  int channels;
  int threads;
  int lanes;  ///< The columns that a thread takes of a row at once.
};

/// Loads the sums of adjacent channels of a row. `channel` counts from the first of the part.
using LoadSums = std::function<ir::Value(ir::Value place, ir::Value channel, int lanes)>;
/// All that multiplies the sums of a row.
using RowFactor = std::function<ir::Value(ir::Value place)>;

void write_y(const Product& product, const OutputPart& part, const LoadSums& load,
             const RowFactor& factor);

}  // namespace kiln::ops
