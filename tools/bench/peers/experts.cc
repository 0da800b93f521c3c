// Kiln's layer of experts in f16, for kiln_peers/kiln_library.py.

#include <cstdint>

#include "kiln/kernel.h"

#include "tools/bench/peers/guard.h"

namespace kiln::peers {

struct Mixture {
  ExpertsKernel kernel;
  Buffer workspace;
  bool overlap;
};

extern "C" {

/// The weights are MXFP4, or else int4 in groups of 128.
KILN_PEER_API KilnPeerError kiln_experts_create(const char* name, std::int64_t rows,
                                                std::int64_t hidden, std::int64_t width,
                                                std::int64_t experts, std::int64_t top_k,
                                                bool mxfp4, bool overlap, Mixture** mixture) {
  return guard([&] {
    const WeightFormat format = mxfp4 ? WeightFormat::named("mxfp4") : WeightFormat{};
    const Device device = Device::open(name);
    const ExpertsKernel kernel(device,
                               {.up = {2 * width, hidden, format, experts},
                                .down = {hidden, width, format, experts},
                                .top_k = top_k,
                                .gemm = true},
                               {.max_rows = rows, .overlap = overlap});
    *mixture = new Mixture{kernel, Buffer(device, kernel.workspace_size(rows)), overlap};
  });
}

KILN_PEER_API std::size_t kiln_experts_packed_size(const Mixture* mixture, bool down) {
  const Experts& op = mixture->kernel.op();
  return mixture->kernel.packed_size_of(down ? op.down : op.up);
}

/// Packs down, or else gate and up, in host memory.
KILN_PEER_API KilnPeerError kiln_experts_pack(const Mixture* mixture, bool down,
                                              const std::byte* codes, const std::byte* scales,
                                              std::byte* packed) {
  return guard([&] {
    const WeightType& type = down ? mixture->kernel.op().down : mixture->kernel.op().up;
    const std::size_t channels = type.experts * type.n;
    const Weights weights = Weights::from_arrays(
        type, {{"codes", {codes, channels * type.row_bytes()}},
               {"scales", {scales, channels * type.groups() * size_of(type.format.scale_dtype)}}});
    mixture->kernel.pack(weights, {packed, mixture->kernel.packed_size_of(type)});
  });
}

KILN_PEER_API KilnPeerError kiln_experts_launch(const Mixture* mixture, std::int64_t rows,
                                                const void* x, const std::int32_t* ids,
                                                const float* routing, const void* up,
                                                const void* down, void* y, void* stream) {
  return guard([&] {
    mixture->kernel.launch(
        {.rows = rows, .x = x, .ids = ids, .routing = routing, .up = up, .down = down, .y = y},
        {stream, mixture->overlap, mixture->workspace.data(), mixture->workspace.size()});
  });
}
}

}  // namespace kiln::peers
