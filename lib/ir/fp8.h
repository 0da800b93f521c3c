#pragma once

// Conversions of e4m3, in the IR. A code is the low byte of a u32.

#include "lib/ir/builder.h"

namespace kiln::ir {

inline constexpr int kE4m3Nan = 0x7f;

/// Rounds numbers that are within the type's range.
Value encode_e4m3(Value value);
/// To f32, for codes other than NaN's.
Value decode_e4m3(Value codes);
/// The codes in the low bytes of both halves of a word, to two f16 or bf16.
Value decode_e4m3_pair(Value word, Scalar half, bool may_be_nan);

}  // namespace kiln::ir
