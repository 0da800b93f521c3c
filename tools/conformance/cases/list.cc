#include "tools/conformance/cases/list.h"

#include <string>

#include <fnmatch.h>

#include "tools/conformance/cases/name.h"

namespace kiln::conformance {

void add(CaseList& list, const Operation& op, std::initializer_list<Launch> launches) {
  for (const Launch& launch : launches) {
    Case& test = list.emplace_back(Case{"", op, launch.rows, launch.layout, launch.values,
                                        launch.invariance, launch.every_batch, launch.scalars,
                                        launch.in_place, launch.transposed_scales});
    test.name = name_of(test);
  }
}

std::vector<Case> cases(const std::string& glob) {
  CaseList list;
  add_activations(list);
  add_gemvs(list);
  add_fused_gemvs(list);
  add_dequantizations(list);

  std::erase_if(list,
                [&](const Case& test) { return fnmatch(glob.c_str(), test.name.c_str(), 0) != 0; });
  return list;
}

}  // namespace kiln::conformance
