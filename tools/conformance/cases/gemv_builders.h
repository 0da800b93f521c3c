#pragma once

// Short spellings of weight formats and GEMVs.

#include <cstdint>
#include <string_view>

#include "kiln/ops.h"

#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {

inline WeightFormat symmetric(int bits, std::int64_t group, DType scale_dtype = DType::F16) {
  return {.bits = bits, .group = group, .zero_point = false, .scale_dtype = scale_dtype};
}

inline WeightFormat zero_point(int bits, std::int64_t group, DType scale_dtype = DType::F16) {
  return {.bits = bits, .group = group, .zero_point = true, .scale_dtype = scale_dtype};
}

inline WeightFormat fp8(std::int64_t group, DType scale_dtype = DType::F16) {
  return {.bits = 8, .group = group, .scale_dtype = scale_dtype, .encoding = Encoding::F8E4M3};
}

inline WeightFormat with_offsets(DType dtype, WeightFormat format) {
  format.offset_dtype = dtype;
  return format;
}

inline WeightFormat ordered(WeightFormat format) {
  format.ordered = true;
  return format;
}

inline Gemv gemv(const WeightFormat& format, DType dtype, std::int64_t n, std::int64_t k) {
  return {.weights = {n, k, format}, .dtype = dtype};
}

inline Gemv with_bias(Gemv op) {
  op.bias = true;
  return op;
}

inline Gemv with(std::string_view formula, Gemv op) {
  op.activation = labelled_formula(formula);
  return op;
}

}  // namespace kiln::conformance
