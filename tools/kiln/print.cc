#include "tools/kiln/print.h"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

std::string summary(const Activation& op) {
  return fmt::format("{} of {} columns, {}", op.formula.name(), op.cols, to_string(op.dtype));
}

std::string summary(const Gemv& op) {
  return fmt::format("gemv {}, {}{}{}{}", describe(op.weights), to_string(op.dtype),
                     op.rms_norm ? ", norm" : "", op.activation ? ", " + op.activation->name() : "",
                     op.residual ? ", residual" : "");
}

std::string summary(const Dequantize& op) {
  return fmt::format("dequantize {}, to {}", describe(op.gemv.weights), to_string(op.dtype));
}

}  // namespace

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
      "{} x {}, {}{} {}{}", type.n, type.k, format.encoding == Encoding::F8E4M3 ? "fp" : "int",
      format.bits,
      format.group == kPerChannel ? "per channel" : fmt::format("in groups of {}", format.group),
      format.zero_point ? " with zero points" : "");
}

std::string describe(const Operation& op) {
  return std::visit([](const auto& alternative) { return summary(alternative); }, op);
}

}  // namespace kiln::cli
