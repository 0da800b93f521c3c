#include <algorithm>
#include <array>
#include <deque>
#include <mutex>

#include "lib/support/error.h"
#include "lib/support/float_mode.h"
#include "runtime/device/backend.h"
#include "targets/cpu/backend.h"
#include "targets/cpu/llvm/llvm.h"
#include "targets/cpu/thread_pool.h"

namespace kiln::cpu {
namespace {

// Blocks along y come first: they use the same weights, which are then still in the cache.
class Blocks final : public Job {
 public:
  Blocks(const LinkedKernel& kernel, const runtime::Launch& launch)
      : kernel_(kernel), blocks_y_(launch.blocks_y) {
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
      arguments_.at(i) = launch.arguments[i].bits;
    }
  }

  void run(std::int64_t begin, std::int64_t end) const noexcept override {
    const DefaultFloatMode float_mode;
    for (std::int64_t block = begin; block < end; ++block) {
      kernel_.run_block(arguments_.data(), static_cast<std::int32_t>(block / blocks_y_),
                        static_cast<std::int32_t>(block % blocks_y_));
    }
  }

 private:
  const LinkedKernel& kernel_;
  std::int64_t blocks_y_;
  std::array<std::uint64_t, runtime::kMaxArguments> arguments_{};
};

class CpuModule final : public runtime::Module {
 public:
  CpuModule(const runtime::Loadable& kernel, ThreadPool& pool)
      : kernel_(link(*kernel.binary(), kernel.entry)), pool_(pool) {}

  void launch(const runtime::Launch& launch) const override {
    pool_.run(Blocks(kernel_, launch), launch.blocks_x * launch.blocks_y);
  }

  const LinkedKernel& kernel() const { return kernel_; }

 private:
  LinkedKernel kernel_;
  ThreadPool& pool_;
};

bool may_use_tiles(const Operation& op) {
  const auto* const experts = std::get_if<Experts>(&op);
  return std::holds_alternative<Gemm>(op) || (experts != nullptr && experts->gemm);
}

class CpuDriver final : public runtime::HostDriver {
 public:
  CpuDriver(const Target& target, ParallelFor host_threads)
      : HostDriver("cpu", target), host_threads_(std::move(host_threads)) {
    for (const std::string_view name : {feature::kAmxInt8, feature::kAmxBf16})
      without_tiles_.features.erase(std::string(name));
  }

  // Permission for AMX is asked only when it is needed, since it forbids small signal stacks.
  const Target& target_for(const Operation& op) const override {
    const bool needs_permission = may_use_tiles(op) && without_tiles_.features != target().features;
    return needs_permission && !request_tiles() ? without_tiles_ : target();
  }

  std::unique_ptr<runtime::Module> load(const runtime::Loadable& kernel) override {
    return std::make_unique<CpuModule>(kernel, pool());
  }

  std::function<void(StreamHandle)> prepare(
      std::span<const runtime::RecordedLaunch> launches) override {
    const auto jobs = std::make_shared<std::deque<Blocks>>();
    JobChain chain(target().cpu().cores);
    for (const runtime::RecordedLaunch& each : launches) {
      const LinkedKernel& kernel = dynamic_cast<const CpuModule&>(*each.module).kernel();
      chain.add(jobs->emplace_back(kernel, each.on(nullptr)), each.blocks_x * each.blocks_y);
    }
    return [&pool = pool(), jobs, chain](StreamHandle /*stream*/) { pool.run(chain); };
  }

 private:
  // Started with the first kernel, so that merely asking for the target starts no thread.
  ThreadPool& pool() {
    const std::scoped_lock lock(mutex_);
    if (!pool_) pool_.emplace(target().cpu().cores, host_threads_);
    return *pool_;
  }

  Target without_tiles_ = target();
  ParallelFor host_threads_;
  std::mutex mutex_;
  std::optional<ThreadPool> pool_;
};

// The host, or a target whose code the host can run.
Target runnable_target(std::string_view spec) {
  Target host = host_target();
  if (spec.empty() || spec == "0") return host;
  std::optional<Target> target = describe(spec);
  require(target.has_value(), "'cpu:{}' is not a device; use cpu, or cpu:<spec> such as cpu:x86",
          spec);
  if (target->arch != host.arch || !std::ranges::includes(host.features, target->features)) {
    fail(ErrorCode::Unavailable, "this processor cannot run code for {}", spec);
  }
  std::get<CpuLimits>(target->limits).software_prefetch = host.cpu().software_prefetch;
  return *target;
}

}  // namespace

std::vector<std::string> devices() {
  llvm_version();  // Throws in a build without LLVM.
  return {"cpu"};
}

std::shared_ptr<runtime::Driver> open(std::string_view selector, const DeviceOptions& options) {
  Target target = runnable_target(selector);
  std::get<CpuLimits>(target.limits).cores =
      options.threads > 0 ? options.threads : host_target().cpu().cores;
  llvm_version();  // Throws in a build without LLVM.
  return std::make_shared<CpuDriver>(target, options.parallel_for);
}

}  // namespace kiln::cpu
