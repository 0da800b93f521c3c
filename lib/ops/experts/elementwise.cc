#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/core.h>

#include "lib/formula/evaluate.h"
#include "lib/ops/experts/mixture.h"

namespace kiln::ops {
namespace {

using namespace ir;

// Writes `lanes` columns of a token's row.
using WriteColumns = std::function<void(const Parameters&, Value token, Value col, int lanes)>;

Program elementwise_program(const std::string& entry, const StageSignature& signature,
                            std::int64_t cols, bool many, const Target& target,
                            const WriteColumns& write) {
  const int threads = target.is_gpu() ? std::min(128, target.gpu().max_threads_per_block) : 1;
  const int lanes = static_cast<int>(std::gcd(cols, target.is_cpu() ? 16 : many ? 4 : 1));
  const int per_block = target.is_gpu() ? threads * lanes : 4096;
  Program program = signature.program(
      entry, fmt::format("threads={} lanes={} cols={}", threads, lanes, per_block),
      {threads, ceil_div(cols, per_block)}, [=](Builder& b, const Parameters& parameters) {
        b.start_dependents();
        b.await_dependencies();
        const Value first = b.block_index(Axis::X) * per_block;
        b.loop(first + b.thread_index() * lanes, min(first + per_block, cols),
               {.step = threads * lanes},
               [&](Value col) { write(parameters, b.block_index(Axis::Y), col, lanes); });
      });
  program.scratch.clear();  // The projections reserve these arrays, with a row for each slot.
  return program;
}

}  // namespace

Program activating_program(const Experts& op, const SlotTensor& gate, const SlotTensor& up,
                           const SlotTensor& hidden, bool many, const Target& target) {
  const std::int64_t cols = op.top_k * hidden.slot_cols;
  const Family family = plain_family(target);
  const auto write = [=](const Parameters& p, Value token, Value col, int lanes) {
    const Value index = convert(token, Scalar::I64) * cols + col;
    const std::array inputs = {p.array(gate.name).load(index, lanes),
                               p.array(up.name).load(index, lanes)};
    const Array to = p.array(hidden.name);
    to.store(index, convert(evaluate(op.activation, inputs, p.of_formula(), {family}), to.element));
  };
  return elementwise_program("kiln_activating",
                             {signature_of(op).only({"parameters"}), {gate, up}, {hidden}}, cols,
                             many, target, write);
}

Program combining_program(const Experts& op, const Routing& routing, const SlotTensor& results,
                          bool many, const Target& target) {
  // On a GPU, only the workspace is known to be aligned.
  const bool by_element = target.is_gpu();
  const auto write = [=](const Parameters& p, Value token, Value col, int lanes) {
    Builder& b = *token.builder;
    const Var sum = b.variable("sum", b.constant({Scalar::F32, lanes}, 0));
    b.loop(0, op.top_k, {.unroll = op.top_k <= 16}, [&](Value j) {
      const Value slot = token * op.top_k + j;
      // The result of a slot without an expert is 0, but its weight may be anything.
      const Value weight =
          op.routing_on_input
              ? b.constant(Scalar::F32, 1)
              : select(routing.expert_of(p, slot) < routing.experts, routing.weight_of(p, slot), 0);
      const Value result =
          p.array(results.name).load(convert(slot, Scalar::I64) * op.down.n + col, lanes);
      sum.set(fma(result, weight, sum.get()));
    });
    const int width = by_element ? 1 : lanes;
    for (int i = 0; i < lanes; i += width) {
      Value y = slice(sum.get(), i, width);
      if (op.residual) {
        const Value index = token * p.scalar("residual_stride") + col + i;
        y = y + convert(p.array("residual").load(index, width), Scalar::F32);
      }
      p.array("y").store(token * p.scalar("y_stride") + col + i, convert(y, p.array("y").element));
    }
  };
  const Signature operands =
      signature_of(op).only({"ids", "expert_map", "routing", "residual", "y"});
  return elementwise_program("kiln_combining", {operands, {results}}, op.down.n, many, target,
                             write);
}

}  // namespace kiln::ops
