#include <array>

#include <fmt/format.h>

#include "runtime/device/backend.h"
#include "targets/cpu/backend.h"
#include "targets/cpu/llvm/llvm.h"

namespace kiln::cpu {
namespace {

struct LlvmFeature {
  std::string_view kiln;
  std::string_view llvm;
};

constexpr std::array<LlvmFeature, 9> kX86Features = {{
    {feature::kSse42, "+sse4.2"},
    {feature::kAvx2, "+avx2"},
    {feature::kFma, "+fma"},
    {feature::kF16, "+f16c"},
    {feature::kAvx512, "+avx512f,+avx512bw,+avx512dq,+avx512vl,+evex512"},
    {feature::kAvx512Vnni, "+avx512vnni"},
    {feature::kAvxVnni, "+avxvnni"},
    {feature::kAmxInt8, "+amx-int8,+xsavec"},
    {feature::kAmxBf16, "+amx-bf16,+xsavec"},
}};

constexpr std::array<LlvmFeature, 3> kArmFeatures = {{
    {feature::kNeon, "+neon"},
    {feature::kDotProduct, "+dotprod"},
    {feature::kI8mm, "+i8mm"},
}};

// Only the target's features count, never the host's, so an object runs wherever they are present.
Machine machine_of(const Target& target) {
  const auto enabled = [&](std::span<const LlvmFeature> features) {
    std::vector<std::string_view> names;
    for (const LlvmFeature& each : features) {
      if (target.has(each.kiln)) names.push_back(each.llvm);
    }
    return fmt::to_string(fmt::join(names, ","));
  };
  if (std::holds_alternative<ArmArch>(target.arch)) {
    return {"aarch64-unknown-linux-gnu", "generic", enabled(kArmFeatures)};
  }
  return {"x86_64-unknown-linux-gnu", "x86-64", enabled(kX86Features)};
}

class CpuCompiler final : public runtime::Compiler {
 public:
  void check(const Target& target) const override {
    // For bf16, LLVM would call functions that GCC 12's runtime library lacks.
    runtime::refuse_feature(target, feature::kBF16);
    runtime::refuse_feature(target, feature::kDependentLaunch);
  }

  std::string source(const ir::Kernel& kernel, const Target& target) const override {
    return print_llvm(kernel, target);
  }

  std::string identity(const Target& /*target*/) const override { return "llvm " + llvm_version(); }

  runtime::Code compile(const std::string& source, const Target& target) const override {
    return compile_llvm(source, machine_of(target), Output::Object);
  }

  std::string assembly(const std::string& source, const Target& target) const override {
    const runtime::Code text = compile_llvm(source, machine_of(target), Output::Assembly);
    return {reinterpret_cast<const char*>(text.data()), text.size()};
  }
};

}  // namespace

const runtime::Compiler& compiler() {
  static const auto* const instance = new CpuCompiler;
  return *instance;
}

}  // namespace kiln::cpu
