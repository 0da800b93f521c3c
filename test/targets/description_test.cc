#include <fstream>
#include <iterator>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include "lib/target/target.h"
#include "targets/cpu/backend.h"
#include "targets/cuda/backend.h"
#include "targets/hip/backend.h"
#include "targets/sycl/backend.h"
#include "test/support/matchers.h"

namespace kiln {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

std::vector<Target> answers_to(std::string_view spec) {
  std::vector<Target> targets;
  for (const auto describe : {cuda::describe, hip::describe, sycl::describe, cpu::describe}) {
    if (const auto target = describe(spec)) targets.push_back(*target);
  }
  return targets;
}

Target target_for(std::string_view spec) { return answers_to(spec).at(0); }

TEST(Description, EachSpecHasOneBackendAndAValidTarget) {
  std::vector<std::pair<std::string, std::string>> names = {
      {"t4", "Tesla_T4"},
      {"a100", "NVIDIA_A100_SXM4_80GB"},
      {"l4", "NVIDIA_L4"},
      {"rtx4090", "NVIDIA_GeForce_RTX_4090"},
      {"h100", "NVIDIA_H100_80GB_HBM3"},
      {"h200", "NVIDIA_H200"},
      {"b200", "NVIDIA_B200"},
      {"mi210", "AMD_Instinct_MI210"},
      {"mi300x", "AMD_Instinct_MI300X"},
      {"dcu", "DCU_gfx906"},
      {"hip:gfx90a", "gfx90a"},
      {"hip:gfx936", "gfx936"},
      {"hip:gfx942:sramecc+:xnack-", "gfx942"},
      {"hip:gfx1201", "gfx1201"},
      {"sycl", "sycl"},
      {"x86", "x86_baseline"},
      {"x86:baseline", "x86_baseline"},
      {"x86:avx2", "x86_avx2"},
      {"x86:avx512", "x86_avx512"},
      {"arm", "arm_neon"},
      {"arm:neon", "arm_neon"}};
  for (const int sm : {70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121}) {
    names.emplace_back("cuda:sm_" + std::to_string(sm), "sm_" + std::to_string(sm));
  }
  for (const auto& [spec, device_name] : names) {
    SCOPED_TRACE(spec);
    const std::vector<Target> targets = answers_to(spec);
    ASSERT_EQ(targets.size(), 1);
    EXPECT_EQ(targets[0].device_name, device_name);
    EXPECT_NO_THROW(require_compilable(targets[0]));
    EXPECT_EQ(Target::from_json(targets[0].to_json()), targets[0]);
  }
}

TEST(Description, OtherSpecsAreLeftAlone) {
  for (const char* spec : {"", ":", "cudas", "hipster:gfx90a", "x86_64", "h1000", "sim:h100"}) {
    EXPECT_THAT(answers_to(spec), IsEmpty()) << spec;
  }
}

TEST(Description, MalformedSpecsAreNamed) {
  for (const std::string spec :
       {"cuda", "cuda:", "cuda:0", "cuda:sm_", "cuda:sm_90x", "cuda:sm_-90", "cuda:sm_60",
        "cuda:sm_91", "cuda:sm_99999999999", "hip", "hip:gfx", "hip:90a", "hip:gfx803", "sycl:0",
        "x86:", "x86:avx3", "arm:sve"}) {
    EXPECT_THAT([&] { answers_to(spec); },
                test::ThrowsError(ErrorCode::InvalidArgument, "'" + spec + "'"));
  }
  EXPECT_THAT([] { answers_to("hip:gfx90a:xnack -O0"); },
              test::ThrowsError(ErrorCode::InvalidArgument, "'gfx90a:xnack -O0'"));
}

TEST(Description, H100HasTheFiguresOfTheDevice) {
  const Target h100 = target_for("h100");
  EXPECT_EQ(h100.arch_name(), "cuda:sm_90");
  EXPECT_EQ(h100.gpu(),
            (GpuLimits{132, 32, 1024, 2048, 32, 65536, 49152, 232448, 233472, 52428800}));
}

// The figures are those of libcu++'s arch_traits.
TEST(Description, Sm88AndSm107DifferFromTheArchitecturesBeforeThem) {
  const auto held = [](const char* spec) {
    const GpuLimits gpu = target_for(spec).gpu();
    return std::tuple(gpu.max_threads_per_multiprocessor, gpu.max_blocks_per_multiprocessor,
                      gpu.shared_memory_per_multiprocessor >> 10);
  };
  EXPECT_THAT(held("cuda:sm_88"), testing::FieldsAre(1536, 16, 100));
  EXPECT_THAT(held("cuda:sm_107"), testing::FieldsAre(1024, 16, 228));
  EXPECT_FALSE(target_for("cuda:sm_88").has(feature::kFp8));
}

TEST(Description, ABuiltInHasItsOwnSizeAndTheRestOfItsArchitecture) {
  Target l4 = target_for("cuda:sm_89");
  l4.device_name = "NVIDIA_L4";
  std::get<GpuLimits>(l4.limits).multiprocessors = 58;
  std::get<GpuLimits>(l4.limits).l2_cache = 48 << 20;
  EXPECT_EQ(target_for("l4"), l4);

  EXPECT_EQ(target_for("mi300x").arch_name(), "hip:gfx942");
  EXPECT_EQ(target_for("mi300x").gpu().multiprocessors, 304);
  EXPECT_EQ(target_for("mi300x").limits, target_for("hip:gfx942").limits);
}

TEST(Description, CudaFeaturesGrowWithTheArchitecture) {
  EXPECT_THAT(target_for("cuda:sm_75").features, UnorderedElementsAre("fma", "f16", "dot_product"));
  EXPECT_THAT(
      target_for("cuda:sm_87").features,
      UnorderedElementsAre("fma", "f16", "dot_product", "bf16", "matrix_16x8x16", "async_copy"));
  EXPECT_TRUE(target_for("cuda:sm_90").has(feature::kWarpgroupMatrix));
  EXPECT_FALSE(target_for("cuda:sm_100").has(feature::kWarpgroupMatrix));
  EXPECT_TRUE(target_for("cuda:sm_89").has(feature::kFp8));
  EXPECT_FALSE(target_for("cuda:sm_89").has(feature::kDependentLaunch));
  EXPECT_TRUE(target_for("cuda:sm_90").has(feature::kDependentLaunch));
}

TEST(Description, AnUnknownCudaArchitectureBorrowsTheNearestLimits) {
  const Target future = cuda::for_architecture(150);
  EXPECT_EQ(future.arch_name(), "cuda:sm_150");
  EXPECT_EQ(future.limits, target_for("cuda:sm_121").limits);
  EXPECT_EQ(cuda::for_architecture(60).limits, target_for("cuda:sm_70").limits);
}

TEST(Description, WidthsFollowTheProcessor) {
  EXPECT_EQ(target_for("hip:gfx90a").gpu().warp_size, 64);
  EXPECT_EQ(target_for("hip:gfx1030").gpu().warp_size, 32);
  EXPECT_EQ(target_for("x86").cpu().vector_bits, 128);
  EXPECT_EQ(target_for("x86:avx2").cpu().vector_bits, 256);
  EXPECT_EQ(target_for("x86:avx512").cpu().vector_bits, 512);
}

TEST(HostTarget, IsACompilableCpu) {
  const Target host = cpu::host_target();
  EXPECT_EQ(host.device_kind(), "cpu");
  EXPECT_NO_THROW(require_compilable(host));
}

TEST(HostTarget, X86FeaturesAgreeWithTheKernel) {
  const Target host = cpu::host_target();
  if (host.arch_name() != "x86") GTEST_SKIP() << "the host is " << host.arch_name();
  std::ifstream cpuinfo("/proc/cpuinfo");
  const std::set<std::string> words(std::istream_iterator<std::string>(cpuinfo), {});
  for (const char* name : {"sse4_2", "avx2", "fma", "avx512_vnni"}) {
    EXPECT_EQ(host.has(name), words.contains(name)) << name;
  }
  EXPECT_EQ(host.has("f16"), words.contains("f16c"));
  EXPECT_EQ(host.has("avx512"), words.contains("avx512vl"));
}

TEST(HostTarget, CoresFollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t one_core{};
    CPU_SET(sched_getcpu(), &one_core);
    ASSERT_EQ(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    EXPECT_EQ(cpu::host_target().cpu().cores, 1);
  }).join();
}

}  // namespace
}  // namespace kiln
