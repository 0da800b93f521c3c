#pragma once

// The builder behind kiln/ir.h, and the instructions that only Kiln's own kernels use.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kiln/ir.h"

#include "lib/ir/ir.h"

namespace kiln::ir {

class Builder final : public KernelBuilder {
 public:
  Builder(std::string name, int threads);
  explicit Builder(Declarations declarations);

  Value scalar(std::string name, Scalar type) override;
  Array input(std::string name, Scalar element) override;
  Array constant_input(std::string name, Scalar element) override;
  Array output(std::string name, Scalar element) override;

  Array shared_array(std::string name, Scalar element, std::int64_t size) override;
  Array private_array(std::string name, Scalar element, std::int64_t size) override;
  /// Shared memory that the launch reserves.
  Array dynamic_array(std::string name, Scalar element, std::int64_t size, int alignment = 16);
  Var variable(std::string name, Type type);
  Var variable(std::string name, Value initial) override;

  /// Equal tables share a reference.
  TableRef table(const Table& entries);

  Value constant(Type type, const Operand& operand) override;
  Value thread_index() override;
  Value block_index(Axis axis) override;
  void barrier() override;
  void start_dependents() override;
  void await_dependencies() override;

  using KernelBuilder::loop;
  using KernelBuilder::when;
  void loop(const Operand& begin, const Operand& end, Loop how, const LoopBody& body) override;
  void when(Value condition, const Body& then, const Body& otherwise) override;

  /// Appends any instruction without regions.
  Value emit(Op op, Type type, std::span<const Value> operands, const Attribute& attribute = {});
  Value emit(Op op, Type type, std::initializer_list<Value> operands = {},
             const Attribute& attribute = {}) {
    return emit(op, type, std::span(operands), attribute);
  }

  Kernel finish() &&;

 private:
  void append(Instruction instruction);
  Array declare(Memory memory);
  Value new_value(Type type);
  ValueId id_of(Value value) const;
  Region record(const Body& body);

  Kernel kernel_;  // Its body is the region being written; `record` holds the outer ones.
  int depth_ = 0;
  int instructions_ = 0;
};

Value reciprocal(Value a);
Value reciprocal_sqrt(Value a);
Value exp2(Value a);
Value and_or(const Operand& a, const Operand& b, const Operand& c);
/// The bits of `a` that `mask` has, and the others of `b`.
Value bit_select(Value a, Value b, std::uint32_t mask);
/// `op` is one of the dot products.
Value dot(Op op, const Operand& a, const Operand& b, Value c);
Value lookup(const Table& table, Value index);
Value lookup_bytes(const Table& table, Value indices);

/// The f32 that is nearest to `value` among those of a float type.
Value round_to(Value value, Scalar scalar);
Value round_pair(Value first, Value second, Scalar half);
/// A bitcast of each lane.
Value reinterpret(Value value, Scalar scalar);
/// Appends each register that holds some of `packed`.
void append_words(std::vector<Value>& words, Value packed);
/// Drops the low `count` bits of a u32, rounding to nearest, ties to even.
Value round_off(Value bits, int count);

Value any_in_warp(Value condition);
Value matrix_multiply(MatrixRef instruction, Value a, Value b, Value c);
void multiply_tiles(const TileMultiply& multiply, Value a, const Operand& b, const Operand& sums);

void prepare_signals(Builder& builder, const Copy& copy);
void start_copy(const Copy& copy, Value to, Value from, const Operand& count, Value signal);
void await_copy(const Copy& copy, Value signal, const Operand& round);
void start_multiply(const Multiply& multiply, Value a, const Operand& b, const Operand& sums);
void await_multiplies(Builder& builder, int pending);

/// Times a 16-bit number, it gives a word with that number in each half.
inline constexpr std::uint32_t kBothHalves = 0x00010001;

}  // namespace kiln::ir
