#pragma once

// The operations in float64, and the error that the accuracy promise allows each result.

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/weights.h"

#include "tools/conformance/conformance.h"
#include "tools/conformance/matrix.h"
#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {

/// What a case's kernel reads. Every value is exact in its dtype.
struct Inputs {
  std::map<std::string_view, Matrix> tensors{};  ///< By name. A vector has one row.
  std::map<std::string_view, Weights> weights{};
  Numbers numbers{};
  std::vector<float> parameters{};

  const Matrix& operator[](std::string_view name) const { return tensors.at(name); }
  /// A reference has defaults of its own.
  float number(std::string_view name, float otherwise) const {
    return numbers.contains(name) ? numbers.at(name) : otherwise;
  }
  std::int64_t expert() const { return static_cast<std::int64_t>(number("expert", 0)); }
  /// Of the launch.
  std::int64_t rows() const { return tensors.contains("x") ? tensors.at("x").rows : 1; }
};

Inputs make_inputs(const Case& test, std::uint64_t seed);

/// The inputs of a batch of only the last `count` rows.
Inputs last_rows(const Operation& op, Inputs inputs, std::int64_t count);

struct Expected {
  Matrix values;
  Matrix slack;  ///< How far an element may be off, beyond `ulps` of its dtype.
  /// 0 if the values are already rounded, so that they and the slack span the right answers.
  int ulps = 1;
  DType operand_dtype = DType::F32;  ///< What a kernel may round an operand to on the way.
  int rounded_products = 1;          ///< One after the other, each with such an operand.

  static Expected zeros(std::int64_t rows, std::int64_t cols, int ulps = 1) {
    return {Matrix::zeros(rows, cols), Matrix::zeros(rows, cols), ulps};
  }

  Bounded at(std::int64_t row, std::int64_t col) const {
    return {values(row, col), slack(row, col)};
  }
  void set(std::int64_t row, std::int64_t col, Bounded element) {
    values(row, col) = element.value;
    slack(row, col) = element.slack;
  }
};

/// One for each tensor that an operation writes.
using Expectations = std::map<std::string_view, Expected>;

/// What decides how a result is computed.
struct Path {
  Family family = Family::Portable;
  bool has_tiles = false;  ///< Whether a CPU multiplies matrices of bf16.
  bool is_gemm = false;    ///< An operation's own reference sets this.

  bool uses_tiles() const { return is_gemm && has_tiles; }
};

inline Path path_of(Family family, const Target& target) {
  return {family, target.has("amx_bf16")};
}

/// The family changes only the slack.
Expectations reference(const Operation& op, const Inputs& inputs, Path path = {});

struct Channel {
  std::vector<double> values;
  /// What errors are relative to: the magnitudes, unless a kernel may sum a weight as two parts
  /// that cancel.
  std::vector<double> sizes;
};

/// The weights of output channel `n`, decoded from the documented layout.
Channel decode_channel(const Weights& weights, std::int64_t n, std::int64_t expert = 0);

}  // namespace kiln::conformance
