#include <algorithm>
#include <cstdint>

#include "tools/conformance/reference.h"
#include "tools/conformance/reference/weights.h"

namespace kiln::conformance {

Expectations reference(const Dequantize& op, const Inputs& inputs) {
  const WeightType& type = op.gemv.weights;
  const int ulps = op.dtype == DType::F32 && type.format.offset_dtype ? 2 : 1;
  Expected matrix = Expected::zeros(type.n, type.k, ulps);
  for (std::int64_t n = 0; n < type.n; ++n) {
    std::ranges::copy(decode_channel(*inputs.weights, n), &matrix.values(n, 0));
  }
  return {{Role::Y, matrix}};
}

}  // namespace kiln::conformance
