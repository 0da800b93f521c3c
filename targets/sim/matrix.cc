#include "targets/sim/matrix.h"

#include <array>

#include "lib/ir/evaluate.h"

namespace kiln::sim {

// The hardware's sum is less exact than this one, and differs between generations.
void multiply_matrices(const Register& a, const Register& b, const Register& c, Register& result,
                       int first) {
  constexpr int kWarp = 32;
  constexpr int kDepth = 16;
  using Line = std::array<float, kDepth>;
  std::array<Line, 16> rows{};
  std::array<Line, 8> columns{};
  const ir::Scalar scalar = a.type().scalar;
  for (int thread = 0; thread < kWarp; ++thread) {
    const int g = thread / 4;
    const int k = thread % 4 * 2;
    for (int i = 0; i < 8; ++i) {
      rows[g + i / 2 % 2 * 8][k + i % 2 + i / 4 * 8] = as_float(scalar, a.at(first + thread, i));
    }
    for (int i = 0; i < 4; ++i) {
      columns[g][k + i % 2 + i / 2 * 8] = as_float(scalar, b.at(first + thread, i));
    }
  }
  for (int thread = 0; thread < kWarp; ++thread) {
    for (int i = 0; i < 4; ++i) {
      const Line& row = rows[thread / 4 + i / 2 * 8];
      const Line& column = columns[thread % 4 * 2 + i % 2];
      double sum = as_float(ir::Scalar::F32, c.at(first + thread, i));
      for (int k = 0; k < kDepth; ++k) sum += double{row[k]} * column[k];
      result.at(first + thread, i) = literal_of(ir::Scalar::F32, sum).bits;
    }
  }
}

}  // namespace kiln::sim
