#include <cstdint>
#include <initializer_list>
#include <string>

#include "lib/support/error.h"
#include "lib/target/target.h"
#include "targets/cpu/backend.h"

namespace kiln::cpu {
namespace {

using namespace feature;

constexpr std::int64_t kKiB = 1024;

Target representative(const Arch& arch, std::string_view name, int vector_bits,
                      int vector_registers, std::initializer_list<std::string_view> features) {
  return {
      .os = OS::Linux,
      .arch = arch,
      .bits = Bits::Bits64,
      .features = {features.begin(), features.end()},
      .device_name = std::string(name),
      .limits =
          CpuLimits{
              .cores = 8,
              .vector_bits = vector_bits,
              .vector_registers = vector_registers,
              .l1_cache = 32 * kKiB,
              .l2_cache = 512 * kKiB,
              .l3_cache = 32768 * kKiB,
          },
  };
}

Target describe_x86(std::string_view level) {
  if (level.empty() || level == "baseline") {
    return representative(X86Arch{}, "x86_baseline", 128, 16, {});
  }
  if (level == kSse42) return representative(X86Arch{}, "x86_sse4_2", 128, 16, {kSse42});
  if (level == kAvx2 || level == kAvxVnni) {
    return representative(X86Arch{}, fmt::format("x86_{}", level), 256, 16,
                          {kSse42, kAvx2, kFma, kF16, level});
  }
  if (level == "amx") {
    return representative(X86Arch{}, "x86_amx", 512, 32,
                          {kSse42, kAvx2, kAvx512, kFma, kF16, kAvx512Vnni, kAmxInt8, kAmxBf16});
  }
  require(level == kAvx512 || level == kAvx512Vnni,
          "target 'x86:{:.100}' is unknown; use x86:baseline, x86:sse4_2, x86:avx2, x86:avx_vnni, "
          "x86:avx512, x86:avx512_vnni or x86:amx",
          level);
  return representative(X86Arch{}, fmt::format("x86_{}", level), 512, 32,
                        {kSse42, kAvx2, kAvx512, kFma, kF16, level});
}

Target describe_arm(std::string_view level) {
  if (level.empty()) level = kNeon;
  require(level == kNeon || level == kDotProduct || level == kI8mm,
          "target 'arm:{:.100}' is unknown; use arm:neon, arm:dot_product or arm:i8mm", level);
  return representative(ArmArch{}, fmt::format("arm_{}", level), 128, 32,
                        {kNeon, kFma, kF16, level == kI8mm ? kDotProduct : level, level});
}

}  // namespace

std::optional<Target> describe(std::string_view spec) {
  if (const auto level = spec_argument(spec, "x86")) return describe_x86(*level);
  if (const auto level = spec_argument(spec, "arm")) return describe_arm(*level);
  return std::nullopt;
}

}  // namespace kiln::cpu
