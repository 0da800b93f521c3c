#include "kiln/graph.h"

#include <thread>

#include <gmock/gmock.h>

#include "kiln/kernel.h"

#include "test/support/device_test.h"
#include "test/support/product.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int kCells = 301;

// Each block reads what another wrote in the launch before.
IrKernel shifting_kernel(const Device& device) {
  return {device, ir::Function("shift", 1, [](ir::KernelBuilder& b) {
            const ir::Array x = b.input("x", ir::Scalar::I32);
            const ir::Array y = b.output("y", ir::Scalar::I32);
            const ir::Value i = b.block_index(ir::Axis::X);
            y.store(i, x.load((i + 100) % kCells) + b.scalar("step", ir::Scalar::I32));
          })};
}

class Ring {
 public:
  explicit Ring(const Device& device)
      : a_(device, sizeof(std::int32_t) * kCells), b_(device, a_.size()) {
    const std::vector<std::int32_t> start = after(0);
    a_.write(std::as_bytes(std::span(start)));
  }

  void launch_twice(const IrKernel& kernel) const {
    kernel.launch({kCells}, {a_, b_, 1000});
    kernel.launch({kCells}, {b_, a_, 1000});
  }

  std::vector<std::int32_t> cells() const { return download<std::int32_t>(a_); }

  static std::vector<std::int32_t> after(int launches) {
    std::vector<std::int32_t> values(kCells);
    for (int i = 0; i < kCells; ++i) values[i] = (i + 100 * launches) % kCells + 1000 * launches;
    return values;
  }

 private:
  Buffer a_;
  Buffer b_;
};

Graph six_shifts(const Device& device, const Ring& ring) {
  return {device, [&] {
            const IrKernel kernel = shifting_kernel(device);
            for (int i = 0; i < 3; ++i) ring.launch_twice(kernel);
          }};
}

class Graphs : public OnDevice {};

TEST_P(Graphs, RunNothingUntilLaunchedAndOutliveTheirKernels) {
  const Ring ring(device());
  const Graph graph = six_shifts(device(), ring);
  device().synchronize();
  EXPECT_EQ(ring.cells(), Ring::after(0));
  const Stream stream(device());
  for (int i = 0; i < 5; ++i) graph.launch(stream.handle());
  Graph(device(), [] {}).launch(stream.handle());
  stream.synchronize();
  EXPECT_EQ(ring.cells(), Ring::after(30));
}

TEST_P(Graphs, RefuseWhatTheyCannotHoldAndThenRecordNoMore) {
  const Ring ring(device());
  const Buffer buffer(device(), 8);
  const IrKernel foreign = shifting_kernel(Device::open("sim:a100"));
  const auto refuses = [&](const std::function<void()>& work, const char* cause) {
    EXPECT_THAT([&] { Graph(device(), work); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refuses([&] { device().fill_async(buffer.data(), {}, 8, nullptr); }, "a fill");
  refuses([&] { device().copy(buffer.data(), "1234567", 8, CopyKind::HostToDevice); }, "a copy");
  refuses([&] { ring.cells(); }, "a copy");
  refuses([&] { six_shifts(device(), ring); }, "another graph");
  refuses([&] { ring.launch_twice(foreign); }, "sim:a100");
  ring.launch_twice(shifting_kernel(device()));
  EXPECT_EQ(ring.cells(), Ring::after(2));
}

INSTANTIATE_TEST_SUITE_P(Devices, Graphs, testing::Values("cpu", "sim:h100", "cuda:0", "hip:0"),
                         spec_name);

class CpuGraphs : public DeviceTest {
  void SetUp() override { open_or_skip("cpu"); }
};

TEST_F(CpuGraphs, KeepTheirOrderAmongManyThreadsAndCallers) {
  const Device crowded = Device::open("cpu", {.threads = 7});
  const auto replay = [&] {
    const Ring ring(crowded);
    const Graph graph = six_shifts(crowded, ring);
    for (int i = 0; i < 200; ++i) graph.launch();
    EXPECT_EQ(ring.cells(), Ring::after(1200));
  };
  const std::jthread other(replay);
  replay();
}

TEST_F(CpuGraphs, RunOnTheThreadsOfTheHost) {
  int calls = 0;
  const Device hosted = Device::open("cpu", {3, [&](int count, const auto& task) {
                                               ++calls;
                                               while (count-- > 0) task(count);
                                             }});
  const Ring ring(hosted);
  six_shifts(hosted, ring).launch();
  EXPECT_EQ(ring.cells(), Ring::after(6));
  EXPECT_EQ(calls, 6);
}

}  // namespace
}  // namespace kiln::test
