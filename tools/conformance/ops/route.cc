#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "tools/conformance/suite.h"

namespace kiln::conformance {
namespace {

void add_routes(CaseList& list) {
  using enum Score;
  const Launch scaled{.rows = 4, .layout = Misaligned, .numbers = {{"scale", 2.5F}}};
  // Logits of bf16 often tie.
  add(list, Route{128, 8, BF16, Softmax, false, true}, {{0}, {1}, invariant(9), extreme(5)});
  add(list, Route{1, 1}, {{2}});
  add(list, Route{7, 7, F16, Sigmoid}, {scaled, extreme(5)});
  add(list, Route{64, 6, F32, Softmax, true, true}, {{5, Strided}});
  add(list, Route{256, 8, F32, Sigmoid, true, true, 8, 4}, {{1}, scaled});
  add(list, Route{66, 3, BF16, Sigmoid, false, false, 33, 2}, {{6}});
  add(list, Route{384, 6, F16, SqrtSoftplus, true, true}, {scaled});
  add(list, Route{9, 9, F32, SqrtSoftplus}, {extreme(5)});
  add(list, Route{1100, 16, F32, Sigmoid, true, true}, {{2}});
  add(list, Route{90, 70, BF16, Softmax, false, true}, {{2}});
}

std::string spell_route(const Route& op, const Case& test) {
  const char* const score = op.score == Score::Softmax   ? "softmax"
                            : op.score == Score::Sigmoid ? "sigmoid"
                                                         : "sqrt_softplus";
  return fmt::format("route/{}/{}/m{}_e{}_top{}", score, to_string(op.dtype), test.rows, op.experts,
                     op.top_k) +
         flag(op.bias, "bias") + flag(op.renormalize, "renormalize") +
         flag(op.groups > 1, "groups");
}

Inputs route_inputs(const Route& op, const Case& test, Random& random) {
  Matrix x = random.matrix(test.rows, op.experts, op.dtype, test.values == Extreme ? 20 : 2);
  if (test.values == Extreme) {
    for (std::int64_t id = 0; id < op.experts; ++id) {
      x(0, id) = id % 2 == 0 ? -0.0 : 0.0;
      if (id > 2) x(1, id) = -std::numeric_limits<double>::infinity();
    }
  }
  Inputs inputs{.tensors = {{"x", x}}};
  if (op.bias) inputs.tensors["bias"] = random.matrix(1, op.experts, F32, 0.25);
  return inputs;
}

std::vector<double> scores_of(Score score, std::vector<double> logits) {
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const double x : logits) total += std::exp(x - peak);
  for (double& x : logits) {
    x = score == Score::Softmax   ? std::exp(x - peak) / total
        : score == Score::Sigmoid ? 1 / (1 + std::exp(-x))
                                  : std::sqrt(std::log1p(std::exp(x)));
  }
  return logits;
}

// The largest first, and of equal ones the earliest.
std::vector<std::int64_t> ranking(std::span<const double> worths) {
  std::vector<std::int64_t> order(worths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](std::int64_t i) { return std::pair(worths[i], -i); });
  return order;
}

void drop_losing_groups(const Route& op, std::span<double> worths) {
  const std::int64_t run = op.experts / op.groups;
  std::vector<double> of_groups;
  for (std::int64_t first = 0; first < op.experts; first += run) {
    const std::vector<std::int64_t> order = ranking(worths.subspan(first, run));
    of_groups.push_back(worths[first + order[0]] + worths[first + order[1]]);
  }
  const std::vector<std::int64_t> groups = ranking(of_groups);
  for (const std::int64_t loser : std::span(groups).subspan(op.top_groups))
    std::ranges::fill(worths.subspan(loser * run, run), -std::numeric_limits<double>::infinity());
}

// An exponential multiplies the rounding of its argument, and may take a subnormal for 0.
Expectations route_reference(const Route& op, const Inputs& inputs, Path /*path*/) {
  Expected ids = Expected::zeros(inputs.rows(), op.top_k, /*ulps=*/0);
  Expected routing = Expected::zeros(inputs.rows(), op.top_k);
  for (std::int64_t row = 0; row < inputs.rows(); ++row) {
    const std::vector<double> logits = inputs["x"].slice(row, 1).values;
    const std::vector<double> scores = scores_of(op.score, logits);
    std::vector<double> worths = op.bias || op.groups > 1 ? scores : logits;
    for (std::int64_t id = 0; op.bias && id < op.experts; ++id) worths[id] += inputs["bias"](0, id);
    if (op.groups > 1) drop_losing_groups(op, worths);
    std::vector<std::int64_t> chosen = ranking(worths);
    chosen.resize(op.top_k);

    double sum = 0;
    for (const std::int64_t id : chosen) sum += scores[id];
    for (std::int64_t slot = 0; slot < op.top_k; ++slot) {
      const std::int64_t id = chosen[slot];
      const double weight = inputs.number("scale", 1) * scores[id] / (op.renormalize ? sum : 1);
      const double roundings = 32 + static_cast<double>(op.experts) / 8 +
                               std::min(std::ranges::max(logits) - logits[id], 128.0);
      ids.values(row, slot) = static_cast<double>(id);
      routing.set(row, slot, {weight, roundings * 0x1p-24 * std::abs(weight) + 0x1p-62});
    }
  }
  return {{"ids", ids}, {"routing", routing}};
}

}  // namespace

Suite<Route> suite_of(const Route& /*op*/) {
  return {add_routes, spell_route, route_inputs, route_reference};
}

}  // namespace kiln::conformance
