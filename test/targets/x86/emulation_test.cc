// Runs the LLVM IR of the levels above AVX2 on a processor that lacks them, with a model in place
// of each of their instructions. It checks the kernels and the printer, and nothing of the
// hardware.

#include <regex>
#include <sstream>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/device/backend.h"
#include "targets/cpu/llvm/llvm.h"
#include "test/support/cases.h"
#include "test/support/device_test.h"
#include "test/support/kernels.h"
#include "test/targets/x86/instructions.h"
#include "tools/conformance/conformance.h"

namespace kiln::test {
namespace {

// A function that passes the addresses of its operands to `model`.
std::string wrapper(const std::string& result, const std::string& name, const std::string& types,
                    X86Model model) {
  std::vector<std::string> parameters;
  std::string stores;
  std::istringstream list(types);
  for (std::string type; std::getline(list, type, ',');) {
    parameters.push_back(fmt::format("{} %p{}", type, parameters.size()));
    stores += fmt::format("store {}, ptr %a{}\n", parameters.back(), parameters.size() - 1);
  }
  return fmt::format(
      "define internal {0} @model.{1}({2}) {{\n"
      "%r = alloca <64 x i8>\n%a0 = alloca <64 x i8>\n%a1 = alloca <64 x i8>\n%a2 = alloca <64 x "
      "i8>\n"
      "{3}call void inttoptr (i64 {4} to ptr)(ptr %r, ptr %a0, ptr %a1, ptr %a2)\n{5}\n}}",
      result, name, fmt::join(parameters, ", "), stores, reinterpret_cast<std::uintptr_t>(model),
      result == "void" ? "ret void" : fmt::format("%v = load {0}, ptr %r\nret {0} %v", result));
}

std::string with_models(const std::string& source) {
  const std::string prefix = "@llvm.x86.";
  const std::regex declaration(R"(declare (.*) @llvm\.x86\.(.*)\((.*)\))");
  std::string text;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line); text += line + '\n') {
    const std::size_t at = line.find(prefix);
    if (at == std::string::npos) continue;
    const std::size_t start = at + prefix.size();
    const auto model = x86_models().find(line.substr(start, line.find('(', start) - start));
    if (model == x86_models().end()) continue;
    std::smatch parts;
    line = std::regex_match(line, parts, declaration)
               ? wrapper(parts[1], parts[2], parts[3], model->second)
               : line.replace(at, prefix.size(), "@model.");
  }
  return text;
}

class ModelledModule final : public runtime::Module {
 public:
  ModelledModule(const runtime::Loadable& kernel, const Target& target) {
    const runtime::Compiler& compiler = runtime::compiler_for(target);
    const std::string source = with_models(compiler.source(kernel.ir(), target));
    kernel_ = cpu::link(compiler.compile(source, Target::parse("x86:avx2")), kernel.entry);
  }

  void launch(const runtime::Launch& launch) const override {
    std::vector<std::uint64_t> values;
    for (const runtime::Argument& argument : launch.arguments) values.push_back(argument.bits);
    for (int x = 0; x < launch.blocks_x; ++x) {
      for (int y = 0; y < launch.blocks_y; ++y) kernel_.run_block(values.data(), x, y);
    }
  }

 private:
  cpu::LinkedKernel kernel_;
};

class ModelledDriver final : public runtime::HostDriver {
 public:
  using HostDriver::HostDriver;

  bool interprets() const override { return true; }
  std::unique_ptr<runtime::Module> load(const runtime::Loadable& kernel) override {
    return std::make_unique<ModelledModule>(kernel, target());
  }
};

// The device is the one that runs the models.
class X86Models : public OnDevice {
 protected:
  static void expect_to_pass(const char* spec, const char* glob) {
    const auto modelled =
        Inside::make<Device>(std::make_shared<ModelledDriver>("modelled", Target::parse(spec)));
    test::expect_to_pass(modelled, conformance::cases(glob));
  }
};

TEST_P(X86Models, AvxVnniPassesTheCasesOfInt8) { expect_to_pass("x86:avx_vnni", "gem*int8x*"); }

TEST_P(X86Models, Avx512PassesTheGemmsOfInt8) { expect_to_pass("x86:avx512_vnni", "gemm/*int8x*"); }

TEST_P(X86Models, AmxPassesItsCasesAndLeavesTheTilesOfTheHost) {
  modelled_tiles().configuration = {1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 12};
  modelled_tiles().words[0][1][2] = 345;
  const TileState of_host = modelled_tiles();
  for (const char* glob : {"gemm/*int8x*", "gemm/*/bf16/*", "experts/*int8x*gemm*"})
    expect_to_pass("x86:amx", glob);
  EXPECT_TRUE(modelled_tiles() == of_host);
}

// It takes several minutes: run it with --gtest_also_run_disabled_tests.
TEST_P(X86Models, DISABLED_PassAllCases) {
  for (const char* spec : {"x86:avx_vnni", "x86:amx"}) expect_to_pass(spec, "*");
}

INSTANTIATE_TEST_SUITE_P(Modelled, X86Models, testing::Values("cpu:x86:avx2"), spec_name);

}  // namespace
}  // namespace kiln::test
