#pragma once

#include <optional>

#include "lib/ops/parts/access_sizes.h"
#include "lib/ops/parts/product.h"

namespace kiln::ops {

/// How a stretch of x may be loaded.
struct XAccess {
  bool aligned = false;  ///< Rows start at multiples of a vector.
  bool clipped = false;  ///< It may reach past K, where x is 0.
};

/// A stretch of one row as it was loaded. A factor that is the same for the whole row, as the
/// norm's is, waits for the epilogue.
struct XVector {
  ir::Value x;
  std::optional<ir::Value> residual{};
  std::optional<ir::Value> scale{};

  /// x plus its residual, in x's dtype.
  ir::Value sum() const;
  /// The sum times its scale in f32, or just the sum.
  ir::Value scaled() const;

  // The same in x's dtype, for a target with packed arithmetic.
  ir::Value sum_in_pairs() const;
  ir::Value scaled_in_pairs() const;
};

/// Loads x, and what is added to it and multiplies it.
class XReader {
 public:
  explicit XReader(const Product& product) : product_(product) {}

  /// Whether rows can be loaded in vectors.
  ir::Value is_aligned() const;
  /// Whether `load` works with `XAccess::aligned`. It does for any x that it gathers.
  ir::Value can_load_aligned() const;

  // `k` is a multiple of `count`.

  /// x plus its residual in columns `[k, k + count)`.
  ir::Value load_sum(ir::Value row, ir::Value k, int count, XAccess access) const;
  /// What multiplies the weights' columns `[k, k + count)`, which may be in another order.
  XVector load(ir::Value row, ir::Value k, int count, XAccess access) const;

  /// Of x plus its residual. The threads of one `warp` find it together, so it does not depend on
  /// the row's place in the batch.
  ir::Value sum_of_squares(ir::Value row, int warp) const;

 private:
  const Product& product_;
};

/// The factor of an RMS norm, for a row of `cols` values whose squares add up to `squares`.
ir::Value inverse_rms(const Parameters& parameters, ir::Value squares, std::int64_t cols);

}  // namespace kiln::ops
