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

Parameters StageSignature::declare(Builder& builder, const WeightLayout* layout,
                                   std::span<const std::string_view> settled) const {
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

}  // namespace kiln::ops
