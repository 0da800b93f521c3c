#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>

#include <fmt/format.h>

#include "lib/support/error.h"
#include "lib/target/target.h"
#include "targets/cuda/backend.h"

namespace kiln::cuda {
namespace {

constexpr std::int64_t kKiB = 1024;
constexpr std::int64_t kMiB = 1024 * kKiB;

struct Architecture {
  int compute_capability;
  // What one multiprocessor holds.
  int threads;
  int blocks;
  std::int64_t shared_memory;
  // These differ between the devices of an architecture.
  int multiprocessors;
  std::int64_t l2_cache;
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {70, 2048, 32, 96 * kKiB, 80, 6 * kMiB},       // V100
    {72, 2048, 32, 96 * kKiB, 8, 512 * kKiB},      // Xavier
    {75, 1024, 16, 64 * kKiB, 40, 4 * kMiB},       // T4
    {80, 2048, 32, 164 * kKiB, 108, 40 * kMiB},    // A100
    {86, 1536, 16, 100 * kKiB, 72, 6 * kMiB},      // A10
    {87, 1536, 16, 164 * kKiB, 16, 4 * kMiB},      // Orin
    {88, 1536, 16, 100 * kKiB, 72, 6 * kMiB},      // No device is published, so an A10
    {89, 1536, 24, 100 * kKiB, 142, 96 * kMiB},    // L40S
    {90, 2048, 32, 228 * kKiB, 132, 50 * kMiB},    // H100
    {100, 2048, 32, 228 * kKiB, 148, 126 * kMiB},  // B200
    {101, 1536, 24, 228 * kKiB, 20, 32 * kMiB},    // Thor, as CUDA 12 numbers it
    {103, 2048, 32, 228 * kKiB, 148, 126 * kMiB},  // B300
    {107, 1024, 16, 228 * kKiB, 224, 0},           // Rubin, whose L2 is unknown
    {110, 1536, 24, 228 * kKiB, 20, 32 * kMiB},    // Thor
    {120, 1536, 24, 100 * kKiB, 170, 96 * kMiB},   // RTX 5090
    {121, 1536, 24, 100 * kKiB, 48, 24 * kMiB},    // GB10
});

struct BuiltIn {
  std::string_view spec;
  std::string_view device_name;
  int compute_capability;
  int multiprocessors;
  std::int64_t l2_cache;
};

constexpr auto kBuiltIns = std::to_array<BuiltIn>({
    {"t4", "Tesla_T4", 75, 40, 4 * kMiB},
    {"a100", "NVIDIA_A100_SXM4_80GB", 80, 108, 40 * kMiB},
    {"l4", "NVIDIA_L4", 89, 58, 48 * kMiB},
    {"rtx4090", "NVIDIA_GeForce_RTX_4090", 89, 128, 72 * kMiB},
    {"h100", "NVIDIA_H100_80GB_HBM3", 90, 132, 50 * kMiB},
    {"h200", "NVIDIA_H200", 90, 132, 60 * kMiB},
    {"b200", "NVIDIA_B200", 100, 148, 126 * kMiB},
});

struct FeatureSince {
  std::string_view name;
  int compute_capability;
  bool only_there = false;
};

constexpr auto kFeatures = std::to_array<FeatureSince>({
    {feature::kFma, 0},
    {feature::kF16, 0},
    {feature::kDotProduct, 61},
    {feature::kBF16, 80},
    {feature::kMatrix16x8x16, 80},
    {feature::kAsyncCopy, 80},
    {feature::kFp8, 89},
    {feature::kDependentLaunch, 90},
    {feature::kBulkCopy, 90},
    {feature::kWarpgroupMatrix, 90, /*only_there=*/true},
});

const Architecture& nearest_architecture(int compute_capability) {
  for (const Architecture& known : kArchitectures | std::views::reverse) {
    if (known.compute_capability <= compute_capability) return known;
  }
  return kArchitectures.front();
}

GpuLimits limits_of(const Architecture& arch) {
  // From sm_80 on, the driver keeps some of every block's shared memory.
  const std::int64_t reserved = arch.compute_capability >= 80 ? kKiB : 0;
  return {
      .multiprocessors = arch.multiprocessors,
      .warp_size = 32,
      .max_threads_per_block = 1024,
      .max_threads_per_multiprocessor = arch.threads,
      .max_blocks_per_multiprocessor = arch.blocks,
      .registers_per_multiprocessor = 65536,
      .shared_memory_per_block = 48 * kKiB,
      .shared_memory_per_block_opt_in = arch.shared_memory - reserved,
      .shared_memory_per_multiprocessor = arch.shared_memory,
      .l2_cache = arch.l2_cache,
  };
}

Target target_of(const BuiltIn& device) {
  Target target = for_architecture(device.compute_capability);
  target.device_name = device.device_name;
  auto& limits = std::get<GpuLimits>(target.limits);
  limits.multiprocessors = device.multiprocessors;
  limits.l2_cache = device.l2_cache;
  return target;
}

}  // namespace

std::optional<Target> describe(std::string_view spec) {
  for (const BuiltIn& device : kBuiltIns) {
    if (device.spec == spec) return target_of(device);
  }
  const auto argument = spec_argument(spec, "cuda");
  if (!argument) return std::nullopt;

  const auto capability =
      argument->starts_with("sm_") ? parse_decimal(argument->substr(3)) : std::nullopt;
  require(capability.has_value(),
          "target '{:.100}' names no architecture; use cuda:sm_NN, such as cuda:sm_90", spec);
  const auto known = kArchitectures | std::views::transform(&Architecture::compute_capability);
  require(std::ranges::count(known, *capability) != 0,
          "target '{:.100}' is not a known architecture; use one of sm_{}, or describe it in JSON",
          spec, fmt::join(known, ", sm_"));
  return for_architecture(*capability);
}

Target for_architecture(int compute_capability) {
  Target target{
      .os = OS::Linux,
      .arch = CudaArch{compute_capability},
      .bits = Bits::Bits64,
      .device_name = fmt::format("sm_{}", compute_capability),
      .limits = limits_of(nearest_architecture(compute_capability)),
  };
  for (const auto& [name, since, only_there] : kFeatures) {
    if (only_there ? compute_capability == since : compute_capability >= since)
      target.features.emplace(name);
  }
  return target;
}

}  // namespace kiln::cuda
