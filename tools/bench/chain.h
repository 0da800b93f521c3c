#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kiln/device.h"
#include "kiln/kernel.h"
#include "kiln/timing.h"

#include "tools/bench/benchmark.h"
#include "tools/bench/method.h"
#include "tools/conformance/matrix.h"

namespace kiln::benchmark {

/// The kernel of a `Gemv` or of a `Gemm`, which take the same arguments.
class ProductKernel : public OpKernel {
 public:
  ProductKernel(const Device& device, const Gemv& op, bool gemm, const CompileOptions& options)
      : OpKernel(device, gemm ? Operation(Gemm{op}) : Operation(op), options) {}

  void launch(const GemvArgs& args, const LaunchOptions& options) const {
    launch_args(&args, options);
  }
};

struct ChainOptions {
  Options kernels{};
  std::int64_t fewest_copies = 1;
  /// Whether a pass reads the output of the pass before. If not, all read the chain's input.
  bool feedback = false;
  double input_deviation = 1;
};

/// GEMVs on a device, each of which reads the first K columns of the output of the one before.
/// The first reads a random input. The residual stream is its x_sum, or else that input.
class Chain {
 public:
  Chain(const Device& device, const std::vector<Gemv>& ops,
        std::span<const std::int64_t> row_counts, const ChainOptions& options = {});

  /// Gives a step its weights. Every step needs them before the chain runs.
  void load(std::size_t step, const Weights& weights) const;
  void load_random_weights() const;

  /// What there is to time at one of the row counts. It refers to this chain.
  Workload workload(std::size_t batch) const;
  /// The same with other kernels for the steps, which take the same packed weights.
  Workload workload(std::int64_t rows, std::vector<ProductKernel> kernels) const;
  Measurement measurement(std::size_t batch, const Times& times) const;
  /// One measurement for each row count.
  std::vector<Measurement> measure() const;

  /// Of as many rows as the largest row count.
  const conformance::Matrix& input() const { return input_; }
  /// Empty for a step without one.
  const conformance::Matrix& x_scale(std::size_t step) const { return links_[step].x_scale_values; }
  /// Runs one pass on all of `input()`.
  conformance::Matrix evaluate() const;

 private:
  /// The kernel of every step for one row count, which their last size class therefore serves.
  struct Batch {
    std::int64_t rows;
    std::vector<ProductKernel> kernels;
    std::shared_ptr<Buffer> workspace;
  };

  Batch make_batch(std::int64_t rows, std::vector<ProductKernel> kernels) const;

  struct Link {
    Gemv op;
    Copies weights;
    Buffer y;
    conformance::Matrix x_scale_values{};
    std::optional<Buffer> x_scale{};
    std::optional<Buffer> bias{};
    std::optional<Buffer> x_residual{};
    std::optional<Buffer> x_sum{};
    std::optional<Buffer> residual{};  ///< For a step that does not continue the stream.
  };

  void launch(const Batch& batch, std::int64_t pass, const LaunchOptions& options) const;

  Device device_;
  std::optional<ReadKernel> read_;
  bool feedback_;
  bool overlap_;
  std::vector<Batch> batches_;
  std::int64_t bytes_ = 0;  ///< Of the packed weights of one pass.
  std::int64_t copies_ = 0;
  std::vector<Link> links_;
  conformance::Matrix input_;
  std::optional<Buffer> x_;
};

}  // namespace kiln::benchmark
