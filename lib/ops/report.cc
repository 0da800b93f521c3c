#include <array>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "lib/ops/json.h"

namespace kiln::ops {
namespace {

using io::Json;

Json report_part(const Geometry& geometry) {
  return {{"threads", geometry.threads},
          {"blocks_x", geometry.blocks_x},
          {"rows_per_block", geometry.rows_per_block},
          {"dynamic_shared_bytes", geometry.dynamic_shared_bytes}};
}

Json report_part(const std::vector<KernelParameter>& parameters) {
  Json list = Json::array();
  for (const auto& [name, type, is_pointer, packed_offset] : parameters) {
    list.push_back(
        {{"name", name}, {"type", to_string(ir::Type(type))}, {"is_pointer", is_pointer}});
    if (packed_offset) list.back()["packed_offset"] = *packed_offset;
  }
  return list;
}

Json report_part(const Resources& used) {
  return {{"registers", used.registers},
          {"spill_bytes", used.spill_bytes},
          {"shared_bytes", used.shared_bytes},
          {"resident_blocks", used.resident_blocks},
          {"occupancy", used.occupancy}};
}

}  // namespace

Json report_of(const Support& support, const Target& target) {
  return {{"supported", support.family.has_value()},
          {"device_name", target.device_name},
          {"family", support ? Json(to_string(*support.family)) : Json()},
          {"reason", support ? Json() : Json(support.reason)}};
}

Json report_of(const std::vector<KernelInfo>& kernels, const Target& target) {
  std::vector<std::string_view> schedules;
  double milliseconds = 0;
  bool compiled = false;
  for (const KernelInfo& each : kernels) {
    schedules.emplace_back(each.schedule);
    milliseconds += each.milliseconds;
    compiled |= each.origin == Origin::Compiled;
  }
  const KernelInfo& first = kernels.front();
  return {{"name", first.name},
          {"device_name", target.device_name},
          {"family", to_string(first.family)},
          {"schedule", fmt::to_string(fmt::join(schedules, "; "))},
          {"tuning", to_string(first.tuning)},
          {"cache", compiled ? "miss" : "hit"},
          {"milliseconds", milliseconds}};
}

Json report_of(const Binary& binary, const Target& target) {
  const std::optional<Resources>& resources = binary.info.resources;
  Json report = report_of(std::vector{binary.info}, target);
  report.update({{"bytes", binary.code.size()},
                 {"entry", binary.entry},
                 {"geometry", report_part(binary.geometry)},
                 {"parameters", report_part(binary.parameters)},
                 {"resources", resources ? report_part(*resources) : Json()}});
  return report;
}

Json report_of(const std::vector<Schedule>& schedules) {
  Json list = Json::array();
  for (const Schedule& each : schedules) {
    list.push_back({{"family", to_string(each.family)},
                    {"text", each.text},
                    {"max_rows", each.max_rows},
                    {"geometry", report_part(each.geometry)},
                    {"choices", each.choices},
                    {"alternatives", each.alternatives}});
  }
  return list;
}

Json report_of(const std::vector<OperandInfo>& operands) {
  constexpr std::array kKinds = {"input", "output", "weights", "number"};
  Json list = Json::array();
  for (const OperandInfo& each : operands) {
    if (!each.present) continue;
    list.push_back({{"name", each.name},
                    {"kind", kKinds.at(static_cast<int>(each.kind))},
                    {"summary", each.summary},
                    {"dtype", to_string(each.dtype)},
                    {"rows", each.rows == kEachRow ? Json() : Json(each.rows)},
                    {"cols", each.cols}});
  }
  return list;
}

}  // namespace kiln::ops
