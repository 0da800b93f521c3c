// Through LLVM's C interface, whose headers cost a fraction of the C++ ones.

#include <mutex>

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "lib/support/error.h"
#include "targets/cpu/llvm/llvm.h"
#include "targets/cpu/llvm/support.h"

namespace kiln::cpu {
namespace {

// Kiln's IR is already vectorised, unrolled and simplified, and InstCombine would undo the shared
// masks of the weight decoder.
constexpr const char* kPasses =
    "function(sroa,early-cse,simplifycfg,loop-mssa(loop-rotate,licm),simplifycfg,adce)";

// Calls a function that reports failure through a message in its last argument.
template <typename Function>
void attempt(std::string_view action, const Function& function) {
  char* text = nullptr;
  const bool failed = function(&text) != 0;
  const auto message = own(text, LLVMDisposeMessage);
  if (failed) fail(ErrorCode::Compilation, "LLVM could not {}: {}", action, text);
}

auto create_machine(const Machine& machine) {
  LLVMTargetRef target = nullptr;
  attempt("find the target", [&](char** message) {
    return LLVMGetTargetFromTriple(machine.triple.c_str(), &target, message);
  });
  return own(LLVMCreateTargetMachine(target, machine.triple.c_str(), machine.processor.c_str(),
                                     machine.features.c_str(), LLVMCodeGenLevelDefault,
                                     LLVMRelocPIC, LLVMCodeModelSmall),
             LLVMDisposeTargetMachine);
}

auto parse(const std::string& source, LLVMContextRef context) {
  LLVMModuleRef parsed = nullptr;
  attempt("parse a kernel", [&](char** message) {
    // The parser frees the buffer.
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(source.c_str(), source.size(), "kernel", 1);
    return LLVMParseIRInContext(context, buffer, &parsed, message);
  });
  auto module = own(parsed, LLVMDisposeModule);
  // The passes would abort on invalid IR.
  attempt("verify a kernel", [&](char** message) {
    return LLVMVerifyModule(parsed, LLVMReturnStatusAction, message);
  });
  return module;
}

}  // namespace

std::string llvm_version() { return LLVM_VERSION_STRING; }

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

runtime::Code compile_llvm(const std::string& source, const Machine& machine, Output output) {
  initialize_llvm();
  const auto target = create_machine(machine);
  const auto context = own(LLVMContextCreate(), LLVMContextDispose);
  const auto module = parse(source, context.get());
  LLVMSetTarget(module.get(), machine.triple.c_str());
  LLVMSetModuleDataLayout(
      module.get(), own(LLVMCreateTargetDataLayout(target.get()), LLVMDisposeTargetData).get());

  const auto options = own(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  check(LLVMRunPasses(module.get(), kPasses, target.get(), options.get()), "optimise a kernel");

  LLVMMemoryBufferRef emitted = nullptr;
  attempt("generate code", [&](char** message) {
    return LLVMTargetMachineEmitToMemoryBuffer(
        target.get(), module.get(), output == Output::Object ? LLVMObjectFile : LLVMAssemblyFile,
        message, &emitted);
  });
  const auto owner = own(emitted, LLVMDisposeMemoryBuffer);
  const auto* start = reinterpret_cast<const std::byte*>(LLVMGetBufferStart(emitted));
  return {start, start + LLVMGetBufferSize(emitted)};
}

}  // namespace kiln::cpu
