#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/export.h"

namespace kiln {

enum class OS { Unknown, Linux, Windows };
enum class Bits { Unknown, Bits32, Bits64 };

struct UnknownArch {
  bool operator==(const UnknownArch&) const = default;
};
struct X86Arch {
  bool operator==(const X86Arch&) const = default;
};
struct ArmArch {
  bool operator==(const ArmArch&) const = default;
};
struct CudaArch {
  int compute_capability = 0;  ///< 10 x major + minor: 90 for sm_90.
  bool operator==(const CudaArch&) const = default;
};
/// An AMD GPU or a Hygon DCU, through HIP.
struct HipArch {
  std::string processor;  ///< Such as "gfx90a".
  bool operator==(const HipArch&) const = default;
};
struct SyclArch {
  bool operator==(const SyclArch&) const = default;
};
struct CustomArch {
  std::string device_type;
  int device_id = 0;
  bool operator==(const CustomArch&) const = default;
};

/// Later releases add alternatives, so give every visitor a catch-all.
using Arch = std::variant<UnknownArch, X86Arch, ArmArch, CudaArch, HipArch, SyclArch, CustomArch>;

/// The capabilities that scheduling and lowering ask about. A backend names further ones of its
/// own, such as "avx2" or "neon".
namespace feature {
inline constexpr std::string_view kFma = "fma";    ///< Fused multiply-add in f32.
inline constexpr std::string_view kF16 = "f16";    ///< Converts between f16 and f32.
inline constexpr std::string_view kBF16 = "bf16";  ///< Converts between bf16 and f32.
inline constexpr std::string_view kFp8 = "fp8";    ///< Converts between e4m3 and wider floats.
inline constexpr std::string_view kDotProduct = "dot_product";  ///< Packed int8 dot products.
/// Adds the products of two pairs of f16 to an f32, and has packed arithmetic on such pairs.
inline constexpr std::string_view kDotProductF16 = "dot_product_f16";
/// A warp of 32 multiplies 16x16 by 16x8 matrices of f16 or bf16, and has packed FMA for both.
inline constexpr std::string_view kMatrix16x8x16 = "matrix_16x8x16";
inline constexpr std::string_view kDependentLaunch = "dependent_launch";
/// Threads copy from global to shared memory in the background, and wait for it on a barrier there.
inline constexpr std::string_view kAsyncCopy = "async_copy";
inline constexpr std::string_view kBulkCopy = "bulk_copy";  ///< One thread starts all of a copy.
/// Four warps multiply 64x16 matrices by 16xN ones in shared memory, in the background.
inline constexpr std::string_view kWarpgroupMatrix = "warpgroup_matrix";
// A wave of an AMD GPU multiplies 16x16 matrices of f16 or bf16, and keeps their subnormals. Each
// of these lays them out otherwise.
inline constexpr std::string_view kMfma = "mfma";
inline constexpr std::string_view kWmmaGfx11 = "wmma_gfx11";
inline constexpr std::string_view kWmmaGfx12 = "wmma_gfx12";
}  // namespace feature

/// The limits of a device that runs grids of thread blocks. Memory is in bytes.
struct GpuLimits {
  int multiprocessors = 1;
  int warp_size = 1;  ///< 1 where threads do not run in warps.
  int max_threads_per_block = 1024;
  int max_threads_per_multiprocessor = 2048;
  std::optional<int> max_blocks_per_multiprocessor{};
  int registers_per_multiprocessor = 65536;  ///< Of 32 bits.
  std::int64_t shared_memory_per_block = 16384;
  std::int64_t shared_memory_per_block_opt_in = 16384;
  std::int64_t shared_memory_per_multiprocessor = 16384;
  std::int64_t l2_cache = 0;
  std::array<std::int64_t, 3> max_grid = {2147483647, 65535, 65535};
  bool cooperative_launch = true;

  /// Four times the threads that are resident at once.
  std::int64_t max_threads() const {
    return std::int64_t{4} * multiprocessors * max_threads_per_multiprocessor;
  }
  /// The blocks that are resident at once, if known.
  std::optional<std::int64_t> max_blocks() const {
    if (!max_blocks_per_multiprocessor) return std::nullopt;
    return std::int64_t{multiprocessors} * *max_blocks_per_multiprocessor;
  }

  bool operator==(const GpuLimits&) const = default;
};

/// The limits of a processor. Caches are in bytes, and 0 where unknown.
struct CpuLimits {
  int cores = 1;
  int vector_bits = 128;
  int vector_registers = 16;
  std::int64_t l1_cache = 0;
  std::int64_t l2_cache = 0;
  std::int64_t l3_cache = 0;
  /// Whether prefetch instructions speed up a loop that reads memory from front to back.
  bool software_prefetch = true;

  bool operator==(const CpuLimits&) const = default;
};

/// What kernels are scheduled and compiled for. It is a plain value and needs no device.
struct KILN_API Target {
  OS os = OS::Unknown;
  Arch arch{};
  Bits bits = Bits::Unknown;
  std::set<std::string, std::less<>> features{};
  std::vector<std::string> libraries{};  ///< Names that the host attaches; Kiln ignores them.
  std::string device_name = "unknown";   ///< Safe as one path component.
  std::variant<std::monostate, GpuLimits, CpuLimits> limits{};

  /// From a spec ("cuda:sm_90", "hip:gfx90a", "x86:avx2") or a built-in description ("h100").
  static Target parse(std::string_view spec);
  static Target from_json(std::string_view json);
  /// The processor that this process runs on.
  static Target host();

  /// Text that `from_json` parses to an equal target.
  std::string to_json() const;
  /// The short form, such as "Target<linux,cuda:sm_90,64>".
  std::string to_string() const;

  bool has(std::string_view feature_name) const { return features.contains(feature_name); }
  bool is_gpu() const { return std::holds_alternative<GpuLimits>(limits); }
  bool is_cpu() const { return std::holds_alternative<CpuLimits>(limits); }
  /// Throws unless `is_gpu()`.
  const GpuLimits& gpu() const;
  /// Throws unless `is_cpu()`.
  const CpuLimits& cpu() const;

  /// 32, 64, or 0 if unknown.
  int bit_count() const;
  /// Such as "x86", "cuda:sm_90" or "hip:gfx90a".
  std::string arch_name() const;
  /// The kind of device that runs its kernels: "cpu", "cuda", "hip", "sycl", a custom device's
  /// type, or "unknown".
  std::string device_kind() const;

  /// Compares everything but `libraries`.
  bool operator==(const Target& other) const;
};

}  // namespace kiln
