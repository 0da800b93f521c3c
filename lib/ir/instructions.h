#pragma once

// The instructions that only some targets have. Scheduling, the verifier and `sim` all look here.

#include <array>
#include <optional>
#include <string_view>

#include "kiln/target.h"

#include "lib/ir/ir.h"
#include "lib/target/cpu_features.h"

namespace kiln::ir {

/// Whether a CPU has the dot product or the lookup `op` on a vector of `lanes` words.
bool has_instruction(Op op, int lanes, const Target& target);

struct MatrixElement {
  int row;
  int column;
};

/// `threads` neighbours compute `A * B + C`, where A is m x k, B is k x n and C is m x n. Each
/// holds an equal share of each matrix in the lanes of a vector.
struct MatrixInstruction {
  /// Which element a lane of a thread holds.
  using Place = MatrixElement (*)(int thread, int lane);

  std::string_view feature;
  int m, n, k;
  int threads;
  std::array<Scalar, 2> factors;  ///< The types that A and B may have.
  Scalar sums;
  /// Null for a matrix that is in memory: B for `StartMultiply`, and all three for `MultiplyTiles`.
  Place a = nullptr, b = nullptr, c = nullptr;
  int copies = 1;  ///< The threads that hold each element of A and of B. They must agree.

  int a_lanes() const { return m * k * copies / threads; }
  int b_lanes() const { return k * n * copies / threads; }
  int c_lanes() const { return m * n / threads; }

  bool is_on(const Target& target) const {
    return target.has(feature) &&
           (threads == 1 ? target.is_cpu()
                         : target.is_gpu() && threads % target.gpu().warp_size == 0);
  }
};

/// Warp w has rows 16w on. Its thread 4g + q has row g of A and C, column g of B, and the pair 2q,
/// 2q + 1 of the other axis. Further lanes lie 8 on along one axis or both.
constexpr MatrixInstruction by_warps(std::string_view feature, int warps, int n,
                                     MatrixInstruction::Place b = nullptr) {
  const MatrixInstruction::Place place = [](int t, int i) {
    return MatrixElement{t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8, t % 4 * 2 + i % 2 + i / 4 * 8};
  };
  return {.feature = feature,
          .m = 16 * warps,
          .n = n,
          .k = 16,
          .threads = 32 * warps,
          .factors = {Scalar::F16, Scalar::BF16},
          .sums = Scalar::F32,
          .a = place,
          .b = b,
          .c = place};
}

/// Thread t has row `t % 16` of A, and that column of B and of C. `K` and `Row` give the other
/// axis, from `t / 16` and the lane. They agree with AMD's Matrix Instruction Calculator 1.3.2.
template <auto K, auto Row>
constexpr MatrixInstruction by_waves(std::string_view feature, int threads, int copies = 1) {
  return {.feature = feature,
          .m = 16,
          .n = 16,
          .k = 16,
          .threads = threads,
          .factors = {Scalar::F16, Scalar::BF16},
          .sums = Scalar::F32,
          .a = [](int t, int i) { return MatrixElement{t % 16, K(t / 16, i)}; },
          .b = [](int t, int i) { return MatrixElement{K(t / 16, i), t % 16}; },
          .c = [](int t, int i) { return MatrixElement{Row(t / 16, i), t % 16}; },
          .copies = copies};
}

// Where lane `i` lies along an axis, in the threads whose `t / 16` is `part`.
constexpr int in_fours(int part, int i) { return i / 4 * 8 + part * 4 + i % 4; }
constexpr int in_eights(int part, int i) { return part * 8 + i; }
constexpr int in_turns(int part, int i) { return 2 * i + part; }
constexpr int in_full(int /*part*/, int i) { return i; }

inline constexpr std::array kMatrixInstructions = {
    by_warps(feature::kMatrix16x8x16, 1, 8,
             [](int t, int i) { return MatrixElement{t % 4 * 2 + i % 2 + i / 2 * 8, t / 4}; }),
    by_warps(feature::kWarpgroupMatrix, 4, 32),
    by_warps(feature::kWarpgroupMatrix, 4, 48),
    by_warps(feature::kWarpgroupMatrix, 4, 64),
    by_warps(feature::kWarpgroupMatrix, 4, 96),
    by_warps(feature::kWarpgroupMatrix, 4, 128),
    by_warps(feature::kWarpgroupMatrix, 4, 256),
    by_waves<in_fours, in_fours>(feature::kMfma, 64),
    by_waves<in_full, in_turns>(feature::kWmmaGfx11, 32, /*copies=*/2),
    by_waves<in_fours, in_eights>(feature::kWmmaGfx12, 32),
    // The bytes of A are signed, and those of B unsigned.
    MatrixInstruction{feature::kAmxInt8, 16, 16, 32, 1, {Scalar::U8}, Scalar::U32},
    MatrixInstruction{feature::kAmxBf16, 16, 16, 32, 1, {Scalar::BF16}, Scalar::F32},
    // All bytes are signed.
    MatrixInstruction{feature::kI8mm,
                      2,
                      2,
                      8,
                      1,
                      {Scalar::U8},
                      Scalar::U32,
                      [](int, int i) { return MatrixElement{i / 8, i % 8}; },
                      [](int, int i) { return MatrixElement{i % 8, i / 8}; },
                      [](int, int i) { return MatrixElement{i / 2, i % 2}; }},
};

/// The first instruction that needs `feature`.
constexpr MatrixRef matrix_of(std::string_view feature) {
  MatrixRef ref;
  while (kMatrixInstructions.at(ref.index).feature != feature) ++ref.index;
  return ref;
}

inline constexpr MatrixRef kM16N8K16 = matrix_of(feature::kMatrix16x8x16);
inline constexpr MatrixRef kByteTiles = matrix_of(feature::kAmxInt8);
inline constexpr MatrixRef kBf16Tiles = matrix_of(feature::kAmxBf16);
inline constexpr MatrixRef kByteBlocks = matrix_of(feature::kI8mm);

/// The instruction that takes a B of `n` columns from shared memory, if `target` has one.
std::optional<MatrixRef> shared_instruction(int n, const Target& target);

/// The MFMA or WMMA instruction, if `target` has one.
std::optional<MatrixRef> wave_instruction(const Target& target);

// In shared memory, B is made of squares of 8 columns, each with 8 vectors of 8 elements along k.
// The vectors of a column are in an order of its own, so that reading a row meets every bank.
inline constexpr int kSquareDepth = 64;
inline constexpr int kSquareSize = 8 * kSquareDepth;
inline constexpr int kSquareBytes = 2 * kSquareSize;  ///< The array is aligned to it.

/// Where an element of B lies from the start of its first square.
template <typename Int>
Int place_in_shared(Int k, Int column, int pitch) {
  return column / 8 * pitch + k / kSquareDepth * kSquareSize + column % 8 * kSquareDepth +
         (k % kSquareDepth ^ column % 8 * 8);
}

constexpr const MatrixInstruction& instruction_of(MatrixRef ref) {
  return kMatrixInstructions.at(ref.index);
}

}  // namespace kiln::ir
