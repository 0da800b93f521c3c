#include "lib/target/target.h"

#include <functional>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "test/support/matchers.h"

namespace kiln {
namespace {

using test::ThrowsError;
using testing::HasSubstr;

Target target_of(const Arch& arch) {
  return {.os = OS::Linux, .arch = arch, .bits = Bits::Bits64, .limits = default_limits(arch)};
}

// No field has its default, so one that JSON dropped would show.
Target unusual_gpu() {
  return {
      .os = OS::Windows,
      .arch = CustomArch{"npu", 3},
      .bits = Bits::Bits32,
      .features = {"fma", "fp8"},
      .libraries = {"blas", "a \"quoted\" name"},
      .device_name = "Some_NPU_2.0",
      .limits = GpuLimits{7, 16, 256, 512, 5, 4096, 100, 200, 300, 1LL << 33, {9, 8, 7}, false},
  };
}

// The shortest JSON for a GPU, with `more` keys.
std::string gpu_json(const std::string& more = "") {
  return R"({"arch": "sycl", "device_name": "d", "multiprocessors": 4, "warp_size": 32,
             "max_threads_per_block": 256)" +
         (more.empty() ? "" : ", " + more) + "}";
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Target, NamesEveryArchitecture) {
  struct Case {
    Arch arch;
    std::string name, kind;
  };
  for (const Case& c : std::vector<Case>{{UnknownArch{}, "unknown", "unknown"},
                                         {X86Arch{}, "x86", "cpu"},
                                         {ArmArch{}, "arm", "cpu"},
                                         {CudaArch{90}, "cuda:sm_90", "cuda"},
                                         {HipArch{"gfx90a"}, "hip:gfx90a", "hip"},
                                         {SyclArch{}, "sycl", "sycl"},
                                         {CustomArch{"npu", 1}, "custom:npu:1", "npu"}}) {
    const Target target = target_of(c.arch);
    EXPECT_EQ(target.to_string(), "Target<linux," + c.name + ",64>");
    EXPECT_EQ(target.device_kind(), c.kind);
    EXPECT_EQ(Target::from_json(target.to_json()), target) << c.name;
  }
  EXPECT_EQ(Target{}.to_string(), "Target<unknown,unknown,unknown>");
  EXPECT_EQ(Target{}.bit_count(), 0);
}

TEST(Target, AnswersOnlyTheQueriesOfItsKind) {
  EXPECT_EQ(unusual_gpu().gpu().max_threads(), 7 * 512 * 4);
  EXPECT_EQ(unusual_gpu().gpu().max_blocks(), 7 * 5);
  EXPECT_EQ(GpuLimits{}.max_blocks(), std::nullopt);
  EXPECT_THAT([] { target_of(X86Arch{}).gpu(); }, refused("Target<linux,x86,64> is not a GPU"));
  EXPECT_THAT([] { unusual_gpu().cpu(); }, refused("is not a CPU"));
  EXPECT_THAT([] { Target{}.gpu(); }, refused("is not a GPU"));
}

TEST(Target, EqualityIgnoresOnlyLibraries) {
  const auto equal_after = [](const std::function<void(Target&)>& edit) {
    Target target = unusual_gpu();
    edit(target);
    return target == unusual_gpu();
  };
  EXPECT_TRUE(equal_after([](Target& t) { t.libraries.clear(); }));
  EXPECT_FALSE(equal_after([](Target& t) { t.os = OS::Linux; }));
  EXPECT_FALSE(equal_after([](Target& t) { t.arch = CustomArch{"npu", 4}; }));
  EXPECT_FALSE(equal_after([](Target& t) { t.bits = Bits::Bits64; }));
  EXPECT_FALSE(equal_after([](Target& t) { t.features.clear(); }));
  EXPECT_FALSE(equal_after([](Target& t) { t.device_name = "other"; }));
  EXPECT_FALSE(equal_after([](Target& t) { t.limits = GpuLimits{}; }));
}

TEST(Target, DeviceNamesAreOnePathComponent) {
  EXPECT_EQ(sanitize_device_name("NVIDIA A100-SXM4-80GB"), "NVIDIA_A100_SXM4_80GB");
  EXPECT_EQ(sanitize_device_name("  padded  "), "padded");
  EXPECT_EQ(sanitize_device_name("../../x"), "_._.._x");
  EXPECT_EQ(sanitize_device_name(".."), "_.");
  EXPECT_EQ(sanitize_device_name(std::string("a\0\n\xff", 4)), "a___");
  EXPECT_EQ(sanitize_device_name(" "), "unknown");
  EXPECT_EQ(sanitize_device_name(std::string(1000, 'x')), std::string(96, 'x'));
}

TEST(Target, HipProcessorsCannotCarryAnOption) {
  for (const char* good : {"gfx90a", "gfx1100", "gfx90a:xnack-", "gfx942:sramecc+:xnack-"}) {
    EXPECT_NO_THROW(validate(target_of(HipArch{good}))) << good;
  }
  for (const std::string bad : {"", "gfx", "90a", "gfx90a -O0", "gfx90a:", "gfx90a:xnack",
                                "gfx90a+", "gfx90a:xnack-:xnack-", "gfx90a:other+"}) {
    EXPECT_THAT([&] { validate(target_of(HipArch{bad})); }, refused("processor '" + bad + "'"));
  }
}

TEST(Target, LimitsMustSuitTheArchitecture) {
  Target target = target_of(CudaArch{90});
  target.limits = CpuLimits{};
  EXPECT_THAT([&] { validate(target); }, refused("must have GPU limits, but this one has CPU"));
  target.arch = X86Arch{};
  target.limits = CpuLimits{.vector_bits = 192};
  EXPECT_THAT([&] { target.to_json(); }, refused("vector_bits is 192"));
}

TEST(Target, OnlyKnown64BitLinuxTargetsCompile) {
  const auto compiling = [](OS os, const Arch& arch, Bits bits) {
    return [=] {
      require_compilable({.os = os, .arch = arch, .bits = bits, .limits = default_limits(arch)});
    };
  };
  const auto unsupported = [](const char* why) { return ThrowsError(ErrorCode::Unsupported, why); };
  EXPECT_NO_THROW(compiling(OS::Linux, X86Arch{}, Bits::Bits64)());
  EXPECT_THAT(compiling(OS::Windows, X86Arch{}, Bits::Bits64), unsupported("Windows"));
  EXPECT_THAT(compiling(OS::Unknown, X86Arch{}, Bits::Bits64), unsupported("system is unknown"));
  EXPECT_THAT(compiling(OS::Linux, X86Arch{}, Bits::Bits32), unsupported("32-bit"));
  EXPECT_THAT(compiling(OS::Linux, X86Arch{}, Bits::Unknown), unsupported("bits is unknown"));
  EXPECT_THAT(compiling(OS::Linux, UnknownArch{}, Bits::Bits64), unsupported("architecture is"));
  EXPECT_THAT(compiling(OS::Linux, CudaArch{0}, Bits::Bits64), refused("compute_capability"));
}

TEST(TargetJson, ParsesBackEqual) {
  Target cpu = target_of(ArmArch{});
  cpu.limits = CpuLimits{3, 512, 32, 1, 2, 3, false};
  for (const Target& target : {unusual_gpu(), cpu, Target{}}) {
    const Target parsed = Target::from_json(target.to_json());
    EXPECT_EQ(parsed, target) << target.to_json();
    EXPECT_EQ(parsed.libraries, target.libraries);
  }
}

TEST(TargetJson, IsFlatAndVersioned) {
  EXPECT_THAT(unusual_gpu().to_json(),
              AllOf(testing::StartsWith("{\n  \"version\": 1,\n  \"device_name\": "),
                    HasSubstr("\n  \"multiprocessors\": 7,\n  \"warp_size\": 16,\n")));
  EXPECT_THAT([] { Target::from_json(R"({"version": 2, "arch": {"of": "the future"}})"); },
              ThrowsError(ErrorCode::Unsupported, "version 2"));
}

TEST(TargetJson, FillsInDefaults) {
  const Target target = Target::from_json(gpu_json(R"("shared_memory_per_block": 65536)"));
  EXPECT_EQ(target.to_string(), "Target<linux,sycl,64>");
  EXPECT_EQ(target.gpu().max_threads_per_multiprocessor, 2048);
  EXPECT_EQ(target.gpu().shared_memory_per_multiprocessor, 65536);
}

TEST(TargetJson, TakesAByteOrderMarkAndCrlf) {
  EXPECT_EQ(Target::from_json("\xEF\xBB\xBF" + replaced(gpu_json(), "\n", "\r\n") + "\r\n"),
            Target::from_json(gpu_json()));
}

TEST(TargetJson, ErrorsNameTheKeyAndValue) {
  const auto with = [](const char* from, const char* to) { return replaced(gpu_json(), from, to); };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "malformed"},
      {gpu_json() + "}", "malformed: parse error at line 2"},
      {"[1]", "is [1], but must be an object"},
      {"{}", "lacks arch"},
      {std::string(50000, '['), "nested more than 16 deep"},
      {std::string(1 << 20, ' '), "1048576 bytes"},
      {with("warp_size", "warp_sise"), "unknown key 'warp_sise' (set to 32)"},
      {with(R"("multiprocessors": 4,)", ""), "lacks multiprocessors"},
      {with("sycl", "cuda"), "lacks compute_capability"},
      {with("sycl", "tpu"), R"(arch is "tpu", but must be one of x86, arm)"},
      {with("\"d\"", "\"../d\""), "device_name '../d'"},
      {with("\"d\"", "5"), "device_name is 5, but must be a string"},
      {with("4", "0"), "multiprocessors is 0, but must be from 1 to 65536"},
      {with("4", "4.5"), "multiprocessors is 4.5, but must be an integer"},
      {with("4", "\"4\""), "multiprocessors is \"4\""},
      {with("4", "4294967297"), "multiprocessors is 4294967297"},
      {with("4", "1e999"), "1e999"},
      {with("32", "24"), "warp_size is 24, but must be a power of two"},
      {with("256", "16"), "warp_size is 32, which exceeds max_threads_per_block of 16"},
      {with("256", "4096"), "exceeds max_threads_per_multiprocessor of 2048"},
      {gpu_json(R"("version": 0)"), "version is 0"},
      {gpu_json(R"("warp_size": 64)"), "'warp_size' twice"},
      {gpu_json(R"("cores": 4)"), "unknown key 'cores'"},
      {gpu_json(R"("os": "plan9")"), "os is \"plan9\""},
      {gpu_json(R"("bits": 16)"), "bits is 16"},
      {gpu_json(R"("features": ["fma", 1])"), "features[1] is 1, but must be a string"},
      {gpu_json(R"("features": ["a,+b"])"), "feature 'a,+b'"},
      {gpu_json(R"("max_grid": [1, 1])"), "max_grid is [1,1]"},
      {gpu_json(R"("max_grid": [1, 1, -1])"), "max_grid is -1"},
      {gpu_json(R"("max_blocks_per_multiprocessor": 0)"), "max_blocks_per_multiprocessor is 0"},
      {gpu_json(R"("l2_cache": 18446744073709551615)"), "l2_cache is 18446744073709551615"},
      {gpu_json(R"("cooperative_launch": 1)"), "cooperative_launch is 1"},
      {gpu_json(R"("shared_memory_per_block_opt_in": 1)"), "shared_memory_per_block is 16384"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT([&] { Target::from_json(c.first); }, refused(c.second));
  }
}

TEST(TargetJson, DamagedTextIsRefusedOrParsesBackEqual) {
  const std::string original = unusual_gpu().to_json();
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text = original;
    text[random() % text.size()] = static_cast<char>(random());
    Target target;
    try {
      target = Target::from_json(text);
    } catch (const Error& error) {
      EXPECT_NE(error.code(), ErrorCode::Internal) << text;
      continue;
    }
    EXPECT_EQ(Target::from_json(target.to_json()), target) << text;
  }
}

}  // namespace
}  // namespace kiln
