#include "tools/bench/benchmark.h"
#include "tools/bench/chain.h"

namespace kiln::benchmark {
namespace {

std::vector<Measurement> time_with_random_weights(const Device& device,
                                                  const std::vector<Gemv>& ops,
                                                  std::span<const std::int64_t> row_counts,
                                                  const ChainOptions& options) {
  const Chain chain(device, ops, row_counts, options);
  chain.load_random_weights();
  return chain.measure();
}

}  // namespace

std::vector<Measurement> time_gemv(const Device& device, const Gemv& op,
                                   std::span<const std::int64_t> row_counts,
                                   const Options& options) {
  return time_with_random_weights(device, {op}, row_counts, {.kernels = options});
}

std::vector<Measurement> time_layer(const Device& device, const WeightFormat& format, DType dtype,
                                    std::span<const std::int64_t> row_counts,
                                    const Options& options) {
  const std::vector<Gemv> ops = {
      {.weights = {6144, 4096, format}, .dtype = dtype},   // Queries, keys and values.
      {.weights = {4096, 4096, format}, .dtype = dtype},   // The attention's output.
      {.weights = {28672, 4096, format}, .dtype = dtype},  // Gate and up.
      {.weights = {4096, 14336, format}, .dtype = dtype},  // Down.
  };
  const std::int64_t distinct_layers = device.target().is_gpu() ? 8 : 1;
  return time_with_random_weights(
      device, ops, row_counts,
      {.kernels = options, .fewest_copies = distinct_layers, .feedback = true});
}

}  // namespace kiln::benchmark
