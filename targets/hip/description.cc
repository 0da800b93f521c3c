#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "lib/support/error.h"
#include "lib/target/target.h"
#include "targets/hip/backend.h"

namespace kiln::hip {
namespace {

constexpr std::int64_t kKiB = 1024;
constexpr std::int64_t kMiB = 1024 * kKiB;

struct Model {
  int multiprocessors;
  int warp_size;
  // What one multiprocessor holds.
  int threads;
  int registers;
  std::int64_t l2_cache;
};

constexpr Model kMi60 = {64, 64, 2560, 65536, 4 * kMiB};
constexpr Model kMi210 = {104, 64, 2048, 131072, 8 * kMiB};
constexpr Model kMi300X = {304, 64, 2048, 131072, 4 * kMiB};   // HIP reports one die's cache of 8.
constexpr Model kRx7900Xtx = {48, 32, 2048, 65536, 6 * kMiB};  // HIP counts pairs of compute units.

struct BuiltIn {
  std::string_view spec;
  std::string_view device_name;
  std::string_view processor;
  Model model;
};

constexpr auto kBuiltIns = std::to_array<BuiltIn>({
    {"dcu", "DCU_gfx906", "gfx906", kMi60},  // AMD's device with the same processor stands in.
    {"mi210", "AMD_Instinct_MI210", "gfx90a", kMi210},
    {"mi300x", "AMD_Instinct_MI300X", "gfx942", kMi300X},
});

// A processor is "gfx", its generation, and one character each for minor version and stepping.
std::optional<int> generation_of(std::string_view processor) {
  if (!processor.starts_with("gfx") || processor.size() < 6) return std::nullopt;
  return parse_decimal(processor.substr(3, processor.size() - 5));
}

// One that is not built in is modelled on an MI210 for gfx9, and on an RX 7900 XTX after that.
const Model& model_of(std::string_view processor, int generation) {
  for (const BuiltIn& device : kBuiltIns) {
    if (device.processor == processor) return device.model;
  }
  return generation == 9 ? kMi210 : kRx7900Xtx;
}

// Hygon's processors are not known to have it, and only their own compiler could tell.
bool has_dot_product(std::string_view processor, int generation) {
  constexpr auto kEarly = std::to_array<std::string_view>(
      {"gfx906", "gfx908", "gfx90a", "gfx940", "gfx941", "gfx942", "gfx950", "gfx1011", "gfx1012"});
  return std::ranges::count(kEarly, processor) > 0 || processor.starts_with("gfx103") ||
         generation == 11 || processor.starts_with("gfx120");
}

// Those of gfx908 and gfx90a flush subnormals to 0.
std::optional<std::string_view> matrix_feature(std::string_view processor, int generation) {
  if (processor == "gfx942" || processor == "gfx950") return feature::kMfma;
  if (generation == 11) return feature::kWmmaGfx11;
  if (processor.starts_with("gfx120")) return feature::kWmmaGfx12;
  return std::nullopt;
}

GpuLimits limits_of(const Model& model) {
  return {
      .multiprocessors = model.multiprocessors,
      .warp_size = model.warp_size,
      .max_threads_per_block = 1024,
      .max_threads_per_multiprocessor = model.threads,
      .registers_per_multiprocessor = model.registers,
      .shared_memory_per_block = 64 * kKiB,
      .shared_memory_per_block_opt_in = 64 * kKiB,
      .shared_memory_per_multiprocessor = 64 * kKiB,
      .l2_cache = model.l2_cache,
      .cooperative_launch = false,  // Only a live device can tell.
  };
}

}  // namespace

std::optional<Target> describe(std::string_view spec) {
  for (const BuiltIn& device : kBuiltIns) {
    if (device.spec != spec) continue;
    Target target = for_processor(device.processor);
    target.device_name = device.device_name;
    return target;
  }
  const auto argument = spec_argument(spec, "hip");
  if (!argument) return std::nullopt;

  const std::string_view processor = without_modes(*argument);
  const std::optional<int> generation = generation_of(processor);
  require(generation.has_value(),
          "target '{:.100}' names no processor; use hip:gfxNNN, such as hip:gfx90a", spec);
  require(*generation >= 9, "target '{:.100}' is too old; use gfx900 or later", spec);

  Target target = for_processor(processor);
  target.arch = HipArch{std::string(*argument)};
  validate(target);
  return target;
}

Target for_processor(std::string_view processor) {
  const int generation = generation_of(processor).value_or(0);
  if (generation < 9) {
    fail(ErrorCode::Unavailable, "Kiln does not run on the processor '{}', only on gfx900 or later",
         processor);
  }
  Target target{
      .os = OS::Linux,
      .arch = HipArch{std::string(processor)},
      .bits = Bits::Bits64,
      .features = {std::string(feature::kFma), std::string(feature::kF16)},
      .device_name = std::string(processor),
      .limits = limits_of(model_of(processor, generation)),
  };
  if (has_dot_product(processor, generation)) target.features.emplace(feature::kDotProductF16);
  if (const auto matrices = matrix_feature(processor, generation))
    target.features.emplace(*matrices);
  return target;
}

std::string_view without_modes(std::string_view processor) {
  return processor.substr(0, processor.find(':'));
}

}  // namespace kiln::hip
