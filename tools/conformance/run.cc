#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <variant>

#include <fmt/core.h>

#include "kiln/error.h"

#include "tools/conformance/compare.h"
#include "tools/conformance/conformance.h"
#include "tools/conformance/harness.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {
namespace {

Layouts layouts_of(const Case& test) { return {test.layout, test.layout_exceptions}; }

bool is_batch_invariant(const Operation& op) {
  const auto* const experts = std::get_if<Experts>(&op);
  return !std::holds_alternative<Gemm>(op) && (experts == nullptr || !experts->gemm);
}

/// Throws `Violation` unless the rows of `batch` have the bits of the last rows of `whole`.
void require_same_bits(const Images& batch, const Images& whole, std::string_view how) {
  for (const auto& [name, part] : batch) {
    const Image& all = whole.at(name);
    const std::int64_t first = all.rows() - part.rows();
    for (std::int64_t row = 0; row < part.rows(); ++row) {
      if (!std::ranges::equal(part.row(row), all.row(first + row))) {
        throw Violation(fmt::format("row {} of {} in {} has other bits in a batch of {} {}",
                                    first + row, all.rows(), name, part.rows(), how));
      }
    }
  }
}

/// Throws `Violation` unless the inputs give the bits of `outputs` however they are launched.
void check_invariance(const Harness& harness, const Case& test, const Inputs& inputs,
                      const Images& outputs) {
  // The last rows, so that each also changes its place in the batch.
  const auto check_last = [&](std::int64_t count, const Layouts& layouts, std::string_view how) {
    Images batch = harness.launch(last_rows(test.op, inputs, count), layouts);
    for (const OperandInfo& operand : operands_of(test.op)) {
      if (operand.is_cache && count < test.rows) batch.erase(operand.name);
    }
    require_same_bits(batch, outputs, how);
  };

  check_last(test.rows, layouts_of(test), "on a second run");
  constexpr std::array<std::int64_t, 9> kTellingCounts = {1, 2, 3, 5, 8, 9, 16, 17, 33};
  const std::int64_t rows = is_batch_invariant(test.op) ? test.rows : 0;
  for (std::int64_t count = 1; count < rows; ++count) {
    if (test.every_batch || std::ranges::binary_search(kTellingCounts, count)) {
      check_last(count, {}, "with dense rows");
    }
  }
  if (rows > 1) check_last(1, {Layout::Misaligned}, "with nothing aligned");
  // One at a time, since a fast path must ask about each of them.
  for (const auto& [name, image] : make_images(test, inputs, {})) {
    check_last(test.rows, {.exceptions = {{name, Layout::Misaligned}}},
               fmt::format("with {} misaligned", name));
  }
}

Result run_family(const Device& device, const Case& test, const Inputs& inputs, Family family) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Result result{.name = test.name, .family = family};
  try {
    const Harness harness(device, test, inputs, family);
    const Images outputs = harness.launch(inputs, layouts_of(test));
    const std::vector<OperandInfo> operands = operands_of(test.op);
    const std::string_view main_output =
        std::ranges::find(operands, OperandKind::Output, &OperandInfo::kind)->name;
    for (const auto& [name, expected] :
         reference(test.op, inputs, path_of(family, device.target()))) {
      const Comparison comparison = compare(outputs.at(name), expected, test.values, name);
      if (result.passed()) result.failure = comparison.failure;
      result.tolerance_used = std::max(result.tolerance_used, comparison.tolerance_used);
      if (name == main_output) result.relative_l2_error = comparison.relative_l2_error;
    }
    if (result.passed() && test.invariance) check_invariance(harness, test, inputs, outputs);
  } catch (const Violation& violation) {
    result.failure = violation.what();
  } catch (const Error& error) {
    result.failure = fmt::format("error: {}", error.what());
  }
  result.milliseconds = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  return result;
}

}  // namespace

std::vector<Result> run(const Device& device, const Case& test, std::uint64_t seed) {
  try {
    const std::vector<Family> available = families(test.op, device.target());
    if (available.empty()) return {{.name = test.name, .failure = "no family takes the operation"}};
    const auto* dequantize = std::get_if<Dequantize>(&test.op);
    if (dequantize && available != families(dequantize->gemv, device.target())) {
      return {{.name = test.name, .failure = "its families are not those of its GEMV"}};
    }
    const Inputs inputs = make_inputs(test, seed);
    std::vector<Result> results;
    results.reserve(available.size());
    for (const Family family : available) {
      results.push_back(run_family(device, test, inputs, family));
    }
    return results;
  } catch (const Error& error) {
    return {{.name = test.name, .failure = fmt::format("error: {}", error.what())}};
  }
}

}  // namespace kiln::conformance
