// Real compilers accept the generated source. No device is needed.

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include <elf.h>
#include <gmock/gmock.h>

#include "kiln/offline.h"

#include "lib/ops/plan.h"
#include "runtime/device/backend.h"
#include "test/support/cases.h"
#include "test/support/device_test.h"
#include "test/support/kernels.h"
#include "test/support/matchers.h"
#include "test/support/process.h"
#include "tools/conformance/conformance.h"

namespace kiln {
namespace {

using test::covering_cases;
using test::ThrowsError;
using testing::HasSubstr;

void expect_object_for(const Target& target, const std::vector<std::byte>& code) {
  Elf64_Ehdr header{};
  ASSERT_GT(code.size(), sizeof header);
  std::memcpy(&header, code.data(), sizeof header);
  ASSERT_EQ(std::memcmp(header.e_ident, ELFMAG, SELFMAG), 0);
  if (const auto* cuda = std::get_if<CudaArch>(&target.arch)) {
    EXPECT_EQ(header.e_machine, EM_CUDA);
    // Version 8 of the cubin ABI moved the architecture up by a byte.
    const int shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    EXPECT_EQ(header.e_flags >> shift & 0xff, cuda->compute_capability);
  } else if (target.is_gpu()) {
    EXPECT_EQ(header.e_machine, EM_AMDGPU);
  } else {
    EXPECT_EQ(header.e_machine, target.arch_name() == "arm" ? EM_AARCH64 : EM_X86_64);
  }
}

// Skips where a compiler is absent, but not where it refuses the target.
class WithCompiler : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      compiler().identity(target());
    } catch (const Error& error) {
      const bool absent = target().is_cpu() || std::string(error.what()).starts_with("cannot load");
      if (error.code() != ErrorCode::Unavailable || !absent) throw;
      GTEST_SKIP() << error.what();
    }
  }

  static Target target() { return Target::parse(GetParam()); }
  static const runtime::Compiler& compiler() { return runtime::compiler_for(target()); }

  static void expect_compiles(ir::Builder&& builder) {
    const ops::Program program = test::program_of(std::move(builder).finish());
    expect_object_for(target(), *runtime::compile(program, target()).code);
  }
};

void expect_every_family_compiles(const std::vector<conformance::Case>& cases,
                                  const Target& target) {
  for (const conformance::Case& test : cases) {
    const std::vector<Family> available = families(test.op, target);
    EXPECT_FALSE(available.empty()) << test.name;
    for (const Family family : available) {
      SCOPED_TRACE(testing::Message() << test.name << " " << to_string(family));
      const ops::Plan plan = ops::plan(
          test.op, target, {.max_rows = test.rows, .family = family, .overlap = test.rows > 1});
      for (const ops::Program& stage : plan.classes.back().stages) {
        EXPECT_EQ(stage.family, family);
        expect_object_for(target, *runtime::compile(stage, target).code);
      }
    }
  }
}

class Architecture : public WithCompiler {};

TEST_P(Architecture, CompilesEveryFamily) {
  expect_every_family_compiles(covering_cases(), target());
}

// `tools/dev test --full` runs this for the slow compilers.
TEST_P(Architecture, DISABLED_CompilesAllCases) {
  expect_every_family_compiles(conformance::cases(), target());
}

INSTANTIATE_TEST_SUITE_P(Compile, Architecture,
                         testing::Values("cuda:sm_75", "cuda:sm_80", "cuda:sm_89", "cuda:sm_90",
                                         "cuda:sm_100", "cuda:sm_120", "hip:gfx906", "hip:gfx90a",
                                         "hip:gfx942", "hip:gfx1100", "hip:gfx1201", "x86",
                                         "x86:avx2", "x86:amx", "arm:i8mm"),
                         test::spec_name);

class AnyCompiler : public WithCompiler {};

TEST_P(AnyCompiler, AnErrorCarriesTheLog) {
  EXPECT_THAT([] { compiler().compile("no_such_word x;", target()); },
              ThrowsError(ErrorCode::Compilation, "no_such_word"));
}

INSTANTIATE_TEST_SUITE_P(Compile, AnyCompiler, testing::Values("h100", "hip:gfx90a", "x86"),
                         test::spec_name);

class GpuCompiler : public WithCompiler {};

TEST_P(GpuCompiler, CompilesShuffles) {
  ir::Builder b("shuffles", 64);
  const ir::Array y = b.output("y", ir::Scalar::U32);
  ir::Value value = b.thread_index();
  for (const ir::Scalar scalar : {ir::Scalar::I32, ir::Scalar::F32, ir::Scalar::U32}) {
    value = shuffle_xor(bitcast(value, scalar), target().gpu().warp_size / 2);
  }
  y.store(b.thread_index(), value);
  expect_compiles(std::move(b));
}

