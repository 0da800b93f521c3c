#include <map>

#include "lib/ir/evaluate.h"
#include "lib/ir/passes.h"
#include "lib/ir/passes/rewriter.h"
#include "lib/support/error.h"

namespace kiln::ir {
namespace {

constexpr std::int64_t kMaxCopies = 1024;

class Unroller : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(const Instruction& instruction, std::span<const Value> operands) override {
    if (instruction.op == Op::Constant && instruction.type == Scalar::I32) {
      constants_[instruction.result] = as_integer(Scalar::I32, instruction.get<Literal>().bits);
    }
    if (instruction.op != Op::For || !instruction.get<Loop>().unroll) {
      return Rewriter::rewrite(instruction, operands);
    }
    const std::int64_t begin = bound(instruction.operands[0]);
    const std::int64_t end = bound(instruction.operands[1]);
    const int step = instruction.get<Loop>().step;
    require(end - begin <= kMaxCopies * step, "kernel '{}' unrolls a loop more than {} times",
            source().name, kMaxCopies);
    for (std::int64_t counter = begin; counter < end; counter += step) {
      replace(instruction.result, builder().constant(Scalar::I32, counter));
      rewrite_region(instruction.regions[0]);
    }
    return {};
  }

  std::int64_t bound(ValueId id) const {
    require(constants_.contains(id), "kernel '{}' unrolls a loop whose bounds are not constant",
            source().name);
    return constants_.at(id);
  }

  std::map<ValueId, std::int64_t> constants_;
};

}  // namespace

Kernel unroll_loops(const Kernel& kernel) { return Unroller(kernel).run(); }

}  // namespace kiln::ir
