// All threads of a block take each instruction together, under a mask. Races are found from who
// touched what between two barriers, so finding them does not depend on that order.

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "lib/ir/evaluate.h"
#include "lib/ir/ir.h"
#include "lib/support/error.h"
#include "targets/sim/backend.h"
#include "targets/sim/background.h"
#include "targets/sim/memory.h"
#include "targets/sim/registers.h"

namespace kiln::sim {
namespace {

using namespace ir;

// The threads that run a region, in ascending order.
using Threads = std::vector<int>;

class Interpreter {
 public:
  Interpreter(const Kernel& kernel, int warp_size, std::span<const runtime::Argument> arguments)
      : kernel_(kernel),
        warp_size_(warp_size),
        arguments_(arguments),
        values_(kernel.value_types.size()) {
    walk(kernel.body, [&](const Instruction& instruction) {
      if (instruction.result == kNoValue) return;
      values_[instruction.result] = Register(instruction.type, kernel.threads);
    });
    for (const Variable& variable : kernel.variables) {
      variables_.push_back({Register(variable.type, kernel.threads), {}});
    }
    for (int i = 0; i < std::ssize(kernel.memories); ++i) memories_.push_back(make_memory(i));
  }

  void run_block(std::int64_t x, std::int64_t y) {
    block_ = {x, y};
    for (CheckedMemory& memory : memories_) memory.reset();
    for (VariableState& variable : variables_) variable.written.assign(kernel_.threads, false);
    Threads all(kernel_.threads);
    std::iota(all.begin(), all.end(), 0);
    background_.emplace(kernel_, memories_);
    run(kernel_.body, all);
    if (!background_->is_idle()) {
      fail(ErrorCode::Device, "sim: in {}, block ({}, {}) ends with work in the background",
           kernel_.name, x, y);
    }
  }

 private:
  struct VariableState {
    Register value;
    std::vector<bool> written;
  };

  CheckedMemory make_memory(int index) const {
    for (std::size_t i = 0; i < kernel_.parameters.size(); ++i) {
      const auto* pointer = std::get_if<PointerParameter>(&kernel_.parameters[i]);
      if (pointer != nullptr && pointer->memory == index) {
        return {kernel_.memories[index], arguments_[i]};
      }
    }
    return {kernel_.memories[index], kernel_.threads};
  }

  void run(const Region& region, const Threads& threads) {
    if (threads.empty()) return;
    for (const Instruction& instruction : region) {
      try {
        execute(instruction, threads);
      } catch (const Fault& fault) {
        fail(ErrorCode::Device, "sim: in {}, thread {} of block ({}, {}) {}, at `{}`", kernel_.name,
             fault.thread, block_[0], block_[1], fault.what(), to_string(kernel_, instruction));
      }
    }
  }

