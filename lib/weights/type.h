#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "kiln/weights.h"

namespace kiln {

/// The most channels or columns along one axis. Kernels index within a row in 32 bits.
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;

inline constexpr std::int64_t kMaxExperts = 1 << 17;

/// Such as "int4" or "fp8".
std::string code_name(const WeightFormat& format);

/// Part of the text of an operation.
std::string to_string(const WeightType& type);

/// Throws if the shape or the format breaks a rule.
void validate(const WeightType& type);

/// Throws unless `dtype` is f32, f16 or bf16.
WeightFormat dense_format(DType dtype);

// Version 1 of Kiln's files and bundles knows codes of 4 and 8 bits under float scales, and held
// some GGUF types in larger forms of that kind.

bool is_in_version_1(const WeightType& type);
/// The larger form of `type`, if version 1 had one.
std::optional<WeightType> widened(const WeightType& type);
/// Converts weights that have a larger form to it. No value changes.
Weights widen(const Weights& weights);

// The types that the functions of kiln/shard.h give.
WeightType concat_outputs(std::span<const WeightType> parts);
WeightType select_outputs(const WeightType& type, std::span<const std::int64_t> channels);

/// The type of the stored columns `[first, first + count)`. It has no order.
WeightType slice_columns(const WeightType& type, std::int64_t first, std::int64_t count);
Weights slice_columns(const Weights& weights, std::int64_t first, std::int64_t count);

/// The type that `Weights::quantize` gives, which depends on the values. Like it, this throws for
/// one that is not finite.
WeightType quantized_type(const void* matrix, DType dtype, std::int64_t n, std::int64_t k,
                          const QuantizeOptions& options);

}  // namespace kiln
