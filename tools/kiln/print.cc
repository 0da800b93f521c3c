#include "tools/kiln/print.h"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "lib/support/overloaded.h"

namespace kiln::cli {

void print_json(const Json& value) {
  // A path or a driver's message need not be UTF-8.
  fmt::print("{}\n", value.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

void print_table(const Table& rows) {
  std::vector<std::size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < widths.size(); ++i) fmt::print("{:{}}", row[i], widths[i] + 2);
    fmt::print("{}\n", row.back());
  }
}

std::string describe(const WeightType& type) {
  const WeightFormat& format = type.format;
  return fmt::format(
      "{} x {}, int{} {}{}", type.n, type.k, format.bits,
      format.group == kPerChannel ? "per channel" : fmt::format("in groups of {}", format.group),
      format.zero_point ? " with zero points" : "");
}

std::string describe(const Operation& op) {
  return std::visit(Overloaded{
                        [](const Activation& activation) {
                          return fmt::format("{} of {} columns, {}", activation.formula.name(),
                                             activation.cols, to_string(activation.dtype));
                        },
                        [](const Gemv& gemv) {
                          return fmt::format("gemv {}, {}{}", describe(gemv.weights),
                                             to_string(gemv.dtype),
                                             gemv.activation ? ", " + gemv.activation->name() : "");
                        },
                    },
                    op);
}

}  // namespace kiln::cli
