#include "lib/ir/passes.h"
#include "lib/ir/passes/rewriter.h"

namespace kiln::ir {
namespace {

class OverlapRemover : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(const Instruction& instruction, std::span<const Value> operands) override {
    if (instruction.op == Op::StartDependents || instruction.op == Op::AwaitDependencies) return {};
    return Rewriter::rewrite(instruction, operands);
  }
};

}  // namespace

Kernel remove_overlap(const Kernel& kernel) { return OverlapRemover(kernel).run(); }

}  // namespace kiln::ir
