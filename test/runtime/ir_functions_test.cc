// What a host needs of the public IR to write the rest of a decoder.

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include <gmock/gmock.h>

#include "test/support/device_test.h"
#include "test/support/floats.h"
#include "test/support/matchers.h"
#include "test/support/product.h"

namespace kiln::test {
namespace {

class HostFunction : public OnDevice {
 protected:
  /// A block of `threads` for each `threads * lanes` inputs, and a result from each thread.
  template <typename Result = float>
  std::vector<Result> map(const Floats& inputs, const std::function<ir::Value(ir::Value)>& function,
                          int lanes = 1, int threads = 1) const {
    const ir::Function kernel("map", threads, [&](ir::KernelBuilder& b) {
      const ir::Value i = b.block_index(ir::Axis::X) * threads + b.thread_index();
      const ir::Value result = function(b.input("x", ir::Scalar::F32).load(i * lanes, lanes));
      b.output("y", result.type.scalar).store(i, result);
    });
    const Buffer x = upload(device(), inputs);
    const Buffer y(device(), inputs.size() / lanes * sizeof(Result));
    IrKernel(device(), kernel).launch({std::ssize(inputs) / lanes / threads}, {x, y});
    return download<Result>(y);
  }

  template <typename Int>
  void expect_saturating(ir::Scalar scalar) const {
    using Limits = std::numeric_limits<Int>;
    const Floats inputs = {0.99F,   2.5F,           -2.5F,   255.9F, 0x1p31F,   -0x1p31F,
                           0x1p32F, 0x1.fffffep62F, 0x1p63F, -3e38F, kInfinity, -kInfinity,
                           kNan};
    std::vector<Int> expected;
    for (const long double x : inputs) {
      expected.push_back(std::isnan(x) ? 0
                                       : static_cast<Int>(std::clamp<long double>(x, Limits::min(),
                                                                                  Limits::max())));
    }
    EXPECT_EQ(map<Int>(inputs, [&](ir::Value x) { return convert(x, scalar); }), expected);
  }
};

TEST_P(HostFunction, AFloatBecomesTheIntegerTowardZeroAndSaturates) {
  expect_saturating<std::int32_t>(ir::Scalar::I32);
  expect_saturating<std::uint32_t>(ir::Scalar::U32);
  expect_saturating<std::int64_t>(ir::Scalar::I64);
  expect_saturating<std::uint8_t>(ir::Scalar::U8);
}

TEST_P(HostFunction, OnlyNotEqualHoldsForNan) {
  const auto flags = [](ir::Value x) {
    const ir::Value zero = convert(x, ir::Scalar::I32) & 0;
    return select(x <= 1, 100, zero) + select(x >= 1, 10, zero) + select(not_equal(x, 1), 1, zero);
  };
  EXPECT_THAT(map<int>({0, 1, 2, kNan}, flags), testing::ElementsAre(101, 110, 11, 1));
}

TEST_P(HostFunction, SineAndCosineAreAccurateAtEveryMagnitude) {
  std::mt19937 random(1);
  Floats angles = {0, 0.75F, 0.7499999F, 3.1415927F, 131071, std::numeric_limits<float>::max()};
  while (angles.size() < 2048) {
    const auto any = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    if (std::isfinite(any))
      angles.insert(angles.end(), {any, std::uniform_real_distribution<float>(-8, 8)(random)});
  }
  const Floats sines = map(angles, ir::sin);
  const Floats cosines = map(angles, ir::cos);
  for (std::size_t i = 0; i < angles.size(); ++i) {
    ASSERT_NEAR(sines[i], std::sin(double{angles[i]}), 0x1p-22) << angles[i];
    ASSERT_NEAR(cosines[i], std::cos(double{angles[i]}), 0x1p-22) << angles[i];
  }
  EXPECT_THAT(map({kInfinity, kNan}, ir::sin), testing::Each(testing::IsNan()));
}

TEST_P(HostFunction, ReducesOverLanesAndThreads) {
  using testing::ElementsAre;
  const Floats x = {1, 2, 4, 8, kNan, -3, -2, kNan};
  EXPECT_THAT(map(x, ir::sum_of_lanes, 4), ElementsAre(15, testing::IsNan()));
  EXPECT_THAT(map(x, ir::max_of_lanes, 4), ElementsAre(8, -2));
  if (device().target().is_cpu()) return;
  Floats warp(device().target().gpu().warp_size);
  std::ranges::copy(x, warp.begin());
  const int threads = static_cast<int>(warp.size());
  const Floats sums = map(warp, [](ir::Value v) { return sum_of_threads(v, 4); }, 1, threads);
  const Floats peaks = map(warp, [](ir::Value v) { return max_of_threads(v, 4); }, 1, threads);
  EXPECT_THAT(std::span(sums).first(4), ElementsAre(15, 15, 15, 15));
  EXPECT_THAT(std::span(peaks).first(9), ElementsAre(8, 8, 8, 8, -2, -2, -2, -2, 0));
}

TEST_P(HostFunction, AKernelThatWaitsMayOverlap) {
  const auto adding = [](bool loads_early) {
    return ir::Function("add", 1, [=](ir::KernelBuilder& b) {
      const ir::Value step = b.constant_input("step", ir::Scalar::F32).load(0);
      const ir::Array total = b.output("total", ir::Scalar::F32);
      if (loads_early) total.load(0);
      b.start_dependents();
      b.await_dependencies();
      total.store(0, total.load(0) + step);
    });
  };
  const Buffer step = upload(device(), Floats{2});
  const Buffer total = upload(device(), Floats{0});
  const IrKernel kernel(device(), adding(false));
  for (int i = 0; i < 100; ++i) kernel.launch({}, {step, total}, {.overlap = true});
  EXPECT_THAT(download(total), testing::ElementsAre(200));
  EXPECT_THAT([&] { IrKernel(device(), adding(true)); }, ThrowsError(kInvalid, "before the wait"));
}

INSTANTIATE_TEST_SUITE_P(Devices, HostFunction,
                         testing::Values("cpu", "sim:h100", "sim:hip:gfx90a", "cuda:0"), spec_name);

}  // namespace
}  // namespace kiln::test
