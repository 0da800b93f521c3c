#pragma once

// The instruction sets that a CPU's target may name, beside the capabilities in kiln/target.h.

#include <string_view>

namespace kiln::feature {

inline constexpr std::string_view kSse42 = "sse4_2";
inline constexpr std::string_view kAvx2 = "avx2";
inline constexpr std::string_view kAvx512 = "avx512";  ///< F, BW, DQ and VL.
inline constexpr std::string_view kAvx512Vnni = "avx512_vnni";
inline constexpr std::string_view kAvxVnni = "avx_vnni";
inline constexpr std::string_view kAmxInt8 = "amx_int8";
inline constexpr std::string_view kAmxBf16 = "amx_bf16";
inline constexpr std::string_view kNeon = "neon";
inline constexpr std::string_view kI8mm = "i8mm";

}  // namespace kiln::feature