  // A pure instruction needs no mask: an idle thread cannot see its result.
  void execute(const Instruction& instruction, const Threads& threads) {
    Register none;
    Register& result = instruction.result == kNoValue ? none : values_[instruction.result];
    const auto fill = [&](std::uint64_t bits) { std::ranges::fill(result.all(), bits); };
    switch (instruction.op) {
      case Op::Constant: return fill(instruction.get<Literal>().bits);
      case Op::Parameter:
        return fill(arguments_[instruction.get<ParameterRef>().index].bits &
                    ~std::uint64_t{0} >> (64 - instruction.type.bits()));
      case Op::ThreadIndex: return std::iota(result.all().begin(), result.all().end(), 0);
      case Op::BlockIndex: return fill(block_.at(static_cast<int>(instruction.get<Axis>())));
      case Op::Address: return fill(memory(instruction).address());
      case Op::Bitcast: return bitcast(operand(instruction, 0), result);
      case Op::Extract:
        std::ranges::copy(operand(instruction, 0).lane(instruction.get<Lane>().index),
                          result.all().begin());
        return;
      case Op::MakeVector:
        for (int lane = 0; lane < instruction.type.lanes; ++lane) {
          std::ranges::copy(operand(instruction, lane).all(), result.lane(lane).begin());
        }
        return;
      case Op::RoundPair:
        for (int lane = 0; lane < 2; ++lane) {
          evaluate(Op::Convert, Scalar::F32, instruction.type.scalar,
                   {operand(instruction, lane).all().data()}, result.lane(lane));
        }
        return;
        // clang-format off
      case Op::Add: case Op::Sub: case Op::Mul: case Op::Div: case Op::Rem: case Op::Min:
      case Op::And: case Op::Or: case Op::Xor: case Op::Shl: case Op::Shr: case Op::AndOr:
      case Op::BitSelect:
      case Op::Fma: case Op::Sqrt: case Op::Reciprocal: case Op::ReciprocalSqrt: case Op::Exp2:
      case Op::DotF16: case Op::DotShorts: case Op::DotBytes: case Op::DotSignedBytes:
      case Op::DotBytePairs: case Op::Less: case Op::Equal: case Op::Select: case Op::Convert:
        // clang-format on
        return evaluate_lanes(instruction, result);
      case Op::Read: return read_variable(instruction, threads);
      case Op::Write: return write_variable(instruction, threads);
      case Op::Load:
        for (const int thread : threads) {
          result.from_bytes(
              thread, memory(instruction)
                          .read(thread, integer(instruction, 0, thread), instruction.type.bytes()));
        }
        return;
      case Op::Store:
        for (const int thread : threads) {
          const Register& value = operand(instruction, 1);
          value.to_bytes(thread,
                         memory(instruction)
                             .write(thread, integer(instruction, 0, thread), value.type().bytes()));
        }
        return;
      case Op::Prefetch:
        for (const int thread : threads) {
          const int size = kernel_.memories[instruction.get<Access>().memory].element_bytes();
          memory(instruction).read(thread, integer(instruction, 0, thread), size);
        }
        return;
      case Op::Barrier:
        require_together(threads, kernel_.threads, "block");
        for (CheckedMemory& each : memories_) each.pass_barrier();
        return background_->pass_barrier();
      case Op::ShuffleXor:
        require_together(threads, warp_size_, "warp");
        for (const int thread : threads) {
          result.at(thread) = operand(instruction, 0).at(thread ^ instruction.get<Lane>().index);
        }
        return;
      case Op::AnyInWarp:
        require_together(threads, warp_size_, "warp");
        for (const int thread : threads) {
          const auto warp =
              operand(instruction, 0).all().subspan(thread - thread % warp_size_, warp_size_);
          result.at(thread) = std::ranges::max(warp);
        }
        return;
      case Op::MatrixMultiply: {
        const MatrixInstruction& matrix = instruction_of(instruction.get<MatrixRef>());
        require_together(threads, matrix.threads, "warp");
        for (std::size_t i = 0; i < threads.size(); i += matrix.threads) {
          multiply_matrices(matrix, operand(instruction, 0),
                            gather(matrix, matrix.b, matrix.n, operand(instruction, 1), threads[i]),
                            operand(instruction, 2), result, threads[i]);
        }
        return;
      }
      case Op::PrepareSignals:
      case Op::StartCopy:
      case Op::AwaitCopy:
      case Op::StartMultiply:
      case Op::AwaitMultiplies:
        require_together(threads, kernel_.threads, "block");
        return work_in_background(instruction);
      case Op::MultiplyTiles:  // No GPU passes the verifier with it.
      case Op::StartDependents:
      case Op::AwaitDependencies: return;  // Launches never overlap here.
      case Op::For: return loop(instruction, threads);
      case Op::If: return branch(instruction, threads);
      case Op::Lookup:
      case Op::LookupBytes:
        fail(ErrorCode::Internal, "{} was not expanded", to_string(instruction.op));
    }
  }

  void work_in_background(const Instruction& instruction) {
    const auto common = [&](int index) {
      for (int thread = 1; thread < kernel_.threads; ++thread) {
        if (integer(instruction, index, thread) != integer(instruction, index, 0))
          throw Fault(thread, "has another index than the rest of its block");
      }
      return integer(instruction, index, 0);
    };
    if (instruction.op == Op::AwaitMultiplies)
      return background_->await_multiplies(instruction.get<Pending>().count);
    if (instruction.op == Op::StartMultiply) {
      return background_->start_multiply(instruction.get<Multiply>(), operand(instruction, 0),
                                         common(1), common(2));
    }
    const auto& copy = instruction.get<Copy>();
    if (instruction.op == Op::PrepareSignals) return background_->prepare_signals(copy);
    if (instruction.op == Op::AwaitCopy) return background_->await_copy(copy, common(0), common(1));
    background_->start_copy(copy, common(0), common(1), common(2), common(3));
  }

