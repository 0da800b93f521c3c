#include "lib/ops/gemm/cpu/panel.h"

namespace kiln::ops {

using namespace ir;

void Panel::for_each_patch(const std::function<void(const Patch&)>& body) const {
  b_.loop(0, s_.group(), {.step = PanelSchedule::kVectorRows}, [&](Value row) {
    b_.loop(0, s_.width(), {.step = s_.side_by_side * lanes_},
            [&](Value channel) { body({row, channel}); });
  });
}

TileMultiply Panel::tile_multiply(const Array& into) const {
  return {.matrix = *s_.matrix,
          .a = staged_.memory,
          .b = words_.memory,
          .sums = into.memory,
          .a_pitch = s_.record(),
          .down = s_.group() / instruction_of(*s_.matrix).m,
          .across = s_.tiles};
}

}  // namespace kiln::ops
