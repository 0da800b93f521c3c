#include "tools/bench/benchmark.h"

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <gmock/gmock.h>

#include "test/support/device_test.h"
#include "test/support/matchers.h"

namespace kiln::benchmark {
namespace {

class CpuBenchmark : public test::DeviceTest {
  void SetUp() override { open_or_skip("cpu"); }
};

auto timing(const Device& device, const std::vector<std::int64_t>& rows) {
  return [=] { time_gemv(device, {.weights = {16, 128}}, rows); };
}

TEST(Benchmark, RefusesSim) {
  EXPECT_THAT(timing(Device::open("sim:h100"), {1}),
              test::ThrowsError(kUnsupported, "their time means nothing"));
}

TEST_F(CpuBenchmark, RefusesToTimeNoRows) {
  EXPECT_THAT(timing(device(), {}), refused("row"));
  EXPECT_THAT(timing(device(), {1, 0}), refused("row"));
}

TEST_F(CpuBenchmark, TimesAGemvAtEachRowCount) {
  const Gemv op{.weights = {16, 128}, .bias = true};
  const std::vector<std::int64_t> rows = {2, 1};
  const std::vector<Measurement> measurements = time_gemv(device(), op, rows);
  ASSERT_EQ(measurements.size(), rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(measurements[i].rows, rows[i]);
    EXPECT_EQ(measurements[i].steps.at(0).family, Family::CpuVector);
    EXPECT_GE(measurements[i].bytes, op.weights.bytes());
    EXPECT_GT(measurements[i].microseconds, 0);
    EXPECT_GT(measurements[i].read_floor_microseconds, 0);
  }
}

TEST_F(CpuBenchmark, CountsAllThatAnActivationReadsAndWrites) {
  const Activation op{Formula::named("swiglu"), 10, DType::F16, true};
  const std::vector<std::int64_t> rows = {3};
  EXPECT_EQ(time_activation(device(), op, rows).at(0).bytes, 2 * (3 * 10 + 10 + 3 * 5));
}

TEST_F(CpuBenchmark, TimesEachWayOfRunningTheFeedForwardBlock) {
  const std::vector<std::int64_t> rows = {2};
  std::vector<std::string> labels;
  for (const auto& [label, block] : time_feed_forward(device(), DType::BF16, rows, {32, 48})) {
    labels.push_back(label);
    EXPECT_EQ(block.rows, 2);
    EXPECT_EQ(std::get<Gemv>(block.steps.at(0).op).x_residual, label == "fused+add");
    EXPECT_EQ(std::get<Gemv>(block.steps.at(1).op).residual, label != "bare");
    EXPECT_GT(block.microseconds, 0);
  }
  EXPECT_EQ(labels, (std::vector<std::string>{"bare", "fused", "fused+add"}));
}

TEST_F(CpuBenchmark, TheFeedForwardBlockIsAccurate) {
  const FeedForwardReport report = run_feed_forward(device(), {.hidden = 32, .intermediate = 48});
  EXPECT_EQ(report.block.steps.size(), 2);
  EXPECT_GT(report.relative_l2_error, 0);
  EXPECT_LE(report.relative_l2_error, report.error_limit);
}

}  // namespace
}  // namespace kiln::benchmark
