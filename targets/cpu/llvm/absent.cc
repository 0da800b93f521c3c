// Takes the place of this folder's other files in a build without LLVM.

#include "lib/support/error.h"
#include "targets/cpu/llvm/llvm.h"

namespace kiln::cpu {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::Unavailable, "Kiln was built without LLVM; configure it with KILN_WITH_LLVM=ON");
}

}  // namespace

std::string llvm_version() { refuse(); }

runtime::Code compile_llvm(const std::string& /*source*/, const Machine& /*machine*/,
                           Output /*output*/) {
  refuse();
}

LinkedKernel link(const runtime::Code& /*object*/, const std::string& /*entry*/) { refuse(); }

}  // namespace kiln::cpu
