#include <bit>

#include "lib/ir/evaluate.h"
#include "lib/support/error.h"
#include "targets/sim/registers.h"

namespace kiln::sim {

std::vector<float> gather(const ir::MatrixInstruction& matrix, ir::MatrixInstruction::Place place,
                          int columns, const Register& from, int first) {
  std::vector<float> elements(matrix.threads * from.type().lanes);
  for (int thread = 0; thread < matrix.threads; ++thread) {
    for (int lane = 0; lane < from.type().lanes; ++lane) {
      const auto [row, column] = place(thread, lane);
      const float value = ir::as_float(from.type().scalar, from.at(first + thread, lane));
      float& element = elements[row * columns + column];
      if (thread >= matrix.threads / matrix.copies &&
          std::bit_cast<std::uint32_t>(element) != std::bit_cast<std::uint32_t>(value))
        fail(ErrorCode::Device, "two threads hold different copies of an element of a matrix");
      element = value;
    }
  }
  return elements;
}

// The hardware's sum is less exact than this one, and differs between generations.
void multiply_matrices(const ir::MatrixInstruction& matrix, const Register& a,
                       std::span<const float> b, const Register& c, Register& result, int first) {
  const std::vector<float> left = gather(matrix, matrix.a, matrix.k, a, first);
  for (int thread = 0; thread < matrix.threads; ++thread) {
    for (int lane = 0; lane < c.type().lanes; ++lane) {
      const auto [row, column] = matrix.c(thread, lane);
      double sum = ir::as_float(matrix.sums, c.at(first + thread, lane));
      for (int k = 0; k < matrix.k; ++k)
        sum += double{left[row * matrix.k + k]} * b[k * matrix.n + column];
      result.at(first + thread, lane) = ir::literal_of(matrix.sums, sum).bits;
    }
  }
}

}  // namespace kiln::sim
