#pragma once

// Kiln's IR: typed values in single-assignment form, inside structured loops and branches.
//
// Semantics
// - A kernel is what one thread does. A launch is a two-dimensional grid of blocks, which run in
//   any order and do not communicate. On a CPU a block has one thread.
// - Instructions run in order. A value is visible after its instruction, in the same region and in
//   the regions nested there. What must outlive a region or an iteration goes in a variable.
// - Arithmetic acts on each lane, and its operands have one type. Unsigned integers wrap. Signed
//   overflow, division by zero and shifts by the width or more are undefined. Signed integers are
//   for indices: passes move constant terms out of their sums and products, which must have room.
// - Floats follow IEEE 754, rounding to nearest even. Nothing is reassociated or contracted, so the
//   bits of a result are fixed by the kernel. f16 and bf16 are for storage and matrix operands.
// - Memory is indexed in elements. An access may be wider than the element; on a GPU it must then
//   be aligned to its own size, which is at most 16 bytes.
// - An input does not change before a thread has made all its loads of it.
// - A thread sees another's write to shared memory only after a barrier. All threads of a block
//   reach a barrier together, and all threads of a warp an operation across it.
// - Copies and multiplies in the background are started and awaited by all threads of a block
//   together. In between, nothing else touches what they write, or writes what they read.

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/ir.h"

namespace kiln::ir {

constexpr bool is_half(Scalar scalar) { return scalar == Scalar::F16 || scalar == Scalar::BF16; }
constexpr bool is_float(Scalar scalar) { return is_half(scalar) || scalar == Scalar::F32; }
constexpr bool is_signed(Scalar scalar) { return scalar == Scalar::I32 || scalar == Scalar::I64; }
constexpr bool is_integer(Scalar scalar) { return bits_of(scalar) > 1 && !is_float(scalar); }

/// The unsigned integer of 8, 16 or 32 bits.
Scalar unsigned_of(int bits);
/// The registers that hold `type` on a GPU: lanes narrower than 32 bits are packed in integers.
Type storage_of(Type type);

inline constexpr int kMaxLanes = 64;
inline constexpr int kMaxPending = 7;  ///< Multiplies that a wait may leave running.
inline constexpr std::size_t kMaxParameters = 32;
inline constexpr int kMaxDepth = 64;  ///< Of loops and branches, so that a walk may recurse.
/// At any stage, so also once loops are unrolled.
inline constexpr int kMaxInstructions = 1 << 20;

enum class Op : std::uint8_t {
  // Leaves.
  Constant,     ///< `Literal` in every lane.
  Parameter,    ///< The scalar `ParameterRef`.
  ThreadIndex,  ///< Within the block.
  BlockIndex,   ///< Along `Axis`.
  Address,      ///< Where the global memory of `Access` starts, to test its alignment.

  // Lane by lane. The first three also take f16x2 and bf16x2, on targets with packed arithmetic.
  Add,
  Sub,
  Mul,
  Div,  ///< Integers round toward zero.
  Rem,
  Min,  ///< Integers only: for floats, a select says what becomes of NaN.
  And,
  Or,
  Xor,
  Shl,
  Shr,        ///< Arithmetic on signed integers.
  AndOr,      ///< `(a & b) | c` on u32; one instruction on GPUs.
  BitSelect,  ///< `(a & c) | (b & ~c)` on u32; the same.
  /// `a * b + c` on f32, rounded once if the target has the instruction. With a matrix instruction,
  /// also on f16x2 and bf16x2.
  Fma,
  Sqrt,
  // These three may be off by 2 ulp, and may take subnormals for 0. On a GPU they have no branch.
  Reciprocal,
  ReciprocalSqrt,
  Exp2,  ///< GPUs only.
  // `(a, b, c)`: c plus the products of the fields of the u32 words a and b. The integer ones give
  // a u32 in two's complement, on the CPUs that lib/ir/instructions.h lists.
  DotF16,          ///< Two f16 each, to an f32. It rounds once or twice.
  DotShorts,       ///< Two signed halves each.
  DotBytes,        ///< Four bytes each: unsigned in a, signed in b.
  DotSignedBytes,  ///< Four signed bytes each.
  DotBytePairs,    ///< As `DotBytes`, but each half of the word has its own sum, which must fit.
  Less,
  Equal,
  Select,  ///< `(condition, a, b)`
  /// Between integers, and between f32 and a 16-bit float or an integer. An f32 is truncated, and
  /// must fit.
  Convert,

