#include "tools/benchmark/chain.h"

#include <algorithm>
#include <utility>

#include "kiln/timing.h"

#include "tools/benchmark/method.h"
#include "tools/conformance/conformance.h"
#include "tools/conformance/encoding.h"
#include "tools/conformance/random.h"

namespace kiln::benchmark {
namespace {

Buffer upload(const Device& device, const conformance::Matrix& matrix, DType dtype) {
  return {device, conformance::encode_all(matrix.values, dtype)};
}

}  // namespace

Chain::Chain(const Device& device, const std::vector<Gemv>& ops,
             std::span<const std::int64_t> row_counts, const ChainOptions& options)
    : device_(device), feedback_(options.feedback) {
  require_measurable(device, row_counts);
  // Compiling comes first because it refuses a bad operation before memory is sized by it.
  for (const std::int64_t rows : row_counts) {
    Batch& batch = batches_.emplace_back(Batch{rows, {}});
    for (const Gemv& op : ops) {
      batch.kernels.emplace_back(device, op, CompileOptions{rows, options.family});
    }
  }

  const std::vector<GemvKernel>& kernels = batches_.front().kernels;
  for (const GemvKernel& kernel : kernels) {
    bytes_ += static_cast<std::int64_t>(kernel.packed_size());
  }
  copies_ = std::max(copies_to_defeat_caches(device, bytes_), options.fewest_copies);

  const std::int64_t most_rows = std::ranges::max(row_counts);
  conformance::Random random(conformance::kDefaultSeed, "chain");
  input_ = random.matrix(most_rows, ops.front().weights.k, ops.front().dtype);
  x_ = upload(device, input_, ops.front().dtype);
  for (std::size_t step = 0; step < ops.size(); ++step) {
    const Gemv& op = ops[step];
    std::optional<Buffer> bias;
    if (op.bias) bias = upload(device, random.matrix(1, op.weights.n, op.dtype), op.dtype);
    links_.push_back({op, Copies(device, kernels[step].packed_size(), copies_), std::move(bias),
                      Buffer(device, most_rows * op.output_cols() * size_of(op.dtype))});
  }
}

void Chain::load(std::size_t step, const Weights& weights) const {
  const GemvKernel& kernel = batches_.front().kernels[step];
  std::vector<std::byte> packed(kernel.packed_size());
  kernel.pack(weights, packed);
  links_[step].weights.fill(packed);
}

std::vector<Measurement> Chain::measure() const {
  const ReadKernel read(device_);
  const Pass read_floor = [&](std::int64_t pass, const LaunchOptions& options) {
    for (const Link& link : links_) {
      read.launch(link.weights.for_pass(pass), link.weights.size(), options);
    }
  };

  std::vector<Measurement> measurements;
  for (const Batch& batch : batches_) {
    std::vector<Step> steps;
    for (std::size_t step = 0; step < links_.size(); ++step) {
      const KernelInfo& info = batch.kernels[step].info().back();
      steps.push_back({links_[step].op, info.family, info.schedule});
    }
    const Pass work = [&](std::int64_t pass, const LaunchOptions& options) {
      launch(batch, pass, options);
    };
    const Times times = time_passes(device_, copies_, work, read_floor);
    measurements.push_back({std::move(steps), batch.rows, bytes_, times.work, times.read_floor});
  }
  return measurements;
}

conformance::Matrix Chain::evaluate() const {
  launch(*std::ranges::max_element(batches_, {}, &Batch::rows), 0, {});
  const Link& last = links_.back();
  std::vector<std::byte> y(last.y.size());
  last.y.read(y);
  return {input_.rows, last.op.output_cols(), conformance::decode_all(y, last.op.dtype)};
}

void Chain::launch(const Batch& batch, std::int64_t pass, const LaunchOptions& options) const {
  // Every replay starts from the input again, so that fed-back values cannot drift out of range.
  const Link* source = feedback_ && pass > 0 ? &links_.back() : nullptr;
  for (std::size_t step = 0; step < links_.size(); ++step) {
    const Link& link = links_[step];
    batch.kernels[step].launch({.rows = batch.rows,
                                .x = source ? source->y.data() : x_->data(),
                                .weights = link.weights.for_pass(pass),
                                .bias = link.bias ? link.bias->data() : nullptr,
                                .y = link.y.data(),
                                .x_stride = source ? source->op.output_cols() : 0},
                               options);
    source = &link;
  }
}

}  // namespace kiln::benchmark