  void evaluate_lanes(const Instruction& instruction, Register& result) const {
    std::array<const std::uint64_t*, 3> operands{};
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      operands.at(i) = operand(instruction, i).all().data();
    }
    evaluate(instruction.op, values_[instruction.operands.back()].type().scalar,
             instruction.type.scalar, operands, result.all());
  }

  void bitcast(const Register& from, Register& to) const {
    if (from.type().lanes == to.type().lanes) {
      std::ranges::copy(from.all(), to.all().begin());
      return;
    }
    std::vector<std::byte> bytes(from.type().bytes());
    for (int thread = 0; thread < kernel_.threads; ++thread) {
      from.to_bytes(thread, bytes.data());
      to.from_bytes(thread, bytes.data());
    }
  }

  void read_variable(const Instruction& instruction, const Threads& threads) {
    const VariableState& variable = variables_[instruction.get<VariableRef>().index];
    for (const int thread : threads) {
      if (!variable.written[thread])
        throw Fault(thread, "reads a variable that it has not written");
    }
    values_[instruction.result] = variable.value;
  }

  void write_variable(const Instruction& instruction, const Threads& threads) {
    VariableState& variable = variables_[instruction.get<VariableRef>().index];
    const Register& value = operand(instruction, 0);
    for (const int thread : threads) {
      variable.written[thread] = true;
      for (int lane = 0; lane < value.type().lanes; ++lane) {
        variable.value.at(thread, lane) = value.at(thread, lane);
      }
    }
  }

  void loop(const Instruction& instruction, Threads threads) {
    Register& counter = values_[instruction.result];
    for (std::int64_t offset = 0; !threads.empty(); offset += instruction.get<Loop>().step) {
      std::erase_if(threads, [&](int thread) {
        const std::int64_t next = integer(instruction, 0, thread) + offset;
        counter.at(thread) = static_cast<std::uint32_t>(next);
        return next >= integer(instruction, 1, thread);
      });
      run(instruction.regions[0], threads);
    }
  }

  void branch(const Instruction& instruction, const Threads& threads) {
    std::array<Threads, 2> sides;
    for (const int thread : threads) {
      sides[operand(instruction, 0).at(thread) != 0 ? 0 : 1].push_back(thread);
    }
    run(instruction.regions[0], sides[0]);
    run(instruction.regions[1], sides[1]);
  }

  // `threads` must consist of whole, aligned groups of `size`.
  static void require_together(const Threads& threads, int size, std::string_view group) {
    for (std::size_t i = 0; i < threads.size(); i += size) {
      const std::size_t last = i + size - 1;
      if (threads[i] % size != 0 || last >= threads.size() ||
          threads[last] != threads[i] + size - 1) {
        throw Fault(threads[i], fmt::format("arrives without the rest of its {}", group));
      }
    }
  }

  const Register& operand(const Instruction& instruction, int index) const {
    return values_[instruction.operands[index]];
  }
  std::int64_t integer(const Instruction& instruction, int index, int thread) const {
    const Register& value = operand(instruction, index);
    return as_integer(value.type().scalar, value.at(thread));
  }
  CheckedMemory& memory(const Instruction& instruction) {
    return memories_[instruction.get<Access>().memory];
  }

  const Kernel& kernel_;
  int warp_size_;
  std::span<const runtime::Argument> arguments_;
  std::vector<Register> values_;
  std::vector<VariableState> variables_;
  std::vector<CheckedMemory> memories_;
  std::optional<Background> background_;
  std::array<std::int64_t, 2> block_{};
};

}  // namespace

void interpret(const Kernel& kernel, int warp_size, const runtime::Launch& launch) {
  ensure(launch.arguments.size() == kernel.parameters.size(), "{} takes {} arguments, not {}",
         kernel.name, kernel.parameters.size(), launch.arguments.size());
  Interpreter interpreter(kernel, warp_size, launch.arguments);
  for (std::int64_t y = 0; y < launch.blocks_y; ++y) {
    for (std::int64_t x = 0; x < launch.blocks_x; ++x) interpreter.run_block(x, y);
  }
}

}  // namespace kiln::sim
