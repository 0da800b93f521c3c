#pragma once

// Short spellings of weight formats and GEMVs.

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/ops.h"

#include "tools/conformance/reference/formulas.h"
#include "tools/conformance/suite.h"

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

/// Uneven entries from about `-largest` to `largest`, which are integers if that is above 1.
inline WeightFormat table(float largest, std::int64_t group, DType scale_dtype = DType::F16) {
  WeightFormat format{.group = group, .scale_dtype = scale_dtype, .encoding = Encoding::Table};
  for (int code = 0; code < 16; ++code) {
    const double place = (code - 7) / 8.0;
    const double entry = largest * place * (1 + 2 * std::abs(place)) / 3;
    format.table.at(code) = static_cast<float>(largest > 1 ? std::round(entry) : entry);
  }
  return format;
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

inline WeightFormat named(std::string_view name) { return WeightFormat::named(name); }

inline Gemv stack(std::int64_t experts, Gemv op) {
  op.weights.experts = experts;
  return op;
}

inline Launch of_expert(float index) { return {.numbers = {{"expert", index}}}; }

inline Gemv with_bias(Gemv op) {
  op.bias = true;
  return op;
}

inline Gemv with_int8_x(Gemv op) {
  op.int8_activations = true;
  return op;
}

inline Gemv with(std::string_view formula, Gemv op) {
  op.activation = labelled_formula(formula);
  return op;
}

inline constexpr auto kAdd = &Gemv::x_residual;
inline constexpr auto kNorm = &Gemv::rms_norm;
inline constexpr auto kXScale = &Gemv::x_scale;
inline constexpr auto kBias = &Gemv::bias;
inline constexpr auto kResidual = &Gemv::residual;
inline constexpr auto kGatherOnce = &Gemv::gather_once;

inline Gemv fused(std::initializer_list<bool Gemv::*> options, Gemv op) {
  for (const auto option : options) op.*option = true;
  return op;
}

inline Gemv into(DType dtype, Gemv op) {
  op.output_dtype = dtype;
  return op;
}

inline Launch in_place(std::int64_t rows, Layout layout) {
  return {.rows = rows, .layout = layout, .in_place = true};
}

inline Gemv everything(const Gemv& op) {
  return fused({kAdd, kNorm, kXScale, kBias, kResidual}, op);
}

void add_gemms(CaseList& list);
void add_gemvs(CaseList& list);
void add_fused_gemvs(CaseList& list);

std::string spell_format(const WeightFormat& format);
Weights weights_for(const WeightType& type, Values values, Random& random);

}  // namespace kiln::conformance
