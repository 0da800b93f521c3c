#pragma once

#include "lib/ops/gemv/block.h"
#include "lib/ops/parts/x_reader.h"

namespace kiln::ops {

class Prologue : public XReader {
 public:
  /// Waits for the launch that produces x, so request the first weights before making it. Then
  /// writes the block's share of x_sum.
  explicit Prologue(const GemvBlock& block);

 private:
  void write_x_sum() const;

  const GemvBlock& block_;
};

}  // namespace kiln::ops
