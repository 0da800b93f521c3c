#pragma once

#include <optional>
#include <string_view>

#include "kiln/target.h"

namespace kiln::cpu {

/// The target for "x86[:baseline|:avx2|:avx512]" or "arm[:neon]"; nothing for the spec of another
/// backend.
std::optional<Target> describe(std::string_view spec);

/// The processor that this process runs on, with the cores that the calling thread may use.
Target host_target();

namespace feature {
using namespace kiln::feature;
inline constexpr std::string_view kSse42 = "sse4_2";
inline constexpr std::string_view kAvx2 = "avx2";
inline constexpr std::string_view kAvx512 = "avx512";  ///< F, BW, DQ and VL.
inline constexpr std::string_view kAvx512Vnni = "avx512_vnni";
inline constexpr std::string_view kNeon = "neon";
}  // namespace feature

}  // namespace kiln::cpu
