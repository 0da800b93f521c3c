#include "lib/codegen/c_printer.h"
#include "lib/ir/passes.h"
#include "lib/support/error.h"
#include "runtime/device/backend.h"
#include "targets/cuda/backend.h"
#include "targets/cuda/cubin.h"
#include "targets/cuda/nvrtc.h"

namespace kiln::cuda {
namespace {

const Nvrtc& nvrtc(const Target& target) { return Nvrtc::of(std::get<CudaArch>(target.arch)); }

class CudaCompiler final : public runtime::Compiler {
 public:
  void check(const Target& target) const override {
    const Target real = for_architecture(std::get<CudaArch>(target.arch).compute_capability);
    if (target.gpu().warp_size != real.gpu().warp_size) {
      fail(ErrorCode::Unsupported, "warp_size is {}, but {} has warps of {}",
           target.gpu().warp_size, target.arch_name(), real.gpu().warp_size);
    }
    for (const std::string_view name :
         {feature::kBF16, feature::kMatrix16x8x16, feature::kDependentLaunch}) {
      if (!real.has(name)) runtime::refuse_feature(target, name);
    }
  }

  std::string source(const ir::Kernel& kernel, const Target& target) const override {
    // A description that was edited to another architecture may still have these. Only a kernel
    // that uses one is refused.
    Target real = target;
    const Target known = for_architecture(std::get<CudaArch>(target.arch).compute_capability);
    for (const std::string_view name :
         {feature::kAsyncCopy, feature::kBulkCopy, feature::kWarpgroupMatrix}) {
      if (!known.has(name)) real.features.erase(std::string(name));
    }
    if (real.features != target.features) ir::verify(kernel, real);
    return codegen::print_c(kernel, dialect());
  }

  std::string identity(const Target& target) const override {
    return nvrtc(target).identity() +
           (target.has(feature::kWarpgroupMatrix) ? "; sm_90a for wgmma" : "");
  }

  // A cubin, because a driver that is older than NVRTC rejects its PTX.
  runtime::Code compile(const std::string& source, const Target& target) const override {
    return nvrtc(target).compile(source, "CUBIN");
  }

  std::string assembly(const std::string& source, const Target& target) const override {
    return reinterpret_cast<const char*>(nvrtc(target).compile(source, "PTX").data());
  }

  std::optional<Resources> resources(const runtime::Code& code, const std::string& entry,
                                     const Target& target) const override {
    return read_resources(code, entry, std::get<CudaArch>(target.arch));
  }
};

}  // namespace

const runtime::Compiler& compiler() {
  static const auto* const instance = new CudaCompiler;
  return *instance;
}

}  // namespace kiln::cuda