  // Lane by lane on u32, from a `TableRef`.
  Lookup,       ///< `(index)`: the entry that its low 4 bits name.
  LookupBytes,  ///< `(indices)`: an entry's low byte for each byte, which is below 16. Some CPUs.

  // Across lanes.
  Bitcast,     ///< To any type of the same size.
  Extract,     ///< One `Lane` of a vector.
  MakeVector,  ///< From one scalar for each lane.
  RoundPair,   ///< Two f32 to an f16x2 or a bf16x2, on a target with a matrix instruction.

  // State.
  Read,   ///< A `VariableRef`, which must have been written.
  Write,  ///< `(value)` to a `VariableRef`.
  Load,   ///< `(index)` from an `Access`.
  Store,  ///< `(index, value)` to an `Access`.
  /// `(index)` of a global `Access`: a hint to cache that element. On a CPU, any index is allowed.
  Prefetch,

  // Across threads.
  Barrier,
  ShuffleXor,  ///< `(value)` of the thread whose index is this one's XOR `Lane`; 32-bit scalars.
  AnyInWarp,   ///< `(condition)`
  /// `(a, b, c)`: some threads together compute `A * B + C`, as the `MatrixRef` in
  /// lib/ir/instructions.h describes.
  MatrixMultiply,
  /// `(a, b, sums)`: a CPU multiplies matrices that start at those indices, as `TileMultiply` says.
  /// It takes subnormal floats for 0, also among the sums.
  MultiplyTiles,

  // In the background.
  PrepareSignals,  ///< All those of a `Copy`. A barrier must follow before any is used.
  /// `(to, from, count, signal)`: `count` elements, a multiple of 16 bytes and aligned so. The
  /// signal's previous copy must have been awaited, with a barrier since.
  StartCopy,
  AwaitCopy,  ///< `(signal, round)`: the copy on that signal which had `round` others before it.
  /// `(a, b, sums)`: adds `A * B` to sums, as `Multiply` says. The last two are indices. Multiplies
  /// end in order, and may follow each other on the same sums.
  StartMultiply,
  AwaitMultiplies,  ///< All but the latest `Pending`.

  // Across launches. Both do nothing on a target without dependent launch.
  StartDependents,  ///< Lets the next launch begin, if it asks to overlap this one.
  /// Waits until earlier launches have ended. Every way through a kernel has it once, so that
  /// every block waits, and before it the only global memory that a kernel touches is constant.
  AwaitDependencies,

  // Control.
  For,  ///< `(begin, end)`, as `Loop` says. Its result is the i32 counter, visible in its region.
  If,   ///< `(condition)`, with a region for true and one for false.
};

/// The bits of a scalar, zero-extended.
struct Literal {
  std::uint64_t bits = 0;
  auto operator<=>(const Literal&) const = default;
};
struct ParameterRef {
  int index = 0;
  auto operator<=>(const ParameterRef&) const = default;
};
struct VariableRef {
  int index = 0;
  auto operator<=>(const VariableRef&) const = default;
};
struct TableRef {
  int index = 0;
  auto operator<=>(const TableRef&) const = default;
};
struct MatrixRef {
  int index = 0;
  auto operator<=>(const MatrixRef&) const = default;
};
struct Lane {
  int index = 0;
  auto operator<=>(const Lane&) const = default;
};
struct Access {
  int memory = 0;
  bool streaming = false;  ///< A load of data that is used once and should not displace other data.
  auto operator<=>(const Access&) const = default;
};

/// From an input to shared memory. A signal is an i64 in shared memory that tells when one is done.
struct Copy {
  int to = 0;
  int from = 0;
  int signals = 0;
  bool bulk = false;  ///< Whether a copy engine moves it, and not the threads.
  auto operator<=>(const Copy&) const = default;
};
/// B is in shared memory, as `place_in_shared` has it, and a thread's sums are in private memory.
struct Multiply {
  MatrixRef matrix;
  int b = 0;
  int sums = 0;
  int pitch = 0;  ///< The elements from each eight columns of B to the next.
  auto operator<=>(const Multiply&) const = default;
};
/// All three are arrays of 32-bit words, of which A and B have adjacent k in each. A is
/// `[row][word]`, B is `[word][column]` and the sums are `[row][column]`.
struct TileMultiply {
  MatrixRef matrix;
  int a = 0;
  int b = 0;
  int sums = 0;
  int a_pitch = 0;
  // In the instruction's matrices.
  int down = 1;
  int across = 1;
  int deep = 1;
  bool adds = false;  ///< Whether the sums keep what they had.
  auto operator<=>(const TileMultiply&) const = default;
};
struct Pending {
  int count = 0;
  auto operator<=>(const Pending&) const = default;
};

using Attribute =
    std::variant<std::monostate, Literal, ParameterRef, VariableRef, TableRef, MatrixRef, Lane,
                 Axis, Access, Loop, Copy, Multiply, TileMultiply, Pending>;

/// An index into `Kernel::value_types`.
using ValueId = int;
inline constexpr ValueId kNoValue = -1;

struct Instruction;
using Region = std::vector<Instruction>;

struct Instruction {
  Op op = Op::Constant;
  Type type{};  ///< Of the result; void if there is none.
  ValueId result = kNoValue;
  std::vector<ValueId> operands{};
  Attribute attribute{};
  std::vector<Region> regions{};

