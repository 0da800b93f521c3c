#include "lib/ops/formula.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "lib/ops/math.h"
#include "lib/support/error.h"

namespace kiln {
namespace {

using ir::Value;

Value silu(Value x) { return x / (1 + ops::exp(-1 * x)); }
Value gelu(Value x) { return x * ops::normal_cdf(x); }
Value relu(Value x) { return select(x > 0, x, 0); }

struct BuiltIn {
  std::string_view name;
  Value (*function)(Value);
  bool gated;
};

constexpr std::array<BuiltIn, 4> kBuiltIns = {{
    {"swiglu", silu, true},
    {"geglu", gelu, true},
    {"gelu", gelu, false},
    {"relu", relu, false},
}};

const BuiltIn& built_in(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltIns, name, &BuiltIn::name);
  if (found == kBuiltIns.end()) {
    fail(ErrorCode::InvalidArgument, "unknown activation '{}'; use one of {}", name,
         fmt::join(Formula::names(), ", "));
  }
  return *found;
}

}  // namespace

Formula Formula::named(std::string_view name) { return Formula(std::string(built_in(name).name)); }

std::vector<std::string> Formula::names() {
  std::vector<std::string> names;
  names.reserve(kBuiltIns.size());
  for (const BuiltIn& formula : kBuiltIns) names.emplace_back(formula.name);
  return names;
}

bool Formula::gated() const { return built_in(name_).gated; }

int ops::input_count(const Formula& formula) { return formula.gated() ? 2 : 1; }

Value ops::evaluate(const Formula& formula, std::span<const Value> inputs) {
  const Value result = built_in(formula.name()).function(inputs[0]);
  return formula.gated() ? result * inputs[1] : result;
}

}  // namespace kiln
