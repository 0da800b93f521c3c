#pragma once

// The cases are a covering design, not a cross product: each operation varies several things at
// once, because it costs a compilation in every family and size class. Launches are cheap, so
// those that differ only in rows, layout or numbers share an operation.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tools/conformance/conformance.h"
#include "tools/conformance/random.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {

using enum DType;
using enum Layout;
using enum Values;

/// The part of a case that needs no compilation.
struct Launch {
  std::int64_t rows = 1;
  Layout layout = Layout::Dense;
  Values values = Values::Normal;
  bool invariance = false;
  bool every_batch = false;
  Numbers numbers{};
  std::vector<float> parameters{};
  bool in_place = false;
  std::string_view transposed{};
};

inline Launch extreme(std::int64_t rows) { return {.rows = rows, .values = Values::Extreme}; }
inline Launch invariant(std::int64_t rows, Values values = Values::Normal) {
  return {.rows = rows, .values = values, .invariance = true};
}
/// One row alone, against the same row in each batch of 2 to 130.
inline Launch every_batch() { return {.rows = 130, .invariance = true, .every_batch = true}; }

using CaseList = std::vector<Case>;

void add(CaseList& list, const Operation& op, std::initializer_list<Launch> launches);

/// A part of a case's name.
inline std::string flag(bool set, std::string_view word) {
  return set ? "_" + std::string(word) : "";
}

/// All that the harness needs to know of an operation, beside its signature.
template <typename Op>
struct Suite {
  void (*add_cases)(CaseList& list);
  /// The start of a case's name.
  std::string (*spell)(const Op& op, const Case& test);
  /// Its tensors and its weights.
  Inputs (*draw_inputs)(const Op& op, const Case& test, Random& random);
  Expectations (*reference)(const Op& op, const Inputs& inputs, Path path);
};

Suite<Activation> suite_of(const Activation& op);
Suite<Gemv> suite_of(const Gemv& op);
Suite<Gemm> suite_of(const Gemm& op);
Suite<Dequantize> suite_of(const Dequantize& op);
Suite<Embedding> suite_of(const Embedding& op);
Suite<Norm> suite_of(const Norm& op);
Suite<Route> suite_of(const Route& op);
Suite<Experts> suite_of(const Experts& op);
Suite<ExpertGemv> suite_of(const ExpertGemv& op);
Suite<Attention> suite_of(const Attention& op);
Suite<Argmax> suite_of(const Argmax& op);

}  // namespace kiln::conformance
