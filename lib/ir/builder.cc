#include "lib/ir/builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "lib/ir/evaluate.h"
#include "lib/support/error.h"

namespace kiln::ir {
namespace {

// The verifier has the last word. This only keeps a host's slip from taking all memory first.
void check_lanes(int lanes) {
  require(lanes >= 1 && lanes <= kMaxLanes,
          "invalid IR: a vector has {} lanes, but must have 1 to {}", lanes, kMaxLanes);
}

void check_scalar(Scalar scalar) { require_known("Scalar", scalar, Scalar::F32); }

// A host may pass a handle that no builder made.
Builder& made_by(Builder* builder) {
  require(builder != nullptr, "invalid IR: a value, variable or array comes from no builder");
  return *builder;
}

// Brings the operands to the widest type among them.
std::vector<Value> unify(std::initializer_list<Operand> operands, Builder* builder = nullptr,
                         int lanes = 1) {
  Type type(Scalar::Void, lanes);
  for (const Operand& operand : operands) {
    const Value* value = operand.value();
    if (value == nullptr) continue;
    builder = value->builder;
    type.lanes = std::max(type.lanes, value->type.lanes);
    if (bits_of(value->type.scalar) > bits_of(type.scalar)) type.scalar = value->type.scalar;
  }
  require(type.scalar != Scalar::Void,
          "invalid IR: an operation has no typed value among its operands");
  std::vector<Value> values;
  for (const Operand& operand : operands)
    values.push_back(made_by(builder).constant(type, operand));
  return values;
}

Value arithmetic(Op op, std::initializer_list<Operand> operands) {
  const std::vector<Value> values = unify(operands);
  return values[0].builder->emit(op, values[0].type, values);
}

Value comparison(Op op, const Operand& a, const Operand& b) {
  const std::vector<Value> values = unify({a, b});
  return values[0].builder->emit(op, values[0].type.with(Scalar::Bool), values);
}

Value as_index(Builder* builder, const Operand& index) {
  return index.value() != nullptr ? *index.value() : made_by(builder).constant(Scalar::I32, index);
}

// Devices differ on what does not fit, so the instruction is given nothing of the kind.
Value saturate(Value x, Scalar integer) {
  Builder& builder = made_by(x.builder);
  const int bits = bits_of(integer) - (is_signed(integer) ? 1 : 0);
  const auto most = static_cast<std::int64_t>((std::uint64_t{1} << bits) - 1);
  const std::int64_t least = is_signed(integer) ? -most - 1 : 0;
  const Type type = x.type.with(bits_of(integer) < 32 ? Scalar::U32 : integer);
  const Value above = x >= std::ldexp(1.0, bits);
  const Value below = x < least;
  const Value fits = select(above | below | not_equal(x, x), 0, x);
  const Value truncated = builder.emit(Op::Convert, type, {fits});
  return convert(select(above, most, select(below, least, truncated)), integer);
}

}  // namespace

Value Value::operator[](int lane) const {
  if (!type.is_vector() && lane == 0) return *this;
  return made_by(builder).emit(Op::Extract, type.scalar, {*this}, Lane{lane});
}

Value Var::get() const { return made_by(builder).emit(Op::Read, type, {}, VariableRef{index}); }

void Var::set(const Operand& value) const {
  made_by(builder).emit(Op::Write, Scalar::Void, {made_by(builder).constant(type, value)},
                        VariableRef{index});
}

Value Array::load(const Operand& index, int lanes) const {
  return made_by(builder).emit(Op::Load, {element, lanes}, {as_index(builder, index)},
                               Access{memory});
}

Value Array::load_streaming(const Operand& index, int lanes) const {
  return made_by(builder).emit(Op::Load, {element, lanes}, {as_index(builder, index)},
                               Access{.memory = memory, .streaming = true});
}

void Array::store(const Operand& index, Value value) const {
  made_by(builder).emit(Op::Store, Scalar::Void, {as_index(builder, index), value}, Access{memory});
}

void Array::prefetch(const Operand& index) const {
  made_by(builder).emit(Op::Prefetch, Scalar::Void, {as_index(builder, index)}, Access{memory});
}

Value Array::is_aligned(const Operand& index, int bytes) const {
  require(bytes > 0 && std::has_single_bit(static_cast<unsigned>(bytes)),
          "invalid IR: an alignment of {} is not a power of two", bytes);
  const Value start = made_by(builder).emit(Op::Address, Scalar::I64, {}, Access{memory});
  const Value offset = builder->constant(Scalar::I64, index) * Type(element).bytes();
  return equal((start + offset) & (bytes - 1), 0);
}

Builder::Builder(std::string name, int threads)
    : Builder(Declarations{.name = std::move(name), .threads = threads}) {}

Builder::Builder(Declarations declarations) : kernel_{std::move(declarations)} {}

Value Builder::scalar(std::string name, Scalar type) {
  const ParameterRef parameter{static_cast<int>(kernel_.parameters.size())};
  kernel_.parameters.emplace_back(ScalarParameter{std::move(name), type});
  return emit(Op::Parameter, type, {}, parameter);
}

Array Builder::input(std::string name, Scalar element) {
  return declare({std::move(name), Space::Input, element});
}

Array Builder::constant_input(std::string name, Scalar element) {
  return declare({.name = std::move(name), .element = element, .constant = true});
}

Array Builder::output(std::string name, Scalar element) {
  return declare({std::move(name), Space::Output, element});
}

Array Builder::shared_array(std::string name, Scalar element, std::int64_t size) {
  return declare({std::move(name), Space::Shared, element, size});
}

Array Builder::private_array(std::string name, Scalar element, std::int64_t size) {
  return declare({std::move(name), Space::Private, element, size});
}

Array Builder::dynamic_array(std::string name, Scalar element, std::int64_t size, int alignment) {
  return declare({.name = std::move(name),
                  .space = Space::Shared,
                  .element = element,
                  .size = size,
                  .dynamic = true,
                  .alignment = alignment});
}

Var Builder::variable(std::string name, Type type) {
  kernel_.variables.push_back({std::move(name), type});
  return {this, static_cast<int>(kernel_.variables.size()) - 1, type};
}

Var Builder::variable(std::string name, Value initial) {
  const Var result = variable(std::move(name), initial.type);
  result.set(initial);
  return result;
}

TableRef Builder::table(const Table& entries) {
  std::vector<Table>& tables = kernel_.tables;
  const TableRef found{static_cast<int>(std::ranges::find(tables, entries) - tables.begin())};
  if (found.index == std::ssize(tables)) tables.push_back(entries);
  return found;
}

Value Builder::constant(Type type, const Operand& operand) {
  check_scalar(type.scalar);
  if (const auto* integer = std::get_if<std::int64_t>(&operand.content_)) {
    return emit(Op::Constant, type, {}, literal_of(type.scalar, *integer));
  }
  if (const auto* real = std::get_if<double>(&operand.content_)) {
    return emit(Op::Constant, type, {}, literal_of(type.scalar, *real));
  }
  Value result = *operand.value();
  if (result.type.scalar == Scalar::I32 && type.scalar == Scalar::I64) {
    result = convert(result, Scalar::I64);
  }
  check_lanes(type.lanes);
  return result.type.is_vector() ? result : concat(std::vector(type.lanes, result));
}

Value Builder::thread_index() {
  return kernel_.threads == 1 ? constant(Scalar::I32, 0) : emit(Op::ThreadIndex, Scalar::I32);
}

Value Builder::block_index(Axis axis) {
  require_known("Axis", axis, Axis::Y);
  return emit(Op::BlockIndex, Scalar::I32, {}, axis);
}

void Builder::barrier() { emit(Op::Barrier, Scalar::Void); }

void Builder::start_dependents() { emit(Op::StartDependents, Scalar::Void); }

void Builder::await_dependencies() { emit(Op::AwaitDependencies, Scalar::Void); }

void Builder::loop(const Operand& begin, const Operand& end, Loop how, const LoopBody& body) {
  require(body != nullptr, "invalid IR in kernel '{}': a loop has no body", kernel_.name);
  std::vector<ValueId> bounds = {id_of(constant(Scalar::I32, begin)),
                                 id_of(constant(Scalar::I32, end))};
  const Value counter = new_value(Scalar::I32);
  Instruction instruction{Op::For, counter.type, counter.id, std::move(bounds), how};
  instruction.regions.push_back(record([&] { body(counter); }));
  append(std::move(instruction));
}

void Builder::when(Value condition, const Body& then, const Body& otherwise) {
  Instruction instruction{.op = Op::If, .operands = {id_of(condition)}};
  instruction.regions.push_back(record(then));
  instruction.regions.push_back(record(otherwise));
  append(std::move(instruction));
}

Value Builder::emit(Op op, Type type, std::span<const Value> operands, const Attribute& attribute) {
  const Value result = type.scalar == Scalar::Void ? Value{this} : new_value(type);
  Instruction instruction{.op = op, .type = type, .result = result.id, .attribute = attribute};
  instruction.operands.reserve(operands.size());
  for (const Value& operand : operands) instruction.operands.push_back(id_of(operand));
  append(std::move(instruction));
  return result;
}

Kernel Builder::finish() && { return std::move(kernel_); }

void Builder::append(Instruction instruction) {
  require(instructions_ < kMaxInstructions,
          "kernel '{}' has more than {} instructions, with its loops unrolled", kernel_.name,
          kMaxInstructions);
  ++instructions_;
  kernel_.body.push_back(std::move(instruction));
}

Array Builder::declare(Memory memory) {
  check_scalar(memory.element);
  const Array array{this, static_cast<int>(kernel_.memories.size()), memory.element};
  if (memory.is_global()) kernel_.parameters.emplace_back(PointerParameter{array.memory});
  kernel_.memories.push_back(std::move(memory));
  return array;
}

Value Builder::new_value(Type type) {
  check_scalar(type.scalar);
  check_lanes(type.lanes);
  kernel_.value_types.push_back(type);
  return {this, static_cast<ValueId>(kernel_.value_types.size()) - 1, type};
}

ValueId Builder::id_of(Value value) const {
  require(value.builder == this,
          "invalid IR in kernel '{}': a value comes from another builder, or none", kernel_.name);
  return value.id;
}

Region Builder::record(const Body& body) {
  require(depth_ < kMaxDepth, "kernel '{}' nests loops and branches more than {} deep",
          kernel_.name, kMaxDepth);
  Region outer = std::exchange(kernel_.body, {});
  ++depth_;
  const auto leave = [&] {
    --depth_;
    return std::exchange(kernel_.body, std::move(outer));
  };
  try {
    if (body) body();
  } catch (...) {
    leave();  // A host may catch this, and write on.
    throw;
  }
  return leave();
}

Value operator+(const Operand& a, const Operand& b) { return arithmetic(Op::Add, {a, b}); }
Value operator-(const Operand& a, const Operand& b) { return arithmetic(Op::Sub, {a, b}); }
Value operator*(const Operand& a, const Operand& b) { return arithmetic(Op::Mul, {a, b}); }
Value operator/(const Operand& a, const Operand& b) { return arithmetic(Op::Div, {a, b}); }
Value operator%(const Operand& a, const Operand& b) { return arithmetic(Op::Rem, {a, b}); }
Value operator&(const Operand& a, const Operand& b) { return arithmetic(Op::And, {a, b}); }
Value operator|(const Operand& a, const Operand& b) { return arithmetic(Op::Or, {a, b}); }
Value operator^(const Operand& a, const Operand& b) { return arithmetic(Op::Xor, {a, b}); }
Value operator<<(const Operand& a, const Operand& b) { return arithmetic(Op::Shl, {a, b}); }
Value operator>>(const Operand& a, const Operand& b) { return arithmetic(Op::Shr, {a, b}); }
Value operator<(const Operand& a, const Operand& b) { return comparison(Op::Less, a, b); }
Value operator>(const Operand& a, const Operand& b) { return b < a; }
Value equal(const Operand& a, const Operand& b) { return comparison(Op::Equal, a, b); }
Value operator<=(const Operand& a, const Operand& b) {
  const Value less = a < b;
  return less | equal(a, b);
}
Value operator>=(const Operand& a, const Operand& b) { return b <= a; }
Value not_equal(const Operand& a, const Operand& b) { return equal(a, b) ^ 1; }

Value min(const Operand& a, const Operand& b) {
  const std::vector<Value> values = unify({a, b});
  if (is_float(values[0].type.scalar)) return select(values[1] < values[0], values[1], values[0]);
  return arithmetic(Op::Min, {values[0], values[1]});
}

Value max(const Operand& a, const Operand& b) { return select(b > a, b, a); }

Value fma(const Operand& a, const Operand& b, const Operand& c) {
  return arithmetic(Op::Fma, {a, b, c});
}

Value sqrt(Value x) { return arithmetic(Op::Sqrt, {x}); }
Value reciprocal(Value a) { return arithmetic(Op::Reciprocal, {a}); }
Value reciprocal_sqrt(Value a) { return arithmetic(Op::ReciprocalSqrt, {a}); }
Value exp2(Value a) { return arithmetic(Op::Exp2, {a}); }

Value and_or(const Operand& a, const Operand& b, const Operand& c) {
  return arithmetic(Op::AndOr, {a, b, c});
}

Value bit_select(Value a, Value b, std::uint32_t mask) {
  return arithmetic(Op::BitSelect, {a, b, mask});
}

Value dot(Op op, const Operand& a, const Operand& b, Value c) {
  const Type words = c.type.with(Scalar::U32);
  return c.builder->emit(op, c.type,
                         {c.builder->constant(words, a), c.builder->constant(words, b), c});
}

Value lookup(const Table& table, Value index) {
  return index.builder->emit(Op::Lookup, index.type, {index}, index.builder->table(table));
}

Value lookup_bytes(const Table& table, Value indices) {
  Builder& builder = *indices.builder;
  return builder.emit(Op::LookupBytes, indices.type, {indices}, builder.table(table));
}

Value select(Value condition, const Operand& if_true, const Operand& if_false) {
  Builder& builder = made_by(condition.builder);
  const std::vector<Value> choices = unify({if_true, if_false}, &builder, condition.type.lanes);
  const Type type = choices[0].type;
  const Value mask = builder.constant(type.with(Scalar::Bool), condition);
  return builder.emit(Op::Select, type, {mask, choices[0], choices[1]});
}

Value convert(Value value, Scalar scalar) {
  if (value.type.scalar == scalar) return value;
  if (value.type.scalar == Scalar::F32 && is_integer(scalar)) return saturate(value, scalar);
  return made_by(value.builder).emit(Op::Convert, value.type.with(scalar), {value});
}

Value round_to(Value value, Scalar scalar) { return convert(convert(value, scalar), Scalar::F32); }

Value round_pair(Value first, Value second, Scalar half) {
  return first.builder->emit(Op::RoundPair, {half, 2}, {first, second});
}

Value bitcast(Value value, Type type) {
  return value.type == type ? value : made_by(value.builder).emit(Op::Bitcast, type, {value});
}

Value reinterpret(Value value, Scalar scalar) { return bitcast(value, value.type.with(scalar)); }

void append_words(std::vector<Value>& words, Value packed) {
  const Value all = bitcast(packed, storage_of(packed.type));
  for (int i = 0; i < all.type.lanes; ++i) words.push_back(all[i]);
}

Value round_off(Value bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Value slice(Value vector, int first, int lanes) {
  check_lanes(lanes);
  std::vector<Value> parts;
  require(first >= 0 && first <= vector.type.lanes - lanes,
          "invalid IR: a slice of {} lanes from lane {} leaves its {}", lanes, first,
          to_string(vector.type));
  for (int lane = first; lane < first + lanes; ++lane) parts.push_back(vector[lane]);
  return concat(parts);
}

Value concat(std::span<const Value> parts) {
  require(!parts.empty(), "invalid IR: a vector has no lanes");
  if (parts.size() == 1) return parts[0];
  std::vector<Value> lanes;
  for (const Value& part : parts) {
    for (int lane = 0; lane < part.type.lanes; ++lane) lanes.push_back(part[lane]);
  }
  const Type type(parts[0].type.scalar, static_cast<int>(lanes.size()));
  return made_by(parts[0].builder).emit(Op::MakeVector, type, lanes);
}

Value shuffle_xor(Value value, int mask) {
  return made_by(value.builder).emit(Op::ShuffleXor, value.type, {value}, Lane{mask});
}

Value any_in_warp(Value condition) {
  return condition.builder->emit(Op::AnyInWarp, Scalar::Bool, {condition});
}

Value matrix_multiply(MatrixRef instruction, Value a, Value b, Value c) {
  return c.builder->emit(Op::MatrixMultiply, c.type, {a, b, c}, instruction);
}

void multiply_tiles(const TileMultiply& multiply, Value a, const Operand& b, const Operand& sums) {
  a.builder->emit(Op::MultiplyTiles, Scalar::Void,
                  {a, as_index(a.builder, b), as_index(a.builder, sums)}, multiply);
}

void prepare_signals(Builder& builder, const Copy& copy) {
  builder.emit(Op::PrepareSignals, Scalar::Void, {}, copy);
}

void start_copy(const Copy& copy, Value to, Value from, const Operand& count, Value signal) {
  to.builder->emit(Op::StartCopy, Scalar::Void, {to, from, as_index(to.builder, count), signal},
                   copy);
}

void await_copy(const Copy& copy, Value signal, const Operand& round) {
  signal.builder->emit(Op::AwaitCopy, Scalar::Void, {signal, as_index(signal.builder, round)},
                       copy);
}

void start_multiply(const Multiply& multiply, Value a, const Operand& b, const Operand& sums) {
  a.builder->emit(Op::StartMultiply, Scalar::Void,
                  {a, as_index(a.builder, b), as_index(a.builder, sums)}, multiply);
}

void await_multiplies(Builder& builder, int pending) {
  builder.emit(Op::AwaitMultiplies, Scalar::Void, {}, Pending{pending});
}

}  // namespace kiln::ir
