#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <utility>

#include "tools/bench/benchmark.h"
#include "tools/bench/chain.h"
#include "tools/conformance/compare.h"
#include "tools/conformance/conformance.h"
#include "tools/conformance/encoding.h"
#include "tools/conformance/random.h"
#include "tools/conformance/reference.h"

namespace kiln::benchmark {
namespace {

constexpr DType kDType = DType::F16;
constexpr WeightFormat kFormat = {.bits = 4, .group = 128, .scale_dtype = DType::F16};
constexpr std::array<std::int64_t, 1> kOneRow = {1};

enum class Fusion { None, Block, BlockAndAdd };

constexpr std::array<std::pair<std::string_view, Fusion>, 3> kVariants = {
    {{"bare", Fusion::None}, {"fused", Fusion::Block}, {"fused+add", Fusion::BlockAndAdd}}};

std::vector<Gemv> block(const FeedForwardShape& shape, DType dtype, Fusion fusion) {
  Gemv gate_up{.weights = {2 * shape.intermediate, shape.hidden, kFormat}, .dtype = dtype};
  Gemv down{.weights = {shape.hidden, shape.intermediate, kFormat}, .dtype = dtype};
  if (fusion != Fusion::None) {
    gate_up.x_residual = fusion == Fusion::BlockAndAdd;
    gate_up.rms_norm = true;
    gate_up.x_scale = true;
    gate_up.activation = Formula::named("swiglu");
    down.residual = true;
  }
  return {gate_up, down};
}

Weights quantize_random_matrix(const WeightType& type, conformance::Random& random) {
  const double deviation = 1 / std::sqrt(type.k);
  const std::vector<std::byte> block = conformance::encode_all(
      random.matrix(1, conformance::kRandomPeriod, kDType, deviation).values, kDType);
  const std::vector<std::byte> dense =
      conformance::repeat(block, type.n * type.k * size_of(kDType));
  return Weights::quantize(dense.data(), kDType, type.n, type.k,
                           {.bits = type.format.bits,
                            .group = type.format.group,
                            .zero_point = type.format.zero_point,
                            .scale_dtype = type.format.scale_dtype});
}

conformance::Matrix difference(conformance::Matrix a, const conformance::Matrix& b) {
  for (std::size_t i = 0; i < a.values.size(); ++i) a.values[i] -= b.values[i];
  return a;
}

}  // namespace

std::vector<FeedForwardMeasurement> time_feed_forward(const Device& device, DType dtype,
                                                      std::span<const std::int64_t> row_counts,
                                                      const FeedForwardShape& shape,
                                                      const TuningTable& tuning) {
  std::vector<Chain> chains;
  for (const auto& [label, fusion] : kVariants) {
    chains
        .emplace_back(device, block(shape, dtype, fusion), row_counts,
                      ChainOptions{.kernels = {.tuning = tuning}})
        .load_random_weights();
  }

  std::vector<FeedForwardMeasurement> measurements;
  for (std::size_t batch = 0; batch < row_counts.size(); ++batch) {
    std::vector<Workload> workloads;
    workloads.reserve(chains.size());
    for (const Chain& chain : chains) workloads.push_back(chain.workload(batch));
    const std::vector<Times> times = time_passes(device, workloads);
    for (std::size_t i = 0; i < chains.size(); ++i) {
      measurements.push_back(
          {std::string(kVariants[i].first), chains[i].measurement(batch, times[i])});
    }
  }
  return measurements;
}

FeedForwardReport run_feed_forward(const Device& device, const FeedForwardShape& shape) {
  const std::vector<Gemv> ops = block(shape, kDType, Fusion::Block);
  // The norm makes the GEMVs' output independent of the input's size. A small input keeps the
  // residual from masking their error, and is still missed if it is left out.
  const Chain chain(device, ops, kOneRow, {.input_deviation = 1.0 / 16});

  conformance::Random random(conformance::kDefaultSeed, "feed-forward");
  conformance::Matrix expected = chain.input();
  for (std::size_t step = 0; step < ops.size(); ++step) {
    const conformance::Inputs inputs{
        .tensors = {{"x", expected}, {"residual", chain.input()}, {"x_scale", chain.x_scale(step)}},
        .weights = {{"weights", quantize_random_matrix(ops[step].weights, random)}}};
    chain.load(step, inputs.weights.at("weights"));
    expected = conformance::reference(ops[step], inputs).at("y").values;
  }

  return {
      .block = chain.measure().front(),
      .relative_l2_error = conformance::relative_l2_error(
          difference(chain.evaluate(), chain.input()), difference(expected, chain.input())),
      // Each step rounds its result, and the reference rounds nothing.
      .error_limit = static_cast<double>(ops.size()) * conformance::relative_l2_limit(kDType),
      .cache = cache::statistics(),
  };
}

}  // namespace kiln::benchmark