  template <typename T>
  const T& get() const {
    return std::get<T>(attribute);
  }
};

enum class Space : std::uint8_t { Input, Output, Shared, Private };

/// An array. Inputs and outputs are global memory, which the launch provides.
struct Memory {
  std::string name;
  Space space = Space::Input;
  Scalar element = Scalar::U8;
  std::int64_t size = 0;  ///< In elements, for shared and private memory.
  bool constant = false;  ///< An input that no launch in flight writes.
  /// Shared memory that the launch reserves, which lets a block have up to the target's opt-in
  /// limit. A kernel has at most one such array.
  bool dynamic = false;
  int alignment = 16;  ///< In bytes. Only a dynamic array may have more.

  bool is_global() const { return space == Space::Input || space == Space::Output; }
  int element_bytes() const { return bits_of(element) / 8; }
};

struct Variable {
  std::string name;
  Type type;
};

using Table = std::array<std::uint32_t, 16>;

struct ScalarParameter {
  std::string name;
  Scalar type = Scalar::I32;
};
struct PointerParameter {
  int memory = 0;
};
using Parameter = std::variant<ScalarParameter, PointerParameter>;

/// All of a kernel but its instructions.
struct Declarations {
  std::string name;
  int threads = 1;  ///< In a block.
  /// How many blocks should fit a multiprocessor; their threads may use all its registers. With 0
  /// the compiler decides.
  int resident_blocks = 0;
  std::vector<Parameter> parameters{};
  std::vector<Memory> memories{};
  std::vector<Variable> variables{};
  std::vector<Table> tables{};
};

struct Kernel : Declarations {
  Region body{};
  std::vector<Type> value_types{};
};

/// What a pass may assume of an operation, from the most to the least.
enum class Purity : std::uint8_t {
  Lanewise,  ///< Pure, and lane i of the result is a function of lane i of the operands.
  Pure,      ///< The result depends only on the operands, wherever the instruction stands.
  InPlace,   ///< It must stay where it is, but may go if nothing uses what it gives.
  Effect,    ///< It must stay.
};

enum class State : std::uint8_t { None, Variable, Memory };

/// An operation's row in the table of lib/ir/ir.cc. The passes that need no case for each operation
/// go by this alone.
struct OpTraits {
  std::string_view name;
  Purity purity;
  State reads = State::None;
  State writes = State::None;
  int regions = 0;
};

OpTraits traits_of(Op op);

inline std::string_view to_string(Op op) { return traits_of(op).name; }
inline bool is_lanewise(Op op) { return traits_of(op).purity == Purity::Lanewise; }
inline bool is_pure(Op op) { return traits_of(op).purity <= Purity::Pure; }

/// The index of the variable or the memory that an instruction reads or writes, if it is of `kind`.
std::optional<int> read_by(const Instruction& instruction, State kind);
std::optional<int> written_by(const Instruction& instruction, State kind);

/// Calls `visitor` for every instruction in and below `region`, in order.
template <typename Visitor>
void walk(const Region& region, const Visitor& visitor) {
  for (const Instruction& instruction : region) {
    visitor(instruction);
    for (const Region& nested : instruction.regions) walk(nested, visitor);
  }
}

/// Whether it has an `AwaitDependencies`.
bool waits(const Kernel& kernel);

std::string to_string(const Kernel& kernel);

/// One instruction, without its regions. It need not be valid.
std::string to_string(const Kernel& kernel, const Instruction& instruction);

}  // namespace kiln::ir
