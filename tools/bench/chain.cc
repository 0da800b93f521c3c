#include "tools/bench/chain.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "tools/conformance/conformance.h"
#include "tools/conformance/encoding.h"
#include "tools/conformance/random.h"

namespace kiln::benchmark {
namespace {

Buffer upload(const Device& device, const conformance::Matrix& matrix, DType dtype) {
  return {device, conformance::encode_all(matrix.values, dtype)};
}

/// Whether a step can take the residual stream as its residual.
bool continues_stream(const std::vector<Gemv>& ops, std::size_t step) {
  return step > 0 && ops[step].output_cols() == ops.front().weights.k &&
         ops[step].y_dtype() == ops.front().dtype;
}

void* data(const std::optional<Buffer>& buffer) { return buffer ? buffer->data() : nullptr; }

}  // namespace

Chain::Chain(const Device& device, const std::vector<Gemv>& ops,
             std::span<const std::int64_t> row_counts, const ChainOptions& options)
    : device_(device), feedback_(options.feedback), overlap_(options.kernels.overlap) {
  require_measurable(device, row_counts);
  // Compiling comes first because it refuses a bad operation before memory is sized by it.
  const auto& [family, overlap, tuning, gemm] = options.kernels;
  for (const std::int64_t rows : row_counts) {
    const CompileOptions how{rows, family, overlap, tuning};
    std::vector<ProductKernel> kernels;
    kernels.reserve(ops.size());
    for (const Gemv& op : ops) kernels.emplace_back(device, op, gemm, how);
    batches_.push_back(make_batch(rows, std::move(kernels)));
  }

  read_.emplace(device);

  const std::vector<ProductKernel>& kernels = batches_.front().kernels;
  for (const ProductKernel& kernel : kernels) {
    bytes_ += static_cast<std::int64_t>(kernel.packed_size());
  }
  copies_ = std::max(copies_to_defeat_caches(device, bytes_), options.fewest_copies);

  const std::int64_t max_rows = std::ranges::max(row_counts);
  conformance::Random random(conformance::kDefaultSeed, "chain");
  input_ =
      random.matrix(max_rows, ops.front().weights.k, ops.front().dtype, options.input_deviation);
  x_ = upload(device, input_, ops.front().dtype);
  for (std::size_t step = 0; step < ops.size(); ++step) {
    const Gemv& op = ops[step];
    const auto [n, k, format] = op.weights;
    Link& link = links_.emplace_back(
        Link{op, Copies(device, kernels[step].packed_size(), copies_),
             Buffer(device, max_rows * op.output_cols() * size_of(op.y_dtype()))});
    if (op.bias) link.bias = upload(device, random.matrix(1, n, op.dtype), op.dtype);
    if (op.x_scale) {
      link.x_scale_values = random.matrix(1, k, op.dtype);
      link.x_scale = upload(device, link.x_scale_values, op.dtype);
    }
    if (op.x_residual) {
      link.x_residual = upload(device, random.matrix(max_rows, k, op.dtype), op.dtype);
      link.x_sum.emplace(device, link.x_residual->size());
    }
    if (op.residual && !continues_stream(ops, step))
      link.residual =
          upload(device, random.matrix(max_rows, op.output_cols(), op.y_dtype()), op.y_dtype());
  }
}

Chain::Batch Chain::make_batch(std::int64_t rows, std::vector<ProductKernel> kernels) const {
  std::size_t size = 0;
  for (const ProductKernel& kernel : kernels) size = std::max(size, kernel.workspace_size(rows));
  return {rows, std::move(kernels), std::make_shared<Buffer>(device_, size)};
}

void Chain::load(std::size_t step, const Weights& weights) const {
  const ProductKernel& kernel = batches_.front().kernels[step];
  std::vector<std::byte> packed(kernel.packed_size());
  kernel.pack(weights, packed);
  links_[step].weights.fill(packed);
}

void Chain::load_random_weights() const {
  conformance::Random random(conformance::kDefaultSeed, "weights");
  for (std::size_t step = 0; step < links_.size(); ++step) {
    load(step, random.weights(links_[step].op.weights));
  }
}

Workload Chain::workload(std::size_t batch) const {
  return workload(batches_[batch].rows, batches_[batch].kernels);
}

Workload Chain::workload(std::int64_t rows, std::vector<ProductKernel> kernels) const {
  const Batch batch = make_batch(rows, std::move(kernels));
  const Pass work = [this, batch](std::int64_t pass, const LaunchOptions& options) {
    launch(batch, pass, options);
  };
  const Pass read_floor = [this](std::int64_t pass, const LaunchOptions& options) {
    for (const Link& link : links_) {
      read_->launch(link.weights.for_pass(pass), link.weights.size(), options);
    }
  };
  return {copies_, work, read_floor, overlap_};
}

Measurement Chain::measurement(std::size_t batch, const Times& times) const {
  std::vector<Step> steps;
  for (std::size_t step = 0; step < links_.size(); ++step) {
    const ProductKernel& kernel = batches_[batch].kernels[step];
    // Of a `Gemm`'s stages, the one that multiplies says most.
    const KernelInfo& info = *std::ranges::max_element(
        kernel.info() | std::views::reverse, {},
        [](const KernelInfo& each) { return each.schedule.find("tiles=") != std::string::npos; });
    steps.push_back({kernel.operation(), info.family, info.schedule, info.tuning});
  }
  return {std::move(steps), batches_[batch].rows, bytes_, times.work, times.read_floor};
}

std::vector<Measurement> Chain::measure() const {
  std::vector<Measurement> measurements;
  measurements.reserve(batches_.size());
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
    measurements.push_back(measurement(batch, time_passes(device_, {workload(batch)}).front()));
  }
  return measurements;
}

conformance::Matrix Chain::evaluate() const {
  launch(*std::ranges::max_element(batches_, {}, &Batch::rows), 0, {});
  const Link& last = links_.back();
  std::vector<std::byte> y(last.y.size());
  last.y.read(y);
  return {input_.rows, last.op.output_cols(), conformance::decode_all(y, last.op.y_dtype())};
}

void Chain::launch(const Batch& batch, std::int64_t pass, const LaunchOptions& options) const {
  // Every replay starts from the input again, so that fed-back values cannot drift out of range.
  const Link* source = feedback_ && pass > 0 ? &links_.back() : nullptr;
  const Buffer& stream = links_.front().x_sum ? *links_.front().x_sum : *x_;
  for (std::size_t step = 0; step < links_.size(); ++step) {
    const Link& link = links_[step];
    const Buffer& residual = link.residual ? *link.residual : stream;
    batch.kernels[step].launch(
        {.rows = batch.rows,
         .x = source ? source->y.data() : x_->data(),
         .weights = link.weights.for_pass(pass),
         .bias = data(link.bias),
         .y = link.y.data(),
         .x_stride = source ? source->op.output_cols() : 0,
         .residual = link.op.residual ? residual.data() : nullptr,
         .x_scale = data(link.x_scale),
         .x_residual = data(link.x_residual),
         .x_sum = data(link.x_sum)},
        {options.stream, options.overlap, batch.workspace->data(), batch.workspace->size()});
    source = &link;
  }
}

}  // namespace kiln::benchmark
