#pragma once

// One list of cases that every device must pass, checked against float64.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/device.h"
#include "kiln/ops.h"
#include "kiln/schedule.h"

namespace kiln::conformance {

inline constexpr std::uint64_t kDefaultSeed = 1;

/// How a case's tensors lie in memory.
enum class Layout {
  Dense,       ///< Aligned, with no gap between rows.
  Strided,     ///< Every row is aligned to 16 bytes, with a gap after it.
  Misaligned,  ///< Pointers and strides are aligned to their element alone.
};

enum class Values {
  Normal,
  /// An activation meets infinities, NaN and far tails. A GEMV's sums pass the range of f16 before
  /// they cancel. All slots choose one expert. Logits are far apart, and some are masked.
  Extreme,
  Huge,   ///< A GEMV's x is near the largest f16, and its product with x_scale far beyond it.
  Tiny,   ///< A GEMV's x is subnormal in f16, and its product with x_scale mostly below even that.
  Bytes,  ///< Rounding a GEMV's x to int8 loses nothing, and so may hide nothing.
  CancellingOffsets,  ///< The offsets all but undo the scaled codes.
  HugeWeights,        ///< Their scales take them above the range of f16.
  TinyWeights,        ///< Or below it.
};

/// The values of a launch's numbers, by name. One that is left out has its default.
using Numbers = std::map<std::string_view, float>;

struct Case {
  std::string name;  ///< Such as "gemv/int4_g128/f16/m3_n40_k256". It is unique and stable.
  Operation op;
  std::int64_t rows = 1;
  Layout layout = Layout::Dense;
  Values values = Values::Normal;
  /// Whether to check that smaller batches, other layouts and a second run give the same bits.
  bool invariance = false;
  bool every_batch = false;  ///< Whether `invariance` tries all smaller batches, or only a few.
  Numbers numbers{};
  std::vector<float> parameters{};  ///< Of the formula.
  bool in_place = false;            ///< Whether each output replaces the first input that it may.
  std::string_view transposed{};    ///< An output whose rows and columns are exchanged in memory.
  std::map<std::string_view, Layout> layout_exceptions{};
};

/// The cases whose names match `glob`, in which `*` also matches a slash.
std::vector<Case> cases(const std::string& glob = "*");

/// Spells out a case's operation and how it is launched.
std::string name_of(const Case& test);

/// The outcome of one case in one family.
struct Result {
  std::string name;
  std::optional<Family> family{};  ///< Empty if no family of the device takes the case.
  std::string failure{};           ///< What went wrong; empty if the case passed.
  double tolerance_used = 0;       ///< The largest error of an element, over what it is allowed.
  double relative_l2_error = 0;  ///< Of the first output; not measured for codes or extreme values.
  double milliseconds = 0;       ///< Compilation included.

  bool passed() const { return failure.empty(); }
};

/// Runs a case once in every family that the device has for it, so there is at least one result.
/// Its data depend on the seed and the case's name alone. An `Error` becomes a failed result.
std::vector<Result> run(const Device& device, const Case& test, std::uint64_t seed = kDefaultSeed);

}  // namespace kiln::conformance
