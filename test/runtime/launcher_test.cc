// Several stages, a workspace, a rule for the grid, and kernels whose
// parameters are in another order than the signature's.

#include "runtime/kernel/launcher.h"

#include <atomic>
#include <numeric>
#include <thread>

#include <gmock/gmock.h>

#include "kiln/log.h"

#include "lib/ops/parts/parameters.h"
#include "runtime/bundle/contents.h"
#include "test/support/device_test.h"
#include "test/support/kernels.h"
#include "test/support/matchers.h"
#include "test/support/product.h"

namespace kiln::test {
namespace {

// y = factor * (x[0] + x[1]), for rows of two.
struct PairSumArgs {
  std::int64_t rows = 1;
  const void* x = nullptr;
  void* y = nullptr;
  float factor = 10;
};

ops::Signature pair_sum_signature() {
  const PairSumArgs a;
  ops::Signature s(a);
  s.input(a.x, {"x", "", DType::F32, kEachRow, 2});
  s.output(a.y, {"y", "", DType::F32, kEachRow, 1});
  s.rows(a.rows);
  s.number(a.factor, "factor", "");
  return s;
}

// A block for each element of x.
ops::Program scaling_stage() {
  ir::Builder b("scale", 1);
  const ops::Parameters p(b, pair_sum_signature());
  const ir::Value i = b.block_index(ir::Axis::Y);
  b.output("workspace", ir::Scalar::F32).store(i, p.array("x").load(i) * p.scalar("factor"));
  ops::Program program = program_of(std::move(b).finish());
  program.parameters = pair_sum_signature().names();
  program.parameters.emplace_back("workspace");
  program.grid.repeats = 2;
  return program;
}

// One block for all rows. A second would add each sum twice.
ops::Program adding_stage() {
  ir::Builder b("add", 1);
  const ir::Array workspace = b.output("workspace", ir::Scalar::F32);
  const ir::Value rows = b.scalar("rows", ir::Scalar::I32);
  const ir::Array y = b.output("y", ir::Scalar::F32);
  b.loop(rows, [&](ir::Value row) {
    y.store(row, y.load(row) + workspace.load(2 * row) + workspace.load(2 * row + 1));
  });
  ops::Program program = program_of(std::move(b).finish());
  program.parameters = {"workspace", "rows", "y"};
  program.grid.most = 1;
  return program;
}

class Stages : public OnDevice {
 protected:
  void expect_sums(const ops::Plan& plan, std::int64_t rows) const {
    const runtime::Launcher launcher(device(), pair_sum_signature(), plan, {});
    Floats pairs(2 * rows);
    std::iota(pairs.begin(), pairs.end(), 0);
    const Buffer x = upload(device(), pairs);
    const Buffer y = upload(device(), Floats(rows));
    const Buffer workspace(device(), launcher.workspace_size(rows));
    const PairSumArgs args{rows, x.data(), y.data()};
    EXPECT_THAT(
        [&] {
          launcher.launch(&args,
                          {.workspace = workspace.data(), .workspace_size = workspace.size() - 1});
        },
        ThrowsError(kInvalid, "the workspace has"));
    launcher.launch(&args, {.workspace = workspace.data(), .workspace_size = workspace.size()});
    const Floats sums = download(y);
    for (std::int64_t row = 0; row < rows; ++row) ASSERT_EQ(sums[row], 10 * (4 * row + 1)) << row;
  }

  ops::Plan plan{{{1, {scaling_stage(), adding_stage()}, {{"workspace", 8}}}}};
};

TEST_P(Stages, PassTheirResultsThroughTheWorkspace) {
  expect_sums(plan, 3);
  expect_sums(plan, 40'000);  // More than one grid holds.
}

TEST_P(Stages, AreFetchedFromTheCacheByTheCallersThread) {
  expect_sums(plan, 1);
  std::atomic<bool> helped = false;
  set_log_sink([&, caller = std::this_thread::get_id()](LogLevel, std::string_view) {
    if (std::this_thread::get_id() != caller) helped = true;
  });
  expect_sums(plan, 1);
  set_log_sink(nullptr);
  EXPECT_FALSE(helped);
}

TEST_P(Stages, SurviveABundle) {
  if (GetParam().starts_with("sim")) GTEST_SKIP() << "it runs no binaries";
  for (ops::Program& stage : plan.classes[0].stages)
    stage.bundled_code = runtime::compile(stage, device().target()).code;
  const auto bytes = runtime::encode_bundle({device().target(), {{plan, {}}}});
  expect_sums(runtime::decode_bundle(bytes).operations.at(0).plan, 5);
}

TEST_P(Stages, AParameterOfALaterKilnIsRefusedByName) {
  plan.classes[0].stages[1].parameters.emplace_back("novelty");
  EXPECT_THAT([&] { expect_sums(plan, 1); }, ThrowsError(kUnsupported, "takes 'novelty'"));
}

INSTANTIATE_TEST_SUITE_P(, Stages, testing::Values("cpu", "sim:h100", "cuda:0"), spec_name);

}  // namespace
}  // namespace kiln::test