// Numbered from 0, the counters of this many loops would be named i32 and i64, like the types.
TEST_P(GpuCompiler, LoopCountersHideNoType) {
  ir::Builder b("loops", 64);
  const ir::Array y = b.output("y", ir::Scalar::I64);
  const ir::Value count = b.scalar("count", ir::Scalar::I32);
  for (int loop = 0; loop < 65; ++loop) {
    b.loop(count, [&](ir::Value i) { y.store(i, convert(i, ir::Scalar::I64)); });
  }
  expect_compiles(std::move(b));
}

INSTANTIATE_TEST_SUITE_P(Compile, GpuCompiler, testing::Values("h100", "hip:gfx90a"),
                         test::spec_name);

auto compiling_for(const char* spec) {
  return [spec] { compile(Activation{.cols = 64}, Target::parse(spec)); };
}

class Nvrtc12 : public WithCompiler {
  void SetUp() override {
    WithCompiler::SetUp();
    if (!IsSkipped() && !compiler().identity(target()).starts_with("nvrtc 12.")) {
      GTEST_SKIP() << "NVRTC is not version 12; run `tools/dev test --only nvrtc12`";
    }
  }
};

TEST_P(Nvrtc12, CompilesForSm70) {
  expect_every_family_compiles(covering_cases(), Target::parse("cuda:sm_70"));
}

TEST_P(Nvrtc12, CompilesTensorCoresAndOverlap) {
  expect_every_family_compiles(covering_cases(), target());
}

TEST_P(Nvrtc12, DISABLED_CompilesAllCasesForSm70) {
  expect_every_family_compiles(conformance::cases(), Target::parse("cuda:sm_70"));
}

INSTANTIATE_TEST_SUITE_P(Compile, Nvrtc12, testing::Values("h100"), test::spec_name);

class Hiprtc : public WithCompiler {};

TEST_P(Hiprtc, NamesAProcessorThatItDoesNotKnow) {
  EXPECT_THAT(compiling_for("hip:gfx928"),
              ThrowsError(ErrorCode::Unavailable, "cannot compile for gfx928"));
}

INSTANTIATE_TEST_SUITE_P(Compile, Hiprtc, testing::Values("hip:gfx90a"), test::spec_name);

class AmdGpu : public WithCompiler {};

// A code object's metadata is MessagePack, in which a small number is the byte after its key.
std::optional<int> metadata(const std::vector<std::byte>& code, std::string_view key) {
  const auto found = std::ranges::search(code, std::as_bytes(std::span(key)));
  return found.empty() ? std::nullopt : std::optional(std::to_integer<int>(*found.end()));
}

TEST_P(AmdGpu, TheDefaultGemvsSpillNothing) {
  for (const Gemv& op :
       {Gemv{.weights = {28672, 4096}},
        Gemv{.weights = {4096, 14336, {.bits = 8, .group = kPerChannel}}, .dtype = DType::BF16}}) {
    for (const int rows : {1, 4}) {
      SCOPED_TRACE(testing::Message() << op.weights.n << " channels, " << rows << " rows");
      const std::vector<std::byte> code = compile(op, target(), {.max_rows = rows}).code;
      EXPECT_EQ(metadata(code, ".wavefront_size"), target().gpu().warp_size);
      for (const char* key :
           {".vgpr_spill_count", ".sgpr_spill_count", ".private_segment_fixed_size"}) {
        EXPECT_EQ(metadata(code, key), 0) << key;
      }
    }
  }
}

class AmdMatrices : public WithCompiler {};

