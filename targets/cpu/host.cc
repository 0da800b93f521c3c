// Describes the processor that this process runs on.

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include "lib/target/target.h"
#include "targets/cpu/backend.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace kiln::cpu {
namespace {

#if defined(__x86_64__)

// EAX, EBX, ECX and EDX; all 0 for a leaf that the processor lacks.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf = 0) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  return {eax, ebx, ecx, edx};
}

// From Linux's asm/prctl.h, whose older versions lack them.
constexpr int kGetSupportedState = 0x1021;
constexpr int kRequestState = 0x1023;
constexpr int kTileData = 18;

bool system_has_tiles() {
  std::uint64_t supported = 0;
  return syscall(SYS_arch_prctl, kGetSupportedState, &supported) == 0 &&
         (supported >> kTileData & 1) != 0;
}

std::string brand_string() {
  const std::array leaves = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004)};
  std::string brand(reinterpret_cast<const char*>(leaves.data()), sizeof leaves);
  // "Intel(R) Xeon(R) Gold 6148 CPU @ 2.40GHz" becomes "Intel Xeon Gold 6148 CPU".
  brand.resize(std::min({brand.find('\0'), brand.find('@'), brand.size()}));
  for (const std::string_view mark : {"(R)", "(TM)"}) {
    for (auto at = brand.find(mark); at != std::string::npos; at = brand.find(mark)) {
      brand.erase(at, mark.size());
    }
  }
  return brand;
}

Target detect_processor() {
  Target target = describe("x86:baseline").value();
  target.device_name = sanitize_device_name(brand_string());

  // Unlike bare CPUID, the builtin also checks that the kernel saves the wide registers.
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool f16c = __builtin_cpu_supports("avx") && (cpuid(1)[2] & bit_F16C) != 0;
  if (__builtin_cpu_supports("sse4.2")) target.features.emplace(feature::kSse42);
  if (__builtin_cpu_supports("fma")) target.features.emplace(feature::kFma);
  if (f16c) target.features.emplace(feature::kF16);
  if (avx2) target.features.emplace(feature::kAvx2);
  if (avx512) target.features.emplace(feature::kAvx512);
  if (avx512 && __builtin_cpu_supports("avx512vnni")) target.features.emplace(feature::kAvx512Vnni);
  if (avx2 && (cpuid(7, 1)[0] & bit_AVXVNNI) != 0) target.features.emplace(feature::kAvxVnni);
  if (avx512 && system_has_tiles()) {
    if ((cpuid(7)[3] >> 25 & 1) != 0) target.features.emplace(feature::kAmxInt8);
    if ((cpuid(7)[3] >> 22 & 1) != 0) target.features.emplace(feature::kAmxBf16);
  }

  target.limits = describe(avx512 ? "x86:avx512" : avx2 ? "x86:avx2" : "x86:baseline")->limits;
  // On Zen 4 the processor's own prefetcher reaches the read limit, and ours holds it back.
  std::get<CpuLimits>(target.limits).software_prefetch = !__builtin_cpu_is("amd");
  return target;
}

#elif defined(__aarch64__)

Target detect_processor() {
  // Every 64-bit ARM processor that runs Linux has NEON, and none has a brand string.
  Target target = describe("arm:neon").value();
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) target.features.emplace(feature::kDotProduct);
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) target.features.emplace(feature::kI8mm);
  return target;
}

#else

Target detect_processor() { return {.os = OS::Linux}; }

#endif

int usable_cores() {
  std::vector<cpu_set_t> mask(64);  // One set holds only 1024 processors.
  const std::size_t size = mask.size() * sizeof(cpu_set_t);
  const int cores =
      sched_getaffinity(0, size, mask.data()) == 0 ? CPU_COUNT_S(size, mask.data()) : 1;
  return std::min(cores, core_quota().value_or(cores));
}

// Asks the kernel first: the C library knows no size on ARM, and on AMD gives a whole socket's L3.
std::int64_t data_cache_bytes(int level, int sysconf_name) {
  for (int index = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    int found_level = 0;
    std::string type;
    std::int64_t kibibytes = 0;
    const bool described = std::ifstream(folder + "level") >> found_level &&
                           std::ifstream(folder + "type") >> type &&
                           std::ifstream(folder + "size") >> kibibytes;
    if (!described) return std::max(sysconf(sysconf_name), 0L);
    if (found_level == level && type != "Instruction") return kibibytes * 1024;
  }
}

}  // namespace

bool request_tiles() {
#if defined(__x86_64__)
  return syscall(SYS_arch_prctl, kRequestState, kTileData) == 0;
#else
  return false;
#endif
}

Target host_target() {
  Target target = detect_processor();
  if (auto* limits = std::get_if<CpuLimits>(&target.limits)) {
    limits->cores = usable_cores();
    limits->l1_cache = data_cache_bytes(1, _SC_LEVEL1_DCACHE_SIZE);
    limits->l2_cache = data_cache_bytes(2, _SC_LEVEL2_CACHE_SIZE);
    limits->l3_cache = data_cache_bytes(3, _SC_LEVEL3_CACHE_SIZE);
  }
  return target;
}

}  // namespace kiln::cpu
