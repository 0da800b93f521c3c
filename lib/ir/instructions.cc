#include "lib/ir/instructions.h"

#include <algorithm>

namespace kiln::ir {
namespace {

struct VectorInstruction {
  Op op;
  int lanes;
  std::array<std::string_view, 2> features{};
};

constexpr auto kVectorInstructions = std::to_array<VectorInstruction>({
    {Op::DotShorts, 4},
    {Op::DotShorts, 8, {feature::kAvx2}},
    {Op::DotShorts, 16, {feature::kAvx512}},
    {Op::DotBytePairs, 4, {feature::kSse42}},
    {Op::DotBytePairs, 8, {feature::kAvx2}},
    {Op::DotBytePairs, 16, {feature::kAvx512}},
    {Op::DotBytes, 8, {feature::kAvx2, feature::kAvxVnni}},
    {Op::DotBytes, 16, {feature::kAvx512, feature::kAvx512Vnni}},
    {Op::DotSignedBytes, 4, {feature::kNeon, feature::kDotProduct}},
    {Op::LookupBytes, 4, {feature::kSse42}},
    {Op::LookupBytes, 4, {feature::kNeon}},
    {Op::LookupBytes, 8, {feature::kAvx2}},
    {Op::LookupBytes, 16, {feature::kAvx512}},
    {Op::Lookup, 8, {feature::kAvx2}},
    {Op::Lookup, 16, {feature::kAvx512}},
});

}  // namespace

bool has_instruction(Op op, int lanes, const Target& target) {
  const auto is_met = [&](std::string_view need) { return need.empty() || target.has(need); };
  return target.is_cpu() && std::ranges::any_of(kVectorInstructions, [&](const auto& each) {
           return each.op == op && each.lanes == lanes &&
                  std::ranges::all_of(each.features, is_met);
         });
}

std::optional<MatrixRef> shared_instruction(int n, const Target& target) {
  for (MatrixRef ref; ref.index < std::ssize(kMatrixInstructions); ++ref.index) {
    const MatrixInstruction& matrix = instruction_of(ref);
    if (matrix.b == nullptr && matrix.n == n && matrix.is_on(target)) return ref;
  }
  return std::nullopt;
}

std::optional<MatrixRef> wave_instruction(const Target& target) {
  for (const std::string_view name : {feature::kMfma, feature::kWmmaGfx11, feature::kWmmaGfx12}) {
    if (instruction_of(matrix_of(name)).is_on(target)) return matrix_of(name);
  }
  return std::nullopt;
}

}  // namespace kiln::ir