TEST_P(AmdMatrices, MultiplyInEveryProductAndSpillNothing) {
  const test::TempDir folder;
  const std::string instruction =
      GetParam() == "hip:gfx942" ? "v_mfma_f32_16x16x16" : "v_wmma_f32_16x16x16";
  const Gemv int4{.weights = {28672, 4096}};
  const Gemv q4_k{.weights = {4096, 14336, WeightFormat::named("q4_k")}, .dtype = DType::BF16};
  const Experts experts{
      .up = {1536, 2048, {}, 128}, .down = {2048, 768, {}, 128}, .top_k = 8, .gemm = true};
  for (const auto& [op, rows] : std::vector<std::pair<Operation, int>>{{int4, 1},
                                                                       {q4_k, 16},
                                                                       {Gemm{int4}, 256},
                                                                       {Gemm{q4_k}, 256},
                                                                       {experts, 1},
                                                                       {experts, 512}}) {
    int products = 0;
    const ops::Plan plan = ops::plan(op, target(), {.max_rows = rows});
    for (const ops::Program& stage : plan.classes.back().stages) {
      if (stage.schedule.find("tiles=") == std::string::npos) continue;
      SCOPED_TRACE(stage.name + " " + stage.schedule);
      ++products;
      const runtime::Code code = *runtime::compile(stage, target()).code;
      EXPECT_EQ(metadata(code, ".private_segment_fixed_size"), 0);
      test::write_file(folder / "code", {reinterpret_cast<const char*>(code.data()), code.size()});
      const std::string listing =
          test::run_process({KILN_OBJDUMP, "-d", "code"}, folder.path()).out;
      EXPECT_NE(listing.find(instruction), std::string::npos);
    }
    EXPECT_GT(products, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Compile, AmdMatrices,
                         testing::Values("hip:gfx942", "hip:gfx1100", "hip:gfx1201"),
                         test::spec_name);

class AnyGpu : public WithCompiler {};

TEST_P(AnyGpu, ReportsWhatAHostsKernelTakes) {
  using ir::Scalar;
  // An index that is known only at run time keeps the private array out of registers.
  const ir::Function function("float", 64, [](ir::KernelBuilder& b) {
    const ir::Array y = b.output("int", Scalar::F32);
    const ir::Value n = b.scalar("shared", Scalar::I32);
    const ir::Array own = b.private_array("own", Scalar::F32, 500);
    const ir::Array common = b.shared_array("common", Scalar::F32, 300);
    b.loop(n, [&](ir::Value i) { own.store(i, y.load(i)); });
    common.store(b.thread_index(), own.load(n / 2));
    b.barrier();
    y.store(0, common.load(n));
  });
  const Resources used = compile(function, target()).info.resources.value();
  EXPECT_EQ(used.shared_bytes, 1200);
  EXPECT_THAT(used.spill_bytes, testing::AllOf(testing::Ge(2000), testing::Lt(2100)));
  EXPECT_THAT(used.registers, testing::AllOf(testing::Ge(2), testing::Le(64)));
  EXPECT_EQ(used.occupancy * target().gpu().max_threads_per_multiprocessor,
            used.resident_blocks * 64);
  EXPECT_GE(used.resident_blocks, 16);
}

INSTANTIATE_TEST_SUITE_P(Compile, AnyGpu,
                         testing::Values("cuda:sm_80", "cuda:sm_90", "cuda:sm_120", "hip:gfx90a",
                                         "hip:gfx1100"),
                         test::spec_name);

INSTANTIATE_TEST_SUITE_P(Compile, AmdGpu,
                         testing::Values("hip:gfx906", "hip:gfx90a", "hip:gfx942", "hip:gfx1100"),
                         test::spec_name);

class CpuWithFma : public WithCompiler {};

TEST_P(CpuWithFma, AGemvMultipliesWholeVectors) {
  const char* instruction = target().arch_name() == "arm"       ? "fmla\tv[0-9]+[.]4s"
                            : target().cpu().vector_bits == 512 ? "vfmadd[0-9]+ps\t[^\n]*%zmm"
                                                                : "vfmadd[0-9]+ps\t[^\n]*%ymm";
  const Gemv op{.weights = {.n = 256, .k = 1024}};
  EXPECT_THAT(emit(op, target(), Stage::Assembly, {.max_rows = 1}),
              testing::ContainsRegex(instruction));
}

INSTANTIATE_TEST_SUITE_P(Compile, CpuWithFma, testing::Values("x86:avx2", "x86:avx512", "arm:neon"),
                         test::spec_name);

TEST(Emit, GpuSourceIncludesNoHeader) {
  for (const char* spec : {"h100", "hip:gfx90a"}) {
    const Target target = Target::parse(spec);
    for (const conformance::Case& test : covering_cases()) {
      for (const Family family : families(test.op, target)) {
        EXPECT_THAT(emit(test.op, target, Stage::Source, {.max_rows = 1, .family = family}),
                    testing::AllOf(HasSubstr("__global__"), testing::Not(HasSubstr("#include"))));
      }
    }
  }
}

TEST(Emit, GeneratedNamesHideNoParameter) {
  ir::Builder b("names", 64);
  const ir::Array y = b.output("y", ir::Scalar::I32);
  const ir::Value i0 = b.scalar("i0", ir::Scalar::I32);
  const ir::Value v1 = b.scalar("v1", ir::Scalar::I32);
  const ir::Value v2 = b.scalar("v2", ir::Scalar::I32);
  b.loop(i0, [&](ir::Value i) { y.store(i, y.load(v1) + v2); });
  EXPECT_THAT(runtime::source_of(test::program_of(std::move(b).finish()), Target::parse("h100")),
              testing::Not(testing::ContainsRegex("i32 (i0|v1|v2) =")));
}

TEST(Compile, RefusesWindowsAnd32Bits) {
  const Activation op{.cols = 64};
  for (const char* spec : {"h100", "x86:avx2"}) {
    Target windows = Target::parse(spec);
    windows.os = OS::Windows;
    EXPECT_THAT([&] { compile(op, windows); }, ThrowsError(ErrorCode::Unsupported, "Windows"));
    Target narrow = Target::parse(spec);
    narrow.bits = Bits::Bits32;
    EXPECT_THAT([&] { compile(op, narrow); }, ThrowsError(ErrorCode::Unsupported, "32-bit"));
  }
}

}  // namespace
}  // namespace kiln
