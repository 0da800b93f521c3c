// Kiln's `Gemm`, which for a few rows is the GEMV, as a peer like any other.

#include <cstddef>
#include <cstdint>

#include "kiln/kernel.h"

#include "tools/bench/peers/guard.h"
#include "tools/bench/peers/peer.h"

namespace kiln::peers {
namespace {

struct Kernel {
  GemmKernel gemm;
  WeightType type;
  std::int64_t rows;
  bool overlap;
  Buffer workspace;
};

const Kernel& from_handle(const void* handle) { return *static_cast<const Kernel*>(handle); }

// A problem that Kiln refuses should show as a failure, not as a gap in the table.
std::int32_t supports_everything(const KilnPeerProblem* /*problem*/) { return 1; }

KilnPeerError create(const KilnPeerProblem* problem, void** handle) {
  return guard([&] {
    const WeightType type{problem->n, problem->k, {.bits = problem->bits, .group = problem->group}};
    const bool overlap = problem->overlap != 0;
    const GemmKernel gemm(Device::open(problem->device),
                          {{.weights = type, .dtype = parse_dtype(problem->dtype)}},
                          {.max_rows = problem->rows, .overlap = overlap});
    *handle = new Kernel{gemm, type, problem->rows, overlap,
                         Buffer(gemm.device(), gemm.workspace_size(problem->rows))};
  });
}

std::size_t packed_size(const void* handle) { return from_handle(handle).gemm.packed_size(); }

KilnPeerError pack(const void* handle, const void* codes, const void* scales, void* packed) {
  return guard([&] {
    const Kernel& kernel = from_handle(handle);
    const WeightType& type = kernel.type;
    const auto* first_code = static_cast<const std::uint8_t*>(codes);
    const auto* first_scale = static_cast<const std::byte*>(scales);
    const Weights weights(
        type, {first_code, first_code + type.n * type.row_bytes()},
        {first_scale, first_scale + type.n * type.groups() * size_of(type.format.scale_dtype)});
    kernel.gemm.pack(weights, {static_cast<std::byte*>(packed), kernel.gemm.packed_size()});
  });
}

KilnPeerError launch(const void* handle, const void* x, const void* packed, void* y, void* stream) {
  return guard([&] {
    const Kernel& kernel = from_handle(handle);
    kernel.gemm.launch({.rows = kernel.rows, .x = x, .weights = packed, .y = y},
                       {stream, kernel.overlap, kernel.workspace.data(), kernel.workspace.size()});
  });
}

constexpr KilnPeer kPeer = {.version = KILN_PEER_VERSION,
                            .name = "Kiln",
                            .supports = supports_everything,
                            .create = create,
                            .packed_size = packed_size,
                            .pack = pack,
                            .launch = launch};

}  // namespace
}  // namespace kiln::peers

const KilnPeer* kiln_peer() { return &kiln::peers::kPeer; }
