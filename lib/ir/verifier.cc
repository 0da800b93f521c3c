#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "lib/ir/instructions.h"
#include "lib/ir/ir.h"
#include "lib/ir/passes.h"
#include "lib/support/error.h"
#include "lib/support/text.h"

namespace kiln::ir {
namespace {

using enum Scalar;

constexpr int kMaxGpuAccessBytes = 16;
constexpr std::int64_t kMaxPrivateBytes = 48 << 10;  // It lives on a thread's stack.
constexpr int kMaxIntegerChain = 1024;               // LLVM's analysis of loops recurses along one.

// Names reach generated source.
bool is_identifier(std::string_view name) {
  return !name.empty() && is_lower(name[0]) && std::ranges::all_of(name, is_word_character) &&
         std::ranges::none_of(name, is_upper);
}

bool is_valid(Type type) {
  return type.lanes >= 1 && type.lanes <= kMaxLanes && std::has_single_bit(unsigned(type.lanes));
}

bool is_wide_integer(Scalar scalar) { return scalar == U32 || is_signed(scalar); }

bool is_convertible(Scalar from, Scalar to) {
  if (is_integer(from)) return is_integer(to) || to == F32;
  return (from == F32 && (is_half(to) || is_wide_integer(to))) || (is_half(from) && to == F32);
}

class Verifier {
 public:
  Verifier(const Kernel& kernel, const Target& target)
      : kernel_(kernel), target_(target), scopes_(kernel.value_types.size(), Scope::Undefined) {}

  void run() {
    check_declarations();
    check_resources();
    check_region(kernel_.body);
    check_overlap();
    check_chains();
  }

 private:
  enum class Scope { Undefined, Visible, OutOfScope };

  void expect(bool holds, std::string_view rule) const {
    if (holds) return;
    fail(ErrorCode::InvalidArgument, "invalid IR in kernel '{}': {}{}", kernel_.name, rule,
         current_ != nullptr ? ", in `" + to_string(kernel_, *current_) + "`" : "");
  }

  template <typename T>
  const T& attribute() const {
    expect(std::holds_alternative<T>(current_->attribute), "wrong kind of attribute");
    return current_->get<T>();
  }

  template <typename T>
  const T& declared(const std::vector<T>& declarations, int index) const {
    expect(static_cast<std::size_t>(index) < declarations.size(), "refers to nothing declared");
    return declarations[index];
  }

  Type operand(std::size_t index) const {
    expect(index < current_->operands.size(), "too few operands");
    return kernel_.value_types[current_->operands[index]];
  }

  void expect_signature(Type result, const std::vector<Type>& operands) const {
    expect(current_->type == result, "wrong result type");
    expect(current_->operands.size() == operands.size(), "wrong number of operands");
    for (std::size_t i = 0; i < operands.size(); ++i) {
      expect(operand(i) == operands[i], "wrong operand type");
    }
  }

  void check_declarations() const {
    std::set<std::string_view> names;
    const auto check_name = [&](const std::string& name, bool unique) {
      expect(is_identifier(name), fmt::format("'{:.100}' is not a lower-case identifier", name));
      expect(!unique || names.insert(name).second, fmt::format("'{}' is declared twice", name));
    };
    check_name(kernel_.name, true);
    expect(kernel_.parameters.size() <= kMaxParameters,
           fmt::format("more than {} parameters", kMaxParameters));
    for (const Parameter& parameter : kernel_.parameters) {
      if (const auto* scalar = std::get_if<ScalarParameter>(&parameter)) {
        check_name(scalar->name, true);
        expect(bits_of(scalar->type) >= 32, "a scalar parameter must have 32 or 64 bits");
      } else {
        const int memory = std::get<PointerParameter>(parameter).memory;
        expect(declared(kernel_.memories, memory).is_global(), "a pointer must be global memory");
      }
    }
    for (const Memory& memory : kernel_.memories) {
      check_name(memory.name, true);
      expect(memory.element_bytes() > 0, "memory must hold whole bytes");
      expect(!memory.dynamic || memory.space == Space::Shared, "only shared memory is dynamic");
      expect(memory.is_global() || (memory.size > 0 && memory.size < (1 << 30)),
             "an array's size is out of range");
    }
    for (const Variable& variable : kernel_.variables) {
      check_name(variable.name, false);
      expect(is_valid(variable.type) && variable.type.scalar != Void, "a variable has no type");
    }
  }

