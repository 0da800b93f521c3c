#pragma once

#include <memory>
#include <string_view>

#include <llvm-c/Error.h>

#include "lib/support/error.h"

namespace kiln::cpu {

/// Registers the back ends, once.
void initialize_llvm();

template <typename T>
std::unique_ptr<T, void (*)(T*)> own(T* handle, void (*dispose)(T*)) {
  return {handle, dispose};
}

inline void check(LLVMErrorRef error, std::string_view action) {
  if (error == nullptr) return;
  const auto message = own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
  fail(ErrorCode::Compilation, "LLVM could not {}: {}", action, message.get());
}

}  // namespace kiln::cpu
