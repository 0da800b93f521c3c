#include <numeric>

#include "kiln/kernel.h"
#include "kiln/timing.h"

#include "tools/bench/benchmark.h"
#include "tools/bench/method.h"
#include "tools/conformance/conformance.h"
#include "tools/conformance/encoding.h"
#include "tools/conformance/random.h"

namespace kiln::benchmark {
namespace {

Measurement measure_attention(const Device& device, const Attention& op, const Options& options) {
  const std::int64_t rows = op.sequences;
  const AttentionKernel kernel(
      device, op, {.max_rows = rows, .family = options.family, .overlap = options.overlap});
  const ReadKernel read(device);
  conformance::Random random(conformance::kDefaultSeed, "attention");
  const auto draw = [&](std::int64_t count, DType dtype) {
    return conformance::encode_all(random.matrix(1, count, dtype).values, dtype);
  };

  const auto bytes = static_cast<std::int64_t>(2 * rows * op.kv_heads * op.context * op.head_size *
                                               size_of(op.dtype));
  const std::int64_t count = copies_to_defeat_caches(device, bytes);
  const Copies caches(device, bytes, count);
  caches.fill(draw(conformance::kRandomPeriod, op.dtype));
  const Buffer x(device, draw(rows * op.heads * op.head_size, op.dtype));
  const Buffer y(device, x.size());
  const Buffer rotation(device, draw(op.context * *op.rotary, DType::F32));
  const Buffer workspace(device, kernel.workspace_size(rows));
  std::vector places(2 * rows, static_cast<std::int32_t>(op.context - 1));
  std::iota(places.begin() + rows, places.end(), 0);
  const Buffer on_device(device, std::as_bytes(std::span(places)));
  const auto* const positions = static_cast<const std::int32_t*>(on_device.data());

  const Pass work = [&](std::int64_t pass, LaunchOptions launch) {
    launch.workspace = workspace.data();
    launch.workspace_size = workspace.size();
    kernel.launch({.rows = rows,
                   .x = x.data(),
                   .k = x.data(),
                   .v = x.data(),
                   .y = y.data(),
                   .position = positions,
                   .keys = caches.for_pass(pass),
                   .values = caches.for_pass(pass) + bytes / 2,
                   .sequence = rows > 1 ? positions + rows : nullptr,
                   .rotation = static_cast<const float*>(rotation.data())},
                  launch);
  };
  const Pass read_floor = [&](std::int64_t pass, const LaunchOptions& launch) {
    read.launch(caches.for_pass(pass), bytes, launch);
  };
  const Times times = time_passes(device, {{count, work, read_floor, options.overlap}}).front();
  const KernelInfo& info = kernel.info().back();
  return {{Step{op, info.family, info.schedule}}, rows, bytes, times.work, times.read_floor};
}

}  // namespace

std::vector<Measurement> time_attention(const Device& device, std::int64_t context, DType dtype,
                                        std::span<const std::int64_t> row_counts,
                                        const Options& options) {
  require_measurable(device, row_counts);
  std::vector<Measurement> measurements;
  for (const std::int64_t rows : row_counts) {
    const Attention op{.heads = 32,
                       .kv_heads = 8,
                       .head_size = 128,
                       .context = context,
                       .dtype = dtype,
                       .sequences = rows,
                       .rotary = 128};
    measurements.push_back(measure_attention(device, op, options));
  }
  return measurements;
}

}  // namespace kiln::benchmark