  void check_resources() const {
    const auto bytes_in = [&](Space space, bool dynamic = false) {
      std::int64_t bytes = 0;
      for (const Memory& memory : kernel_.memories) {
        if (memory.space == space && memory.dynamic == dynamic)
          bytes += memory.size * memory.element_bytes();
      }
      return bytes;
    };
    const bool gpu = target_.is_gpu();
    expect(
        kernel_.threads >= 1 && kernel_.threads <= (gpu ? target_.gpu().max_threads_per_block : 1),
        "more threads in a block than the target has");
    expect(bytes_in(Space::Shared) <= (gpu ? target_.gpu().shared_memory_per_block : 0),
           "more shared memory than the target has");
    expect(std::ranges::count(kernel_.memories, true, &Memory::dynamic) <= 1,
           "a kernel has at most one dynamic array");
    expect(bytes_in(Space::Shared) + bytes_in(Space::Shared, true) <=
               (gpu ? target_.gpu().shared_memory_per_block_opt_in : 0),
           "more dynamic shared memory than the target has");
    expect(bytes_in(Space::Private) <= kMaxPrivateBytes, "too much private memory");
  }

  void check_overlap() {
    if (waits(kernel_)) check_wait(kernel_.body, /*waited=*/false);
  }

  // Returns whether the kernel has waited by the end of `region`.
  bool check_wait(const Region& region, bool waited) {
    for (const Instruction& instruction : region) {
      const auto expect_once = [&](bool holds) {
        current_ = &instruction;
        expect(holds,
               "a kernel waits once, outside loops, and in neither or both ways of a branch");
      };
      if (instruction.op == Op::AwaitDependencies) {
        expect_once(!waited);
        waited = true;
      } else if (instruction.op == Op::For) {
        expect_once(check_wait(instruction.regions[0], waited) == waited);
      } else if (instruction.op == Op::If) {
        const bool if_true = check_wait(instruction.regions[0], waited);
        waited = check_wait(instruction.regions[1], waited);
        expect_once(if_true == waited);
      } else if (!waited) {
        current_ = &instruction;
        expect(!is_unsettled(read_by(instruction, State::Memory)) &&
                   !is_unsettled(written_by(instruction, State::Memory)),
               "before the wait, a kernel may only read constant inputs");
      }
    }
    return waited;
  }

  // Whether an earlier launch may still be using that memory.
  bool is_unsettled(std::optional<int> memory) const {
    return memory && kernel_.memories[*memory].is_global() && !kernel_.memories[*memory].constant;
  }

  void check_chains() {
    std::vector<int> of_value(kernel_.value_types.size());
    std::vector<int> of_variable(kernel_.variables.size());
    // An element is told by its index: the bits of a constant, or else the value.
    using Index = std::variant<Literal, ValueId>;
    std::map<ValueId, Literal> constants;
    std::map<std::pair<int, Index>, int> of_element;
    walk(kernel_.body, [&](const Instruction& instruction) {
      current_ = &instruction;
      const std::vector<ValueId>& operands = instruction.operands;
      int length = 0;
      for (const ValueId id : operands) length = std::max(length, of_value[id]);
      // A compiler forwards what was written to where it is read.
      const auto pass_through = [&](int& held) {
        if (instruction.result == kNoValue) held = length;
        length = std::max(length, held);
      };
      if (instruction.op == Op::Constant) {
        constants[instruction.result] = instruction.get<Literal>();
      } else if (instruction.op == Op::Read || instruction.op == Op::Write) {
        pass_through(of_variable[instruction.get<VariableRef>().index]);
      } else if (instruction.op == Op::Load || instruction.op == Op::Store) {
        const auto constant = constants.find(operands[0]);
        const Index index =
            constant != constants.end() ? Index(constant->second) : Index(operands[0]);
        pass_through(of_element[{instruction.get<Access>().memory, index}]);
      }
      if (!is_integer(instruction.type.scalar)) return;
      of_value[instruction.result] = length + (is_lanewise(instruction.op) ? 1 : 0);
      if (length >= kMaxIntegerChain) {
        expect(false,
               fmt::format("{} integer operations depend on each other in a row; use a rolled loop",
                           length));
      }
    });
  }

