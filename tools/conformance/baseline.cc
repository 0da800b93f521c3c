#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tools/conformance/compare.h"
#include "tools/conformance/harness.h"
#include "tools/conformance/reference.h"
#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {
namespace {

// A prime, so that rows which a tile confuses are not alike.
constexpr std::int64_t kDistinctRows = 7;

Gemv& product_of(Operation& op) {
  auto* const gemm = std::get_if<Gemm>(&op);
  return gemm != nullptr ? *gemm : std::get<Gemv>(op);
}

Inputs distinct_inputs(Case test) {
  test.rows = std::min(test.rows, kDistinctRows);
  return make_inputs(test, kDefaultSeed);
}

Inputs repeating_inputs(const Case& test) {
  Inputs inputs = distinct_inputs(test);
  for (const OperandInfo& operand : operands_of(test.op)) {
    if (operand.rows != kEachRow || !inputs.tensors.contains(operand.name)) continue;
    Matrix& matrix = inputs.tensors.at(operand.name);
    const std::vector<double> period = matrix.values;
    matrix = Matrix::zeros(test.rows, matrix.cols);
    for (std::size_t i = 0; i < matrix.values.size(); ++i)
      matrix.values[i] = period[i % period.size()];
  }
  return inputs;
}

// The first rows of each output. Throws unless all later rows repeat them.
Images distinct_rows(const Images& outputs) {
  Images distinct;
  for (const auto& [name, image] : outputs) {
    Image first = Image::output(std::min(image.rows(), kDistinctRows), image.cols(), image.dtype(),
                                Layout::Dense);
    for (std::int64_t row = 0; row < image.rows(); ++row) {
      if (row < kDistinctRows) std::ranges::copy(image.row(row), first.row(row).begin());
      if (!std::ranges::equal(image.row(row), image.row(row % kDistinctRows)))
        throw Violation(
            fmt::format("row {} of {} differs from a row with the same input", row, name));
    }
    distinct.emplace(name, std::move(first));
  }
  return distinct;
}

void require_accurate(const Images& outputs, const Case& test, Path path) {
  for (const auto& [name, expected] : reference(test.op, distinct_inputs(test), path)) {
    const Comparison result = compare(outputs.at(name), expected, Values::Normal, name);
    if (!result.failure.empty()) {
      throw Violation(fmt::format("the default schedule differs from float64: {}", result.failure));
    }
  }
}

}  // namespace

Baseline::Baseline(const Device& device, const Operation& op, Family family, std::int64_t rows)
    : test_{.name = "baseline", .op = op, .rows = rows},
      inputs_(repeating_inputs(test_)),
      harness_(device, test_, inputs_, family),
      outputs_(distinct_rows(harness_.launch(inputs_, {}))) {
  const Path path = path_of(family, device.target());
  Case plain = test_;
  std::optional<Formula>& activation = product_of(plain.op).activation;
  if (!activation || is_defined(*activation)) {
    require_accurate(outputs_, test_, path);
    return;
  }
  activation.reset();
  const Inputs inputs = repeating_inputs(plain);
  require_accurate(distinct_rows(Harness(device, plain, inputs, family).launch(inputs, {})), plain,
                   path);
}

void Baseline::check(const OpKernel& kernel) {
  harness_.replace(kernel);
  for (const auto& [name, image] : distinct_rows(harness_.launch(inputs_, {}))) {
    const Image& usual = outputs_.at(name);
    if (std::ranges::equal(image.bytes(), usual.bytes())) continue;
    if (std::holds_alternative<Gemm>(test_.op) &&
        relative_l2_error(image.values(), usual.values()) <= relative_l2_limit(image.dtype()))
      continue;
    throw Violation(fmt::format("{} has other bits than the default schedule's", name));
  }
}

}  // namespace kiln::conformance
