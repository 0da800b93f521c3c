#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>

#include "targets/cpu/llvm/llvm.h"
#include "targets/cpu/llvm/support.h"

namespace kiln::cpu {

// Each kernel has an ORC session of its own: kernels share their entry's name, threads share no
// lock, and ending the session returns all of its memory.
LinkedKernel link(const runtime::Code& object, const std::string& entry) {
  initialize_llvm();
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr), "start its linker");
  const std::shared_ptr<void> memory(jit, [](LLVMOrcLLJITRef session) {
    if (LLVMErrorRef error = LLVMOrcDisposeLLJIT(session)) LLVMConsumeError(error);
  });

  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
      reinterpret_cast<const char*>(object.data()), object.size(), entry.c_str());
  check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer), "add a kernel");
  LLVMOrcExecutorAddress address = 0;
  check(LLVMOrcLLJITLookup(jit, &address, entry.c_str()), "link a kernel");
  return {reinterpret_cast<decltype(LinkedKernel::run_block)>(address), memory};
}

}  // namespace kiln::cpu
