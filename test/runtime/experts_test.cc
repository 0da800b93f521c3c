// What the conformance cases leave out: replays, shards, bundles, large stacks and exact choices.

#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "kiln/kiln.h"

#include "lib/ops/plan.h"
#include "test/support/device_test.h"
#include "test/support/environment.h"
#include "test/support/floats.h"
#include "test/support/matchers.h"
#include "test/support/product.h"
#include "test/support/sparse_memory.h"

namespace kiln::test {
namespace {

using Ids = std::vector<std::int32_t>;
using testing::ElementsAre;

constexpr int kHidden = 64;
constexpr int kWidth = 96;
constexpr int kExperts = 5;
constexpr WeightFormat kFormat{.group = 32};

// A kernel with its weights on the device, and room for three tokens.
class Layer {
 public:
  Layer(const Device& device, const Experts& op, const ExpertWeights& weights,
        const CompileOptions& options = {.max_rows = 3})
      : kernel_(device, op, options),
        up_(kernel_.upload(weights.up)),
        down_(kernel_.upload(weights.down)),
        up_bias_(upload(device, weights.up_bias)),
        down_bias_(upload(device, weights.down_bias)),
        map_(upload(device, weights.expert_map)) {}

  // The result replaces x, which is also the residual.
  void launch(std::int64_t rows, const Buffer& x, const Buffer& ids,
              LaunchOptions options = {}) const {
    options.workspace = workspace_.data();
    options.workspace_size = workspace_.size();
    kernel_.launch({.rows = rows,
                    .x = x.data(),
                    .ids = static_cast<const std::int32_t*>(ids.data()),
                    .routing = static_cast<const float*>(routing_.data()),
                    .up = up_.data(),
                    .down = down_.data(),
                    .y = x.data(),
                    .up_bias = up_bias_.data(),
                    .down_bias = down_bias_.data(),
                    .residual = kernel_.op().residual ? x.data() : nullptr,
                    .expert_map = static_cast<const std::int32_t*>(map_.data())},
                   options);
  }

  Floats result(const Ids& ids) const {
    const std::int64_t rows = std::ssize(ids) / kernel_.op().top_k;
    const Buffer x = upload(kernel_.device(), random_floats(rows * kHidden));
    const Buffer device_ids = upload(kernel_.device(), ids);
    launch(rows, x, device_ids);
    return download(x);
  }

 private:
  ExpertsKernel kernel_;
  Buffer up_;
  Buffer down_;
  Buffer up_bias_;
  Buffer down_bias_;
  Buffer map_;
  Buffer routing_ = upload(kernel_.device(), random_floats(3 * kernel_.op().top_k, 2));
  Buffer workspace_{kernel_.device(), kernel_.workspace_size(3)};
};

class Mixtures : public OnDevice {
 protected:
  // For one token, which has an x of its own for each slot.
  template <typename T>
  std::vector<T> project(const ExpertGemvKernel& kernel, const void* weights, const Ids& ids,
                         const Buffer& x) const {
    const Buffer device_ids = upload(device(), ids);
    const Buffer y(device(), ids.size() * kernel.op().weights.n * sizeof(T));
    const std::int64_t rows = std::ssize(ids) / kernel.op().top_k;
    const Buffer workspace(device(), kernel.workspace_size(rows));
    kernel.launch(
        {rows, x.data(), static_cast<const std::int32_t*>(device_ids.data()), weights, y.data()},
        {.workspace = workspace.data(), .workspace_size = workspace.size()});
    return download<T>(y);
  }

  std::pair<Ids, Floats> route(const Route& choice, const Floats& logits) const {
    const Buffer x = upload(device(), logits);
    const Buffer ids(device(), choice.top_k * sizeof(std::int32_t));
    const Buffer routing(device(), ids.size());
    RouteKernel(device(), choice)
        .launch({1, x.data(), static_cast<std::int32_t*>(ids.data()),
                 static_cast<float*>(routing.data())});
    return {download<std::int32_t>(ids), download(routing)};
  }

