#include "targets/cpu/printer/tiles.h"

#include "lib/ir/instructions.h"

namespace kiln::cpu {
namespace {

using namespace ir;

// How the eight tile registers are shared among A, B and the sums.
constexpr std::array kFirstRegister = {0, 2, 4};
constexpr std::array kRegisters = {2, 2, 4};

// XSAVEC's area: a legacy region, a header, the tiles' configuration and their data.
constexpr int kHeaderOffset = 512;
constexpr int kSavedBytes = kHeaderOffset + 64 + 64 + 8192;
constexpr const char* kTileState = "i32 393216";  // Bits 17 and 18 select the last two.

int words_along_k(const MatrixInstruction& matrix) {
  return matrix.k * bits_of(matrix.factors[0]) / 32;
}

// The operand of LDTILECFG: palette 1, then the bytes per row and the rows of each register.
LlvmValue configuration(const MatrixInstruction& matrix) {
  const std::array rows = {matrix.m, words_along_k(matrix), matrix.m};
  const std::array words = {words_along_k(matrix), matrix.n, matrix.n};
  std::array<std::uint32_t, 64> bytes = {1};
  for (std::size_t role = 0; role < rows.size(); ++role) {
    for (int i = kFirstRegister[role]; i < kFirstRegister[role] + kRegisters[role]; ++i) {
      bytes[16 + 2 * i] = 4 * words[role];
      bytes[48 + i] = rows[role];
    }
  }
  return llvm_constant(Scalar::U8, bytes);
}

}  // namespace

TileWriter::TileWriter(LlvmWriter& out, const Kernel& kernel) : out_(out), kernel_(kernel) {
  walk(kernel.body, [&](const Instruction& each) {
    if (each.op == Op::MultiplyTiles) matrix_ = each.get<TileMultiply>().matrix;
  });
}

void TileWriter::enter() {
  if (!matrix_) return;
  out_.line("%.saved = alloca [{} x i8], align 64", kSavedBytes);
  out_.line("%.configuration = alloca [64 x i8], align 64");
  // XSAVEC writes only a part of the header, and XRSTOR checks the rest.
  out_.line("store <64 x i8> zeroinitializer, ptr {}",
            out_.let("getelementptr i8, ptr %.saved, i32 {}", kHeaderOffset));
  out_.perform("x86.xsavec64", {"ptr %.saved", "i32 0", kTileState});
  out_.line("store {}, ptr %.configuration", configuration(instruction_of(*matrix_)).typed());
  out_.perform("x86.ldtilecfg", {"ptr %.configuration"});
}

void TileWriter::multiply(const Instruction& instruction, std::span<const LlvmValue> indices) {
  const auto& tiles = instruction.get<TileMultiply>();
  const MatrixInstruction& matrix = instruction_of(tiles.matrix);
  const int words = words_along_k(matrix);
  const std::array memories = {tiles.a, tiles.b, tiles.sums};
  const auto move = [&](const char* intrinsic, const std::string& tile, Role role, int row,
                        int column) {
    const int pitch = role == A ? tiles.a_pitch : tiles.across * matrix.n;
    const std::string start =
        out_.let("getelementptr i32, ptr %{}, {}", kernel_.memories[memories[role]].name,
                 indices[role].typed());
    const std::string address =
        out_.let("getelementptr i32, ptr {}, i32 {}", start, row * pitch + column);
    out_.perform(intrinsic, {tile, "ptr " + address, fmt::format("i64 {}", 4 * pitch)});
  };
  const std::vector<std::string> sums = take(Sums, tiles.down * tiles.across);
  const auto move_sums = [&](const char* intrinsic) {
    for (int i = 0; i < std::ssize(sums); ++i)
      move(intrinsic, sums[i], Sums, i / tiles.across * matrix.m, i % tiles.across * matrix.n);
  };

  constexpr const char* kLoad = "x86.tileloadd64";
  if (tiles.adds) {
    move_sums(kLoad);
  } else {
    for (const std::string& tile : sums) out_.perform("x86.tilezero", {tile});
  }
  for (int k = 0; k < tiles.deep * words; k += words) {
    const std::vector<std::string> a = take(A, tiles.down);
    const std::vector<std::string> b = take(B, tiles.across);
    for (int i = 0; i < tiles.down; ++i) {
      // This load is non-temporal, so that A does not evict B from the cache.
      move("x86.tileloaddt164", a[i], A, i * matrix.m, k);
      for (int j = 0; j < tiles.across; ++j) {
        if (i == 0) move(kLoad, b[j], B, k, j * matrix.n);
        out_.perform(tiles.matrix == kByteTiles ? "x86.tdpbsud" : "x86.tdpbf16ps",
                     {sums[i * tiles.across + j], a[i], b[j]});
      }
    }
  }
  move_sums("x86.tilestored64");
}

void TileWriter::leave() {
  if (matrix_) out_.perform("x86.xrstor64", {"ptr %.saved", "i32 0", kTileState});
}

std::vector<std::string> TileWriter::take(Role role, int count) {
  std::vector<std::string> tiles(count);
  for (std::string& tile : tiles)
    tile = fmt::format("i8 {}", kFirstRegister[role] + taken_[role]++ % kRegisters[role]);
  return tiles;
}

}  // namespace kiln::cpu
