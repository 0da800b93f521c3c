#include "lib/ops/parts/stage.h"

#include <algorithm>

namespace kiln::ops {

using namespace ir;

std::vector<std::string> StageSignature::names() const {
  std::vector<std::string> names = operands.names();
  for (const WorkArray& array : reads) names.emplace_back(array.name);
  for (const WorkArray& array : writes) names.emplace_back(array.name);
  return names;
}

Parameters StageSignature::declare(Builder& builder, const WeightLayout* layout) const {
  Parameters parameters(builder, operands, layout, settled);
  for (const WorkArray& array : reads) {
    const std::string name(array.name);
    const Scalar element = scalar_of(array.dtype);
    parameters.bind(name, std::ranges::count(settled, name) > 0
                              ? builder.constant_input(name, element)
                              : builder.input(name, element));
  }
  for (const WorkArray& array : writes) {
    const std::string name(array.name);
    parameters.bind(name, builder.output(name, scalar_of(array.dtype)));
  }
  return parameters;
}

Program StageSignature::program(const std::string& entry, std::string schedule,
                                const Geometry& geometry,
                                std::function<void(Builder&, const Parameters&)> write) const {
  Program program{
      .entry = entry, .schedule = std::move(schedule), .geometry = geometry, .parameters = names()};
  program.build = [*this, entry, threads = geometry.threads, write = std::move(write)] {
    Builder builder(entry, threads);
    write(builder, declare(builder));
    return std::move(builder).finish();
  };
  for (const WorkArray& array : writes)
    program.scratch.push_back({std::string(array.name), array.row_bytes()});
  return program;
}

}  // namespace kiln::ops
