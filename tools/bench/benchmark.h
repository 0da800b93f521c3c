#pragma once

// Timing kernels against a plain read of the same bytes.
//
// Launches run back to back and rotate over more data than the caches hold, as the layers of a
// model do. A time is the median of several replays, which alternate with those of the read.
// Everything here throws `Error` with `Unsupported` for a `sim` device, whose time means nothing.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/cache.h"
#include "kiln/device.h"
#include "kiln/dtype.h"
#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/weights.h"

namespace kiln::benchmark {

/// A kernel that was timed.
struct Step {
  Operation op;
  Family family = Family::Portable;
  std::string schedule;
  Tuning tuning = Tuning::None;
};

/// The time of one pass through `steps`.
struct Measurement {
  std::vector<Step> steps;  ///< One, unless a chain was timed.
  std::int64_t rows = 0;
  std::int64_t bytes = 0;  ///< The packed weights, or all that an activation reads and writes.
  double microseconds = 0;
  double read_floor_microseconds = 0;  ///< Of only reading `bytes`, in as many launches.
};

struct Options {
  std::optional<Family> family{};  ///< By default the preferred one.
  bool overlap = false;            ///< For the kernels and for the read.
  TuningTable tuning{};
  bool gemm = false;  ///< Whether `time_gemv` and `time_layer` time `Gemm`s instead.
};

// Each of these returns one measurement for each row count.

std::vector<Measurement> time_gemv(const Device& device, const Gemv& op,
                                   std::span<const std::int64_t> row_counts,
                                   const Options& options = {});

std::vector<Measurement> time_activation(const Device& device, const Activation& op,
                                         std::span<const std::int64_t> row_counts,
                                         const Options& options = {});

/// Each launch has a random routing of its own, in which a token's experts differ. Its bytes are
/// those of the experts that a launch reads, on average.
std::vector<Measurement> time_experts(const Device& device, const Experts& op,
                                      std::span<const std::int64_t> row_counts,
                                      const Options& options = {});
/// The product with the dense router of `op`, and then `Route` with a softmax.
std::vector<Measurement> time_router(const Device& device, const Experts& op,
                                     std::span<const std::int64_t> row_counts,
                                     const Options& options = {});

/// Llama-3-8B's attention for the last token of a sequence, with one sequence for each row. Its
/// bytes are those of the cache.
std::vector<Measurement> time_attention(const Device& device, std::int64_t context, DType dtype,
                                        std::span<const std::int64_t> row_counts,
                                        const Options& options = {});

/// The four GEMVs of a Llama-3-8B layer, each reading the output of the one before.
std::vector<Measurement> time_layer(const Device& device, const WeightFormat& format, DType dtype,
                                    std::span<const std::int64_t> row_counts,
                                    const Options& options = {});

/// By default that of Llama-3-8B.
struct FeedForwardShape {
  std::int64_t hidden = 4096;
  std::int64_t intermediate = 14336;
};

/// One way of running the feed-forward block, at one row count.
struct FeedForwardMeasurement {
  std::string label;
  Measurement block;
};

/// Times the block with int4 weights in groups of 128. For each row count in turn, it returns
/// - "bare": the two plain GEMVs;
/// - "fused": the first with the norm and swiglu, and the second with the residual;
/// - "fused+add": the same, where the first also adds to x and writes the second's residual.
/// Their replays alternate, so that their ratios can be trusted.
std::vector<FeedForwardMeasurement> time_feed_forward(const Device& device, DType dtype,
                                                      std::span<const std::int64_t> row_counts,
                                                      const FeedForwardShape& shape = {},
                                                      const TuningTable& tuning = {});

struct FeedForwardReport {
  /// Its steps are the norm, gate and up with swiglu, and down with the residual.
  Measurement block;
  /// Of what the block adds to the residual, against float64 on the same quantised weights.
  double relative_l2_error = 0;
  double error_limit = 0;  ///< The most that the accuracy promise allows.
  cache::Statistics cache{};
};

/// Quantises random matrices to int4 in groups of 128, and runs one f16 row through the fused
/// block.
FeedForwardReport run_feed_forward(const Device& device, const FeedForwardShape& shape = {});

// What a GEMV costs the host's processor: to compile, to load and to launch.

/// Medians. The first two are of constructing a `GemvKernel`, so they include loading its module.
struct HostCosts {
  double compile_milliseconds = 0;  ///< With both caches empty.
  double load_milliseconds = 0;     ///< From the disk cache, with the one in memory empty.
  double launch_microseconds = 0;
  double bare_launch_microseconds = 0;  ///< Of the driver alone, with the same code and arguments.
  double launch_overhead_microseconds = 0;  ///< Of the differences between adjacent batches.
  KernelInfo info{};
};

/// Measures a GEMV with no operand but x and y, at `options.max_rows` rows. It empties the cache in
/// memory, and points `KILN_CACHE_DIR` at a temporary folder meanwhile, so no other thread may be
/// using Kiln. Throws `Unsupported` unless the device is a CUDA one.
HostCosts measure_host_costs(const Device& device, const WeightType& weights, DType dtype,
                             const CompileOptions& options);

}  // namespace kiln::benchmark