  void check_region(const Region& region) {
    for (const Instruction& instruction : region) check_instruction(instruction);
    for (const Instruction& instruction : region) {
      if (instruction.result != kNoValue) scopes_[instruction.result] = Scope::OutOfScope;
    }
  }

  void check_instruction(const Instruction& instruction) {
    current_ = &instruction;
    for (const ValueId id : instruction.operands) {
      expect(declared(scopes_, id) == Scope::Visible, "an operand is not in scope");
    }
    expect(is_valid(instruction.type), "the lane count must be a power of two up to 64");
    expect((instruction.result == kNoValue) == (instruction.type.scalar == Void),
           "the result and its type disagree");
    expect(std::ssize(instruction.regions) == traits_of(instruction.op).regions,
           "wrong number of regions");
    check_operation(instruction.op, instruction.type);

    if (instruction.result != kNoValue) {
      expect(declared(scopes_, instruction.result) == Scope::Undefined, "defined twice");
      expect(kernel_.value_types[instruction.result] == instruction.type, "wrong recorded type");
      scopes_[instruction.result] = Scope::Visible;
    }
    for (const Region& region : instruction.regions) check_region(region);
    if (instruction.op == Op::For) scopes_[instruction.result] = Scope::OutOfScope;
  }

  void check_operation(Op op, Type type) const {
    const Scalar scalar = type.scalar;
    const bool number = is_wide_integer(scalar) || scalar == F32;
    const auto expect_uniform = [&](std::size_t count, bool allowed) {
      expect(allowed, "not defined on this type");
      expect_signature(type, std::vector(count, type));
    };
    switch (op) {
      case Op::Add:
      case Op::Sub:
      case Op::Mul:
        return expect_uniform(
            2, number || (is_half(scalar) && type.lanes == 2 && has_pairs_of(scalar)));
      case Op::Div: return expect_uniform(2, number);
      case Op::And:
      case Op::Or:
      case Op::Xor: return expect_uniform(2, is_wide_integer(scalar) || scalar == Bool);
      case Op::AndOr:
      case Op::BitSelect: return expect_uniform(3, scalar == U32);
      case Op::Fma: return expect_uniform(3, scalar == F32 || is_matrix_pair(type));
      case Op::Reciprocal:
      case Op::ReciprocalSqrt:
      case Op::Sqrt: return expect_uniform(1, scalar == F32);
      case Op::Exp2: return expect_uniform(1, scalar == F32 && target_.is_gpu());
      case Op::DotF16:
        expect_instruction(target_.has(feature::kDotProductF16));
        return expect_signature(type.with(F32), {type.with(U32), type.with(U32), type});
      case Op::DotShorts:
      case Op::DotBytes:
      case Op::DotSignedBytes:
      case Op::DotBytePairs: expect_cpu_instruction(); return expect_uniform(3, scalar == U32);
      case Op::Less:
      case Op::Equal:
        expect(is_wide_integer(operand(0).scalar) || operand(0).scalar == F32,
               "not defined on this type");
        return expect_signature(operand(0).with(Bool), {operand(0), operand(0)});
      case Op::Select: return expect_signature(type, {type.with(Bool), type, type});
      case Op::Convert:
        expect(is_convertible(operand(0).scalar, scalar), "no such conversion");
        return expect_signature(type, {type.with(operand(0).scalar)});
      case Op::Rem:
      case Op::Min:
      case Op::Shl:
      case Op::Shr: return expect_uniform(2, is_wide_integer(scalar));
      case Op::Constant:
        expect(type.scalar != Void &&
                   std::bit_width(attribute<Literal>().bits) <= unsigned(bits_of(type.scalar)),
               "the constant does not fit its type");
        return expect_signature(type, {});
      case Op::Parameter: {
        const auto* parameter = std::get_if<ScalarParameter>(
            &declared(kernel_.parameters, attribute<ParameterRef>().index));
        expect(parameter != nullptr, "the parameter is not a scalar");
        return expect_signature(parameter->type, {});
      }
      case Op::BlockIndex: attribute<Axis>(); [[fallthrough]];
      case Op::ThreadIndex: return expect_signature(I32, {});
      case Op::Address:
        expect(memory().is_global(), "only global memory has an address");
        return expect_signature(I64, {});
      case Op::LookupBytes: expect_cpu_instruction(); [[fallthrough]];
      case Op::Lookup:
        declared(kernel_.tables, attribute<TableRef>().index);
        return expect_signature(type.with(U32), {type});
      case Op::Bitcast:
        expect(type.bits() == operand(0).bits() && type.scalar != Bool &&
                   operand(0).scalar != Bool && (type.scalar == I64) == (operand(0).scalar == I64),
               "no such bitcast");
        return expect_signature(type, {operand(0)});
      case Op::Extract:
        expect(operand(0).is_vector() && attribute<Lane>().index >= 0 &&
                   attribute<Lane>().index < operand(0).lanes,
               "no such lane");
        return expect_signature(operand(0).scalar, {operand(0)});
      case Op::MakeVector:
        expect(type.is_vector(), "the result must be a vector");
        return expect_signature(type, std::vector<Type>(type.lanes, type.scalar));
      case Op::RoundPair:
        expect(is_matrix_pair(type), "not defined on this type");
        return expect_signature(type, {F32, F32});
      case Op::Read: return expect_signature(variable().type, {});
      case Op::Write: return expect_signature(Void, {variable().type});
      case Op::Load:
        check_access(type);
        expect(!attribute<Access>().streaming || memory().space == Space::Input,
               "only an input can be streamed");
        return expect_signature(type, {operand(0)});
      case Op::Store:
        check_access(operand(1));
        expect(memory().space != Space::Input, "an input cannot be written");
        return expect_signature(Void, {operand(0), operand(1)});
      case Op::Prefetch:
        check_access(memory().element);
        expect(memory().is_global(), "only global memory can be prefetched");
        return expect_signature(Void, {operand(0)});
      case Op::StartDependents:
      case Op::AwaitDependencies:
      case Op::Barrier: return expect_signature(Void, {});
      case Op::ShuffleXor:
        expect(attribute<Lane>().index > 0 && attribute<Lane>().index < whole_warp(),
               "the mask must stay within a warp");
        expect(bits_of(type.scalar) == 32, "not defined on this type");
        return expect_signature(type.scalar, {type});
      case Op::AnyInWarp: whole_warp(); return expect_signature(Bool, {Bool});
      case Op::MatrixMultiply: return check_matrix_multiply();
      case Op::MultiplyTiles: return check_tile_multiply();
      case Op::PrepareSignals: check_copy(); return expect_signature(Void, {});
      case Op::StartCopy: check_copy(); return expect_signature(Void, {I32, I64, I32, I32});
      case Op::AwaitCopy: check_copy(); return expect_signature(Void, {I32, I32});
      case Op::StartMultiply: return check_multiply_in_background();
      case Op::AwaitMultiplies:
        expect_instruction(target_.has(feature::kWarpgroupMatrix));
        expect(attribute<Pending>().count >= 0 && attribute<Pending>().count <= kMaxPending,
               "too many multiplies stay pending");
        return expect_signature(Void, {});
      case Op::For:
        expect(attribute<Loop>().step > 0, "the step must be positive");
        return expect_signature(I32, {I32, I32});
      case Op::If: return expect_signature(Void, {Bool});
    }
    expect(false, "unknown operation");
  }

