// What a `Gemm` promises beyond its conformance cases.

#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "kiln/kiln.h"

#include "test/support/cases.h"
#include "test/support/matchers.h"
#include "tools/conformance/conformance.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::Not;

Gemv large_product() { return {.weights = {28672, 4096}}; }

TEST(Gemm, AFewRowsTakeTheKernelsOfTheGemv) {
  for (const char* spec : {"h100", "a100", "hip:gfx90a", "x86:avx2"}) {
    const Target target = Target::parse(spec);
    EXPECT_EQ(emit(Gemm{large_product()}, target, Stage::Source, {.max_rows = 4}),
              emit(large_product(), target, Stage::Source, {.max_rows = 4}));
  }
}

TEST(Gemm, TakesTheInstructionsThatItsTargetHas) {
  const auto source = [](const char* spec, const Choices& choices = {}) {
    return emit(Gemm{large_product()}, Target::parse(spec), Stage::Source,
                {.max_rows = 64, .choices = choices});
  };
  const auto by_warps =
      testing::AllOf(HasSubstr("mma.sync"), HasSubstr("cp.async.cg"), Not(HasSubstr("wgmma")));
  EXPECT_THAT(source("h100"),
              testing::AllOf(HasSubstr("wgmma.mma_async"), HasSubstr("cp.async.bulk")));
  EXPECT_THAT(source("h100", {{"warpgroups", 0}}), by_warps);
  for (const char* spec : {"a100", "l4", "b200", "cuda:sm_120"})
    EXPECT_THAT(source(spec), by_warps);
  EXPECT_THAT(source("t4"), Not(HasSubstr("mma")));
}

TEST(Gemm, EveryFormatHasAScheduleForEveryClass) {
  for (const char* name : {"f16", "q2_k", "q6_k", "q5_1", "nvfp4", "mxfp8", "nf4"}) {
    for (const char* spec : {"h100", "l4"}) {
      const Gemm op{{.weights = {4096, 4096, WeightFormat::named(name)}}};
      EXPECT_THAT(schedule(op, Target::parse(spec)).back().text, HasSubstr("buffers=")) << name;
    }
  }
}

TEST(Gemm, ItsWorkspaceIsBoundedAndIsChecked) {
  const Device device = Device::open("sim:h100");
  const GemmKernel kernel(device, Gemm{{.weights = {16, 256}}});
  EXPECT_EQ(kernel.workspace_size(16), 0);
  EXPECT_GE(kernel.workspace_size(100), 100 * 256 * 2);
  EXPECT_EQ(kernel.workspace_size(1 << 30), kernel.workspace_size(4096));
  const Buffer memory(device, 1 << 20);
  EXPECT_THAT(
      [&] {
        kernel.launch(
            {.rows = 100, .x = memory.data(), .weights = memory.data(), .y = memory.data()});
      },
      test::ThrowsError(ErrorCode::InvalidArgument, "the workspace has 0 bytes"));
}

TEST(Gemm, RowsBeyondTheWorkspaceGoInSlices) {
  test::expect_to_pass(Device::open("sim:h100"),
                       {{"slices", Gemm{{.weights = {2, 16}, .rms_norm = true}}, /*rows=*/4100}});
}

Gemv with_order(bool gather_once) {
  return {.weights = {16, 256, {.ordered = true}}, .gather_once = gather_once};
}

TEST(Gemv, HasAWorkspaceOnlyIfItMayGatherOnce) {
  const Device device = Device::open("sim:h100");
  EXPECT_EQ(GemvKernel(device, with_order(false)).workspace_size(100), 0);
  EXPECT_EQ(GemvKernel(device, {.weights = {16, 256}, .gather_once = true}).workspace_size(100), 0);
  const GemvKernel kernel(device, with_order(true));
  EXPECT_GE(kernel.workspace_size(100), 100 * 256 * 2);
  EXPECT_EQ(kernel.workspace_size(1 << 30), kernel.workspace_size(4096));
  EXPECT_EQ(emit(Gemm{with_order(false)}, device.target(), Stage::Source, {.max_rows = 8}),
            emit(with_order(true), device.target(), Stage::Source, {.max_rows = 8}));
}

TEST(Gemv, BlocksThatGatherHaveNoNeighbours) {
  Gemv op = large_product();
  op.weights.format.ordered = true;
  for (const Schedule& each : schedule(op, Target::parse("h100")))
    EXPECT_THAT(each.text, Not(HasSubstr("neighbours")));
}

TEST(Gemv, BlocksThatShareWeightsAreNeighbours) {
  for (const int rows : {32, 64})
    EXPECT_EQ(schedule(large_product(), Target::parse("h100"), {.max_rows = rows})
                  .back()
                  .geometry.rows_per_block,
              rows);
}

}  // namespace
}  // namespace kiln
