// Overlapping launches give the bits of launches that wait for each other.

#include <array>
#include <cmath>
#include <random>
#include <vector>

#include <gmock/gmock.h>

#include "kiln/kiln.h"

#include "lib/ir/passes.h"
#include "lib/support/floats.h"
#include "lib/support/inside.h"
#include "test/support/device_test.h"
#include "test/support/floats.h"
#include "test/support/kernels.h"
#include "test/support/matchers.h"

namespace kiln {
namespace {

using test::ThrowsError;

constexpr int kRows = 3;

// A recurrence of five launches, which all reuse their buffers. The norm keeps its values bounded.
class Recurrence {
 public:
  Recurrence(const Device& device, int width) : device_(device), width_(width) {}

  static constexpr int kLaunches = 5;

  void reset() const { x_.write(start_); }

  void step(const LaunchOptions& options) const {
    up_.launch({.rows = kRows, .x = x_.data(), .weights = up_weights_.data(), .y = wide_.data()},
               options);
    gate_.launch({.rows = kRows, .x = wide_.data(), .y = h_.data()}, options);
    square_.launch(
        {.rows = kRows, .x = h_.data(), .weights = square_weights_.data(), .y = wide_.data()},
        options);
    // It knows nothing of overlap: it neither waits nor lets the next launch begin.
    const std::array<runtime::Argument, 2> arguments = {words_of(wide_), words_of(h_)};
    foreign_->launch({.blocks_x = kRows * width_ / 2 / threads_,
                      .arguments = arguments,
                      .stream = options.stream});
    square_.launch(
        {.rows = kRows, .x = h_.data(), .weights = square_weights_.data(), .y = x_.data()},
        options);
  }

  std::vector<float> result() const {
    device_.synchronize();
    std::vector<std::byte> bytes(x_.size());
    x_.read(bytes);
    std::vector<float> values(bytes.size() / 2);
    load_floats(bytes.data(), DType::F16, values);
    return values;
  }

 private:
  static runtime::Argument words_of(const Buffer& buffer) {
    return {reinterpret_cast<std::uintptr_t>(buffer.data()), buffer.size()};
  }

  // Unit variance after a product with a normalised row.
  std::vector<std::byte> random_rows(int rows) {
    std::normal_distribution<float> normal(0, 1 / std::sqrt(static_cast<float>(width_)));
    std::vector<float> values(static_cast<std::size_t>(rows) * width_);
    for (float& value : values) value = normal(random_);
    return f16_bytes(values);
  }

  GemvKernel gemv(int n) const {
    return {
        device_, {.weights = {n, width_}, .rms_norm = true}, {.max_rows = kRows, .overlap = true}};
  }

  Buffer weights_for(const GemvKernel& kernel, int n) {
    return kernel.upload(Weights::quantize(random_rows(n).data(), DType::F16, n, width_,
                                           {.scale_dtype = DType::F16}));
  }

  std::shared_ptr<const runtime::Module> load_negation() const {
    const ir::Kernel kernel =
        test::elementwise_kernel(threads_, 1, 1, [](auto x) { return x[0] ^ 0x80008000; });
    return runtime::load(test::program_of(kernel), Inside::driver(device_)).module;
  }

  Device device_;
  int width_;
  int threads_ = device_.target().is_gpu() ? 64 : 1;
  std::mt19937 random_{1};
  std::vector<std::byte> start_ = random_rows(kRows);
  Buffer x_{device_, start_.size()};
  Buffer h_{device_, start_.size()};
  Buffer wide_{device_, 2 * start_.size()};
  GemvKernel up_ = gemv(2 * width_);
  GemvKernel square_ = gemv(width_);
  ActivationKernel gate_{
      device_, {.formula = Formula::named("swiglu"), .cols = 2 * width_}, {.overlap = true}};
  Buffer up_weights_ = weights_for(up_, 2 * width_);
  Buffer square_weights_ = weights_for(square_, width_);
  std::shared_ptr<const runtime::Module> foreign_ = load_negation();
};

class Overlap : public test::OnDevice {};

TEST_P(Overlap, ChangesNoBitOfAChain) {
  // Elsewhere the option does nothing, and a short chain shows that.
  const Recurrence recurrence(device(), on_cuda() ? 2048 : 128);
  const auto enqueue = [&](const LaunchOptions& options) {
    for (int i = 0; i < (on_cuda() ? 1000 : 10); i += Recurrence::kLaunches)
      recurrence.step(options);
  };

  recurrence.reset();
  enqueue({});
  const std::vector<float> expected = recurrence.result();
  ASSERT_THAT(expected, testing::Each(testing::FloatNear(0, 100)));
  ASSERT_THAT(expected, testing::Contains(testing::Gt(1)));

  recurrence.reset();
  enqueue({.overlap = true});
  EXPECT_EQ(recurrence.result(), expected) << "on a stream";

  const Replay graph(
      device(), [&](const LaunchOptions& options) { enqueue({options.stream, /*overlap=*/true}); });
  for (int replay = 0; replay < 3; ++replay) {
    recurrence.reset();
    graph.run();
    EXPECT_EQ(recurrence.result(), expected) << "in a graph";
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Overlap, testing::Values("cpu", "sim:h100", "cuda:0"),
                         test::spec_name);

TEST(OverlapRules, AKernelWaitsOnlyIfAskedToAndAble) {
  const auto waits = [](const char* spec, bool overlap) {
    const std::string source =
        emit(Gemv{.weights = {64, 256}}, Target::parse(spec), Stage::Source, {.overlap = overlap});
    return source.find("griddepcontrol.wait") != std::string::npos;
  };
  EXPECT_TRUE(waits("h100", true));
  EXPECT_FALSE(waits("h100", false));
  EXPECT_FALSE(waits("cuda:sm_89", true));
}

TEST(OverlapRules, AKernelThatDoesNotWaitRefusesToOverlap) {
  const ActivationKernel kernel(Device::open("sim:h100"), {.cols = 1, .dtype = DType::F32});
  float x = 1;
  EXPECT_THAT([&] { kernel.launch({.x = &x, .y = &x}, {.overlap = true}); },
              ThrowsError(ErrorCode::InvalidArgument, "CompileOptions::overlap"));
}

}  // namespace
}  // namespace kiln