  const MatrixInstruction& check_matrix(MatrixRef ref, bool b_is_shared) const {
    const MatrixInstruction& matrix = instruction_of(ref);
    expect(matrix.is_on(target_), "the target has no matrix instruction");
    expect(matrix.a != nullptr && (matrix.b == nullptr) == b_is_shared,
           "the instruction takes B from elsewhere");
    expect(kernel_.threads % matrix.threads == 0, "the block must consist of whole warps");
    expect(std::ranges::count(matrix.factors, operand(0).scalar) > 0, "not defined on this type");
    return matrix;
  }

  void check_matrix_multiply() const {
    const MatrixInstruction& matrix = check_matrix(attribute<MatrixRef>(), /*b_is_shared=*/false);
    const Scalar factor = operand(0).scalar;
    const Type sums(matrix.sums, matrix.c_lanes());
    expect_signature(sums, {{factor, matrix.a_lanes()}, {factor, matrix.b_lanes()}, sums});
  }

  void check_multiply_in_background() const {
    const auto& multiply = attribute<Multiply>();
    const MatrixInstruction& matrix = check_matrix(multiply.matrix, /*b_is_shared=*/true);
    expect(is_array(multiply.b, Space::Shared, U16) &&
               kernel_.memories[multiply.b].alignment % kSquareBytes == 0 && multiply.pitch > 0 &&
               multiply.pitch % kSquareSize == 0,
           "B must be whole, aligned squares of u16 in shared memory");
    expect(is_array(multiply.sums, Space::Private, matrix.sums), "the sums must be private f32");
    expect_signature(Void, {{operand(0).scalar, matrix.a_lanes()}, I32, I32});
  }

