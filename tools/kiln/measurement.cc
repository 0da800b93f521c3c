#include <nlohmann/json.hpp>

#include "lib/ops/definition.h"
#include "tools/kiln/print.h"

namespace kiln::cli {
namespace {

Json shape_of(const Activation& op) {
  return {{"operation", "activation"},
          {"act", op.formula.name()},
          {"cols", op.cols},
          {"dtype", to_string(op.dtype)}};
}

Json shape_of(const Gemv& op) {
  const auto& [n, k, format] = op.weights;
  return {{"operation", "gemv"},
          {"n", n},
          {"k", k},
          {"bits", format.bits},
          {"group", format.group == kPerChannel ? Json("channel") : Json(format.group)},
          {"zero_point", format.zero_point},
          {"act", op.activation ? Json(op.activation->name()) : Json()},
          {"rms_norm", op.rms_norm},
          {"residual", op.residual},
          {"int8_activations", op.int8_activations},
          {"dtype", to_string(op.dtype)}};
}

Json shape_of(const Gemm& op) {
  Json json = shape_of(Gemv(op));
  json["operation"] = "gemm";
  return json;
}

Json shape_of(const Experts& op) {
  return {{"operation", "experts"},      {"hidden", op.up.k},
          {"width", op.down.k},          {"experts", op.up.experts},
          {"top_k", op.top_k},           {"bits", op.up.format.bits},
          {"act", op.activation.name()}, {"int8_activations", op.int8_activations},
          {"dtype", to_string(op.dtype)}};
}

Json shape_of(const auto& op) { return {{"operation", ops::kind_of(op)}}; }

}  // namespace

double gigabytes_per_second(const benchmark::Measurement& measurement) {
  return static_cast<double>(measurement.bytes) / measurement.microseconds / 1e3;
}

double share_of_read_limit(const benchmark::Measurement& measurement) {
  return measurement.read_floor_microseconds / measurement.microseconds;
}

Json to_json(const benchmark::Step& step) {
  Json json = std::visit([](const auto& op) { return shape_of(op); }, step.op);
  json["family"] = to_string(step.family);
  json["schedule"] = step.schedule;
  json["tuning"] = to_string(step.tuning);
  return json;
}

Json to_json(const Device& device, const benchmark::Measurement& measurement) {
  Json steps = Json::array();
  for (const benchmark::Step& step : measurement.steps) steps.push_back(to_json(step));
  Json json = steps.size() == 1 ? steps.front() : Json{{"operation", "chain"}, {"steps", steps}};
  json.update({{"device", device.name()},
               {"device_name", device.target().device_name},
               {"m", measurement.rows},
               {"bytes", measurement.bytes},
               {"microseconds", measurement.microseconds},
               {"read_floor_microseconds", measurement.read_floor_microseconds},
               {"gigabytes_per_second", gigabytes_per_second(measurement)},
               {"share_of_read_limit", share_of_read_limit(measurement)}});
  return json;
}

Json to_json(const Device& device, const Gemv& op, std::int64_t rows,
             const benchmark::HostCosts& costs) {
  Json json =
      to_json(benchmark::Step{op, costs.info.family, costs.info.schedule, costs.info.tuning});
  json.update({{"device", device.name()},
               {"device_name", device.target().device_name},
               {"m", rows},
               {"compile_milliseconds", costs.compile_milliseconds},
               {"load_milliseconds", costs.load_milliseconds},
               {"launch_microseconds", costs.launch_microseconds},
               {"bare_launch_microseconds", costs.bare_launch_microseconds},
               {"launch_overhead_microseconds", costs.launch_overhead_microseconds}});
  return json;
}

}  // namespace kiln::cli
