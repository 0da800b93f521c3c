// Generates, compiles and schedules a GEMV for devices that need not be present.

#include <iostream>

#include "kiln/kiln.h"

int main() try {
  const kiln::Gemv op{.weights = {.n = 4096, .k = 4096}};
  const kiln::Target h100 = kiln::Target::parse("h100");
  const std::string source = kiln::emit(op, h100, kiln::Stage::Source, {.max_rows = 1});
  const kiln::Binary binary = kiln::compile(op, kiln::Target::parse("x86:avx2"), {.max_rows = 1});
  std::cout << source.size() << " bytes of CUDA, " << binary.code.size() << " bytes of x86\n";

  const kiln::Schedule first = kiln::schedule(op, h100).front();
  for (const kiln::Choices& choices : first.alternatives) {
    const kiln::CompileOptions options{.max_rows = first.max_rows, .choices = choices};
    std::cout << kiln::schedule(op, h100, options).front().text << '\n';
  }
  return source.empty() || binary.code.empty() || first.alternatives.empty() ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
