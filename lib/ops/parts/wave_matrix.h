#pragma once

// AMD's matrix instructions, with rows of x as A and exact codes as B. A thread then has one
// channel, of B and of the sums, just as in the portable family, whose packed weights these take.

#include <span>
#include <vector>

#include "lib/ir/instructions.h"
#include "lib/ops/parts/tile_reader.h"

namespace kiln::ops {

class WaveMatrix {
 public:
  /// A wave is made of parts of 16 threads, which each have all channels of a tile.
  static constexpr int kPart = 16;

  WaveMatrix(const Product& product, ir::MatrixRef ref) : product_(product), ref_(ref) {}

  const ir::MatrixInstruction& instruction() const { return ir::instruction_of(ref_); }
  int parts() const { return instruction().threads / kPart; }
  ir::Value part() const { return product_.b.thread_index() / kPart % parts(); }
  /// The row of A that the thread holds.
  ir::Value row() const { return product_.b.thread_index() % kPart; }
  /// Lane i of the sums of part p has row `p * part_pitch() + i * lane_pitch()`.
  int part_pitch() const { return instruction().c(kPart, 0).row; }
  int lane_pitch() const { return instruction().c(0, 1).row; }

  // Operands are words, of two 16-bit floats each.

  /// The codes of one pair in `word`.
  ir::Value code_pair(const Decoder& decoder, ir::Value word, int pair) const;
  std::vector<ir::Value> ones(std::size_t words) const;
  /// Sums the products of all the words, an instruction's worth at a time.
  ir::Value sum(std::span<const ir::Value> x, std::span<const ir::Value> codes) const;

 private:
  const Product& product_;
  ir::MatrixRef ref_;
  ir::Scalar dtype_ = ir::scalar_of(product_.op.dtype);
};

/// Adds a run's sums of codes times x, and the sums of x that an offset needs.
ir::Value add_run(ir::Value total, ir::Value sums, const Scaling& scaling, ir::Value of_x);

}  // namespace kiln::ops
