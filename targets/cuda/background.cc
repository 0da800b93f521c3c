// The intrinsics of copies and multiplies that run in the background. A signal is an mbarrier.

#include <deque>
#include <ranges>

#include <fmt/format.h>

#include "lib/ir/instructions.h"
#include "targets/cuda/backend.h"

namespace kiln::cuda {
namespace {

// clang-format off
constexpr auto kCopies = std::to_array<codegen::Intrinsic>({
{"prepare_signals", R"(void prepare_signals(i64* signals, i32 count, i32 threads) {
  if (threadIdx.x >= count) return;
  asm volatile("mbarrier.init.shared.b64 [%0], %1;"
               :: "r"((u32)__cvta_generic_to_shared(signals + threadIdx.x)), "r"(threads) : "memory");
})"},
{"start_copy", R"(void start_copy(void* to, const void* from, i32 bytes, i64* signal, i32 threads) {
  for (i32 done = 0; done < bytes; done += 16 * threads) {
    const i32 i = done + 16 * threadIdx.x;
    if (i >= bytes) continue;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"((u32)__cvta_generic_to_shared(to) + i), "l"((const u8*)from + i) : "memory");
  }
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];"
               :: "r"((u32)__cvta_generic_to_shared(signal)) : "memory");
})"},
{"await_copy", R"(void await_copy(i64* signal, i32 round) {
  asm volatile("{ .reg .pred p; again: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               :: "r"((u32)__cvta_generic_to_shared(signal)), "r"(round & 1) : "memory");
})"},

{"prepare_signals_bulk", R"(void prepare_signals_bulk(i64* signals, i32 count, i32) {
  if (threadIdx.x >= count) return;
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async.shared::cta;"
               :: "r"((u32)__cvta_generic_to_shared(signals + threadIdx.x)) : "memory");
})"},
{"start_copy_bulk", R"(void start_copy_bulk(void* to, const void* from, i32 bytes, i64* signal, i32) {
  if (threadIdx.x != 0) return;
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2; "
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :: "r"((u32)__cvta_generic_to_shared(to)), "l"(from), "r"(bytes),
                  "r"((u32)__cvta_generic_to_shared(signal)) : "memory");
})"},
{"await_copy_bulk", R"(void await_copy_bulk(i64* signal, i32 round) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               :: "r"((u32)__cvta_generic_to_shared(signal)), "r"(round & 1) : "memory");
})"},
});

constexpr std::string_view kAwaitMultiplies = R"(void {name}() {{
  asm volatile("wgmma.wait_group.sync.aligned {pending};" ::: "memory");
}})";

// Each multiply is committed as a group of its own, so that waits can count them. B's descriptor
// holds its address and pitch in units of 16 bytes, and the mode for a swizzle of 128 bytes.
constexpr std::string_view kStartMultiply = R"(void {name}(u32x4 a, const u16* b, u32 index, i32 pitch, f32* c) {{
  asm volatile("{{ .reg .b64 b; mov.b64 b, {{%{b}}}; wgmma.fence.sync.aligned; "
               "wgmma.mma_async.sync.aligned.m64n{n}k16.f32.{type}.{type} "
               "{{%{sums}}}, {{%{a}}}, b, 1, 1, 1, 0; "
               "wgmma.commit_group.sync.aligned; }}"
               : "+f"(c[{lanes}])
               : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3),
                 "r"((u32)__cvta_generic_to_shared(b) / 16 + index / 8), "r"(pitch / 8 | 1 << 30) : "memory");
}})";
// clang-format on

}  // namespace

void add_background_intrinsics(std::vector<codegen::Intrinsic>& all) {
  using fmt::arg;
  using std::views::iota;
  static auto* const texts = new std::deque<std::string>;
  const auto add = [&](std::string name, std::string_view pattern, const auto&... arguments) {
    const std::string& kept = texts->emplace_back(std::move(name));
    all.push_back({kept, texts->emplace_back(
                             fmt::format(fmt::runtime(pattern), arg("name", kept), arguments...))});
  };
  all.insert(all.end(), kCopies.begin(), kCopies.end());
  for (int pending = 0; pending <= ir::kMaxPending; ++pending)
    add(fmt::format("await_multiplies_{}", pending), kAwaitMultiplies, arg("pending", pending));
  for (const ir::MatrixInstruction& matrix : ir::kMatrixInstructions) {
    if (matrix.b != nullptr) continue;
    const int lanes = matrix.c_lanes();
    const auto list = [](int first, int end, std::string_view separator) {
      return fmt::to_string(fmt::join(iota(first, end), separator));
    };
    for (const ir::Scalar factor : matrix.factors) {
      const std::string type = to_string(ir::Type(factor));
      add(fmt::format("start_multiply_n{}_{}", matrix.n, type), kStartMultiply, arg("n", matrix.n),
          arg("type", type), arg("sums", list(0, lanes, ", %")),
          arg("a", list(lanes, lanes + 4, ", %")), arg("b", list(lanes + 4, lanes + 6, ", %")),
          arg("lanes", list(0, lanes, R"(]), "+f"(c[)")));
    }
  }
}

}  // namespace kiln::cuda
