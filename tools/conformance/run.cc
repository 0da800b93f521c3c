#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <variant>

#include <fmt/core.h>

#include "kiln/error.h"

#include "tools/conformance/compare.h"
#include "tools/conformance/conformance.h"
#include "tools/conformance/harness.h"
#include "tools/conformance/inputs.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {
namespace {

Expected expected_for(const Operation& op, const Inputs& inputs, Family family) {
  if (const auto* gemv = std::get_if<Gemv>(&op)) {
    return reference(*gemv, *inputs.weights, inputs.x, inputs.bias.values, family);
  }
  return reference(std::get<Activation>(op), inputs.x, inputs.bias.values);
}

/// Throws `Violation` unless the rows of `x` give the bits of `y` however they are launched.
void check_invariance(const Harness& harness, const Matrix& x, const Image& y, Layout layout) {
  // The last rows, so that each also changes its place in the batch.
  const auto check_last = [&](std::int64_t count, const Layouts& layouts, std::string_view how) {
    const std::int64_t first = x.rows - count;
    const Image again = harness.launch(x.slice(first, count), layouts);
    if (again.broken_guard()) {
      throw Violation(fmt::format("a batch of {} overwrote a guard {}", count, how));
    }
    for (std::int64_t row = 0; row < count; ++row) {
      if (!std::ranges::equal(again.row(row), y.row(first + row))) {
        throw Violation(fmt::format("row {} of {} has other bits in a batch of {} {}", first + row,
                                    x.rows, count, how));
      }
    }
  };

  check_last(x.rows, Layouts::all(layout), "on a second run");
  for (const std::int64_t count : {1, 2, 3, 5, 8, 9, 16, 17, 33}) {
    if (count < x.rows) check_last(count, {}, "with dense rows");
  }
  if (x.rows > 1) check_last(1, Layouts::all(Layout::Misaligned), "with nothing aligned");
  // One at a time, since a fast path must ask about each of them.
  check_last(x.rows, {.x = Layout::Misaligned}, "with x misaligned");
  check_last(x.rows, {.bias = Layout::Misaligned}, "with the bias misaligned");
  check_last(x.rows, {.y = Layout::Misaligned}, "with y misaligned");
}

Result run_family(const Device& device, const Case& test, const Inputs& inputs, Family family) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Result result{.name = test.name, .family = family};
  try {
    const Harness harness(device, test, inputs, family);
    const Image y = harness.launch(inputs.x, Layouts::all(test.layout));
    const Comparison comparison = compare(y, expected_for(test.op, inputs, family), test.values);
    result.failure = comparison.failure;
    result.tolerance_used = comparison.tolerance_used;
    result.relative_l2_error = comparison.relative_l2_error;
    if (result.passed() && test.invariance) check_invariance(harness, inputs.x, y, test.layout);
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
