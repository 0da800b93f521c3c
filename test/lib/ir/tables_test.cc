// What the passes, the verifier and `sim` assume of the tables of operations and instructions.

#include <set>
#include <string_view>
#include <utility>

#include <gtest/gtest.h>

#include "lib/ir/instructions.h"

namespace kiln::ir {
namespace {

TEST(OpTable, PurityAgreesWithWhatAnOperationTouches) {
  std::set<std::string_view> names;
  for (int i = 0; to_string(static_cast<Op>(i)) != "invalid"; ++i) {
    const OpTraits traits = traits_of(static_cast<Op>(i));
    EXPECT_TRUE(names.insert(traits.name).second) << traits.name;
    const bool has_state = traits.reads != State::None || traits.writes != State::None;
    EXPECT_TRUE(traits.purity > Purity::Pure || !(has_state || traits.regions > 0)) << traits.name;
    EXPECT_TRUE(traits.purity == Purity::Effect || traits.writes != State::Memory) << traits.name;
  }
  EXPECT_TRUE(names.contains("store"));
}

TEST(MatrixTable, EachElementIsInOneLaneOfEachCopy) {
  for (const MatrixInstruction& matrix : kMatrixInstructions) {
    const auto expect_covered = [&](MatrixInstruction::Place place, int rows, int columns,
                                    int copies) {
      if (place == nullptr) return;
      const int threads = matrix.threads / copies;
      for (int copy = 0; copy < copies; ++copy) {
        std::set<std::pair<int, int>> seen;
        for (int i = 0; i < rows * columns; ++i) {
          const auto [row, column] = place(copy * threads + i % threads, i / threads);
          if (row < rows && column < columns) seen.emplace(row, column);
        }
        EXPECT_EQ(seen.size(), rows * columns)
            << matrix.feature << " " << matrix.m << " x " << matrix.n;
      }
    };
    expect_covered(matrix.a, matrix.m, matrix.k, matrix.copies);
    expect_covered(matrix.b, matrix.k, matrix.n, matrix.copies);
    expect_covered(matrix.c, matrix.m, matrix.n, 1);
  }
}

}  // namespace
}  // namespace kiln::ir
