#include "tools/kiln/print.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <fmt/core.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "lib/ops/definition.h"
#include "lib/ops/json.h"
#include "lib/weights/codes/code.h"

namespace kiln::cli {
namespace {

std::string summary(const Activation& op) {
  return fmt::format("{} of {} columns, {}", op.formula.name(), op.cols, to_string(op.dtype));
}

std::string summary(const Gemv& op) {
  return fmt::format("gemv {}, {}{}{}{}{}{}", describe(op.weights), to_string(op.dtype),
                     op.rms_norm ? ", norm" : "", op.int8_activations ? ", int8 x" : "",
                     op.gather_once ? ", gathered once" : "",
                     op.activation ? ", " + op.activation->name() : "",
                     op.residual ? ", residual" : "");
}

std::string summary(const Gemm& op) { return summary(Gemv(op)).replace(0, 4, "gemm"); }

std::string summary(const Experts& op) {
  return fmt::format("{} experts of {}, {}, {}{}", op.top_k, describe(op.up), to_string(op.dtype),
                     op.activation.name(), op.int8_activations ? ", int8 x" : "");
}

std::string summary(const auto& op) { return to_string(op); }

constexpr const char* kEraseLine = "\r\033[K";

bool stderr_is_terminal() {
  const char* const kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
}

// Unlike fmt::print, it does not end the job if stderr is closed.
void put(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

void print_json(const Json& value) { fmt::print("{}\n", io::print_json(value, /*indent=*/2)); }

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

std::string describe(const WeightFormat& format) {
  if (code_of(format).dense) return code_name(format);
  std::vector<std::string_view> extras;
  if (format.super_group != 0) extras.emplace_back("super-groups");
  if (format.scale_channels != 1) extras.emplace_back("shared scales");
  if (format.factor_channels) extras.emplace_back("a factor");
  if (format.zero_point) extras.emplace_back("zero points");
  if (format.offset_dtype) extras.emplace_back("offsets");
  if (format.ordered) extras.emplace_back("an order");
  return fmt::format(
      "{} {}{}{}", code_name(format),
      format.group == kPerChannel ? "per channel" : fmt::format("in groups of {}", format.group),
      extras.empty() ? "" : " with ", fmt::join(extras, " and "));
}

std::string describe(const WeightType& type) {
  return fmt::format("{}{} x {}, {}", type.experts > 1 ? fmt::format("{} x ", type.experts) : "",
                     type.n, type.k, describe(type.format));
}

void print_timings(const Device& device, bool as_json, const Json& json, const Table& table) {
  if (as_json) return print_json(json);
  fmt::print("{} ({})\n", device.name(), device.target().device_name);
  print_table(table);
}

double bits_per_weight(const WeightType& type) {
  return 8 * static_cast<double>(type.bytes()) /
         static_cast<double>(type.experts * type.n * type.k);
}

Json json_with_size(const WeightType& type) {
  Json json = ops::json_of(type);
  json["bits_per_weight"] = bits_per_weight(type);
  return json;
}

std::string describe(const Operation& op) {
  return std::visit([](const auto& alternative) { return summary(alternative); }, op);
}

ProgressLine::ProgressLine(std::string_view title) : terminal_(stderr_is_terminal()) {
  put(fmt::format("{}\n", title));
}

ProgressLine::~ProgressLine() {
  if (terminal_) std::fputs(kEraseLine, stderr);
}

void ProgressLine::show(std::string_view stage, std::size_t done, std::size_t total) const {
  const std::string text = fmt::format("  {} {}/{}", stage, done, total);
  if (terminal_) {
    constexpr std::size_t kWidth = 30;
    const std::string bar(total == 0 ? kWidth : kWidth * done / total, '#');
    put(fmt::format("{}  [{:{}}]{}", kEraseLine, bar, kWidth, text));
  } else if (done == total) {
    put(text + '\n');
  }
}

}  // namespace kiln::cli