  ExpertWeights weights{.up = random_weights({2 * kWidth, kHidden, kFormat, kExperts}),
                        .down = random_weights({kHidden, kWidth, kFormat, kExperts}),
                        .up_bias = random_floats(kExperts * 2 * kWidth),
                        .down_bias = random_floats(kExperts * kHidden)};
  Experts op{.up = weights.up.type(),
             .down = weights.down.type(),
             .top_k = 2,
             .dtype = DType::F32,
             .up_bias = true,
             .down_bias = true,
             .rms_norm = true,
             .residual = true};
};

TEST_P(Mixtures, AnOverlappingChainIsReplayedWithOtherIds) {
  const Layer layer(device(), op, weights, {.max_rows = 3, .overlap = true});
  for (const std::int64_t rows : {1, 3}) {
    const Floats start = random_floats(rows * kHidden);
    const Buffer x = upload(device(), start);
    const Buffer ids = upload(device(), Ids(6));
    const auto enqueue = [&](const LaunchOptions& options) {
      for (int i = 0; i < (on_cuda() ? 100 : 2); ++i) layer.launch(rows, x, ids, options);
    };
    const Replay replay(device(), [&](const LaunchOptions& how) { enqueue({how.stream, true}); });
    Floats previous;
    for (const Ids& routing : {Ids{0, 1, 2, 3, 4, 0}, Ids{4, -1, 4, 4, 1, kExperts}}) {
      ids.write(std::as_bytes(std::span(routing)));
      x.write(std::as_bytes(std::span(start)));
      enqueue({});
      const Floats expected = download(x);
      x.write(std::as_bytes(std::span(start)));
      replay.run();
      EXPECT_EQ(download(x), expected);
      EXPECT_NE(std::exchange(previous, expected), expected);
    }
  }
}

TEST_P(Mixtures, TheResultsOfTheRanksAddUp) {
  const Ids ids = {0, 4, 2, -1, 3, 1};
  const Floats whole = Layer(device(), op, weights).result(ids);
  for (const ExpertSplit split : {ExpertSplit::ByExpert, ExpertSplit::ByWidth}) {
    Floats sum(whole.size());
    for (const int rank : {0, 1}) {
      const ExpertShard part{split, rank, 2};
      const Layer own(device(), shard_experts(op, part), shard_experts(op, weights, part));
      std::ranges::transform(sum, own.result(ids), sum.begin(), std::plus{});
    }
    EXPECT_THAT(sum, testing::Pointwise(testing::FloatNear(1e-4), whole));
  }
}

TEST_P(Mixtures, ABundleServesThemWithoutCompiling) {
  const TempDir folder;
  compile_bundle(std::vector<Operation>{op}, device().target(), {.max_rows = 3})
      .save(folder / "bundle");
  const CompileOptions options{
      .max_rows = 3, .bundles = {Bundle::load(folder / "bundle")}, .allow_compiling = false};
  const Ids ids = {0, 4, 4, 1, 3, 1};
  EXPECT_EQ(Layer(device(), op, weights, options).result(ids),
            Layer(device(), op, weights).result(ids));
}

TEST_P(Mixtures, AProjectionHasTheBitsOfAGemv) {
  const ExpertGemvKernel kernel(device(), {op.up, 1, DType::F32}, {.max_rows = 2});
  const Weights expert = select_experts(weights.up, std::array<std::int64_t, 1>{3});
  const Floats x = random_floats(2 * kHidden);
  EXPECT_EQ(project<float>(kernel, kernel.upload(weights.up).data(), {3, 3}, upload(device(), x)),
            multiply({device(), {expert.type(), DType::F32}, {.max_rows = 2}}, expert, x));
}

// Only its last experts are written, and the host's memory for the others is never touched.
TEST_P(Mixtures, AStackMayHaveMoreThan2To32Bytes) {
  const Weights few = random_weights({64, 1024, WeightFormat{.bits = 8}, 2});
  ExpertGemv small{few.type(), 1, DType::F16};
  ExpertGemv large = small;
  large.weights.experts = (1 << 16) + 64;
  const auto planes_of = [&](const ExpertGemv& each) {
    return ops::plan(each, device().target(), {}).layouts.front().planes();
  };
  const ExpertGemvKernel small_kernel(device(), small, {.max_rows = 2});
  const ExpertGemvKernel large_kernel(device(), large, {.max_rows = 2});
  ASSERT_GT(large_kernel.packed_size(), 1LL << 32);
  const Buffer packed = small_kernel.upload(few);
  const std::vector<std::byte> bytes = download<std::byte>(packed);
  const SparseMemory stack(device(), !on_cuda(), large_kernel.packed_size());
  const auto from = planes_of(small);
  const auto to = planes_of(large);
  for (std::size_t i = 0; i < from.size(); ++i) {
    stack.write(std::span(bytes).subspan(from[i].offset, from[i].bytes),
                to[i].offset + to[i].bytes - from[i].bytes);
  }

  const Buffer x = upload(device(), std::vector<std::uint16_t>(2048, 0x3c00));
  for (Ids ids : {Ids{1}, Ids{1, 0}}) {
    const auto expected = project<std::uint16_t>(small_kernel, packed.data(), ids, x);
    for (std::int32_t& id : ids) id += static_cast<std::int32_t>(large.weights.experts - 2);
    EXPECT_EQ(project<std::uint16_t>(large_kernel, stack.data(), ids, x), expected);
  }
}

TEST_P(Mixtures, TiesGoToTheLowestIdAndNanComesFirst) {
  Floats logits(70, -0.0F);
  logits[1] = 0;
  logits[69] = logits[37] = 1;
  EXPECT_THAT(route({70, 4}, logits).first, ElementsAre(37, 69, 0, 1));
  logits[50] = std::nanf("");
  EXPECT_THAT(route({70, 4}, logits).first, ElementsAre(50, 37, 69, 0));

  const Route grouped{.experts = 8,
                      .top_k = 3,
                      .score = Score::Sigmoid,
                      .renormalize = true,
                      .groups = 4,
                      .top_groups = 2};
  const auto [ids, routing] = route(grouped, Floats(8, -kInfinity));
  EXPECT_THAT(ids, ElementsAre(0, 1, 2));
  EXPECT_THAT(routing, testing::Each(0));
}

INSTANTIATE_TEST_SUITE_P(Devices, Mixtures, testing::Values("cpu", "sim:h100", "cuda:0"),
                         spec_name);

TEST(MixtureRules, TheWorkspaceGrowsOnlyWithTheSlots) {
  const auto size = [](std::int64_t experts, std::int64_t rows) {
    const Experts op{{2 * kWidth, kHidden, {}, experts}, {kHidden, kWidth, {}, experts}, 2};
    return ExpertsKernel(Device::open("sim:h100"), op).workspace_size(rows);
  };
  constexpr int kSlotBytes = 2 * kWidth + 4 * kHidden + 4 * 34;
  for (const std::int64_t rows : {1, 100, 10000})
    EXPECT_LE(size(2000, rows), rows * 2 * kSlotBytes);
}

TEST(MixtureRules, PartsThatDoNotFitAreRefusedByName) {
  const auto refuses = [](const Operation& op, const char* cause) {
    EXPECT_THAT([&] { validate(op); }, ThrowsError(kInvalid, cause));
  };
  const Experts op{{64, 48, {}, 4}, {48, 32, {}, 4}, 2};
  refuses(Experts{op.up, {48, 64, {}, 4}, 2}, "K = 32");
  refuses(Experts{op.up, {48, 32, {}, 3}, 2}, "4 experts");
  refuses(Experts{op.up, op.down, 0}, "top_k");
  refuses(Experts{op.up, op.down, 513}, "at most 512");
  refuses(Route{8, 9}, "top_k");
  refuses(Route{.experts = 8, .top_k = 2, .groups = 3}, "groups");
  EXPECT_THAT([&] { shard_experts(op, {ExpertSplit::ByExpert, 0, 5}); },
              ThrowsError(kInvalid, "4 experts"));
}

}  // namespace
}  // namespace kiln::test
