#pragma once

// Models of the instructions above AVX2 that Kiln uses, after Intel's manual.

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace kiln::test {

/// Each argument points to the value of an operand of LLVM's intrinsic.
using X86Model = void (*)(void* result, const void* first, const void* second, const void* third);

/// By the names of their intrinsics, after "llvm.x86.".
const std::map<std::string, X86Model>& x86_models();

struct TileState {
  std::array<std::uint8_t, 64> configuration{};
  std::array<std::array<std::array<std::uint32_t, 16>, 16>, 8> words{};

  bool operator==(const TileState&) const = default;
};

/// That of the models. Where a processor would fault, they add a failure to the test.
TileState& modelled_tiles();

}  // namespace kiln::test
