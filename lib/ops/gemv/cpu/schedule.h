#pragma once

#include <optional>

#include "lib/ops/gemv/cpu/integer_dots.h"
#include "lib/ops/gemv/shape.h"
#include "lib/ops/parts/product.h"

namespace kiln::ops {

struct CpuSchedule : BlockShape {
  std::optional<IntegerDots> dots{};  ///< What multiplies the codes by x, if FMAs do not.
  int prefetch = 0;                   ///< The steps by which prefetching leads.
  int streams = 1;  ///< The tiles that are worked on side by side. It divides `tiles`.
  int chunk = 1;    ///< The steps of x that are staged at once.
};

/// One word of each channel of a `tile` (an i64), from a piece of a run that has `words` of them.
/// With packets, a piece is as long as `rounded_stretch`.
ir::Value load_piece(const Product& product, ir::Value tile, const Step& step, int run,
                     ir::Value piece, int words, int word);
/// All the lines of a step's codes, from a word on.
void prefetch_step(const Product& product, ir::Value first_word);

GemvFamily cpu_family(const Gemv& op, const Target& target);
void write_cpu(const GemvBlock& block, const CpuSchedule& schedule);

}  // namespace kiln::ops
