#pragma once

// A total order of floats, for the operations that choose the largest.

#include <limits>

#include "lib/ir/builder.h"

namespace kiln::ops {

inline constexpr int kHighestKey = std::numeric_limits<int>::max();
inline constexpr int kNoKey = -kHighestKey;  ///< Below that of any float.

/// An integer that orders floats. Both zeros have the same, and NaN has the highest.
ir::Value key_of(ir::Value number);
ir::Value number_of(ir::Value key);

struct Candidate {
  ir::Value key;
  ir::Value id;

  /// Of equal keys, the lower id wins.
  ir::Value beats(const Candidate& other) const;
};

Candidate better_of(const Candidate& a, const Candidate& b);
/// Over each `threads` neighbours in a warp, a power of two. All of them get the result.
Candidate best_of_threads(Candidate own, int threads);

}  // namespace kiln::ops