  void check_tile_multiply() const {
    const auto& tiles = attribute<TileMultiply>();
    const MatrixInstruction& matrix = instruction_of(tiles.matrix);
    expect_instruction(matrix.is_on(target_) && matrix.a == nullptr);
    expect(std::min({tiles.down, tiles.across, tiles.deep}) > 0 &&
               std::max(tiles.down, tiles.across) <= 2,
           "the sums must be one or two matrices each way");
    expect(is_array(tiles.a, Space::Input, F32) && is_array(tiles.b, Space::Private, U32) &&
               is_array(tiles.sums, Space::Private, matrix.sums),
           "A must be an input of f32, and B and the sums private");
    walk(kernel_.body, [&](const Instruction& other) {
      const auto* const others = std::get_if<TileMultiply>(&other.attribute);
      expect(others == nullptr || others->matrix == tiles.matrix, "a kernel has one kind of tiles");
    });
    expect_signature(Void, {I64, I32, I32});
  }

  void check_copy() const {
    const auto& copy = attribute<Copy>();
    expect_instruction(target_.has(copy.bulk ? feature::kBulkCopy : feature::kAsyncCopy));
    const Scalar element = declared(kernel_.memories, copy.from).element;
    const Memory& to = declared(kernel_.memories, copy.to);
    expect(is_array(copy.from, Space::Input, element) && to.space == Space::Shared &&
               bits_of(to.element) == bits_of(element),
           "a copy goes from an input to shared memory with elements of the same size");
    expect(is_array(copy.signals, Space::Shared, I64) &&
               kernel_.memories[copy.signals].size <= kernel_.threads,
           "signals are i64 in shared memory, and no more than the threads");
  }

  bool is_array(int index, Space space, Scalar element) const {
    const Memory& array = declared(kernel_.memories, index);
    return array.space == space && array.element == element;
  }

  void check_access(Type type) const {
    expect(operand(0) == I32 || operand(0) == I64, "an index must be i32 or i64");
    expect(type.scalar == memory().element ||
               (is_integer(type.scalar) && bits_of(type.scalar) >= bits_of(memory().element)),
           "an access must be of the element type, or of wider integers");
    expect(!target_.is_gpu() || type.bytes() <= kMaxGpuAccessBytes, "wider than the target loads");
    expect(!target_.is_gpu() || type != Type(I64, 2), "a GPU accesses i64 one at a time");
  }

  bool has_pairs_of(Scalar half) const {
    return target_.has(feature::kMatrix16x8x16) ||
           (half == F16 && target_.has(feature::kDotProductF16));
  }

  bool is_matrix_pair(Type type) const {
    return is_half(type.scalar) && type.lanes == 2 && target_.has(feature::kMatrix16x8x16);
  }

  void expect_instruction(bool exists) const {
    expect(exists, "the target has no such instruction");
  }

  void expect_cpu_instruction() const {
    expect_instruction(has_instruction(current_->op, current_->type.lanes, target_));
  }

  int whole_warp() const {
    expect(target_.is_gpu() && kernel_.threads % target_.gpu().warp_size == 0,
           "the block must consist of whole warps");
    return target_.gpu().warp_size;
  }

  const Memory& memory() const { return declared(kernel_.memories, attribute<Access>().memory); }
  const Variable& variable() const {
    return declared(kernel_.variables, attribute<VariableRef>().index);
  }

  const Kernel& kernel_;
  const Target& target_;
  std::vector<Scope> scopes_;
  const Instruction* current_ = nullptr;
};

}  // namespace

void verify(const Kernel& kernel, const Target& target) { Verifier(kernel, target).run(); }

}  // namespace kiln::ir
