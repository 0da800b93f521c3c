#include <array>
#include <cmath>
#include <cstddef>

#include "tools/benchmark/benchmark.h"
#include "tools/benchmark/chain.h"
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

}  // namespace

FeedForwardReport run_feed_forward(const Device& device, const FeedForwardShape& shape) {
  const std::vector<Gemv> ops = {
      {.weights = {2 * shape.intermediate, shape.hidden, kFormat},
       .dtype = kDType,
       .activation = Formula::named("swiglu")},
      {.weights = {shape.hidden, shape.intermediate, kFormat}, .dtype = kDType},
  };
  const Chain chain(device, ops, kOneRow);

  conformance::Random random(conformance::kDefaultSeed, "feed-forward");
  conformance::Matrix expected = chain.input();
  for (std::size_t step = 0; step < ops.size(); ++step) {
    const Weights weights = quantize_random_matrix(ops[step].weights, random);
    chain.load(step, weights);
    // The family changes only the slack, which is not used here.
    expected = conformance::reference(ops[step], weights, expected, {}, Family::Portable).values;
  }

  return {
      .block = chain.measure().front(),
      .relative_l2_error = conformance::relative_l2_error(chain.evaluate(), expected),
      // Each step rounds its result, and the reference rounds nothing.
      .error_limit = static_cast<double>(ops.size()) * conformance::relative_l2_limit(kDType),
      .cache = cache::statistics(),
  };
}

}  // namespace kiln::benchmark
