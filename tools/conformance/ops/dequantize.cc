#include <algorithm>

#include <fmt/core.h>

#include "tools/conformance/ops/gemv/builders.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {
namespace {

void add_dequantizations(CaseList& list) {
  const Launch strided{.layout = Strided};
  const Launch misaligned{.layout = Misaligned};
  const Launch cancelling{.values = Values::CancellingOffsets};

  add(list, Dequantize{gemv(symmetric(4, 128), F16, 40, 256), F16}, {Launch{}, strided});
  add(list, Dequantize{gemv(zero_point(8, kPerChannel, F32), BF16, 37, 131), BF16}, {misaligned});
  add(list, Dequantize{gemv(zero_point(4, 48, BF16), F32, 1, 1), F32}, {Launch{}});
  add(list, Dequantize{gemv(with_offsets(F32, zero_point(4, 32, F32)), F16, 24, 171), F32},
      {strided, cancelling});
  add(list, Dequantize{gemv(fp8(128), F16, 19, 301), F32}, {Launch{}});
  add(list, Dequantize{gemv(table(1, 64, F32), F16, 19, 301), F32}, {Launch{}});
  for (const char* name : {"q2_k", "q3_k", "q5_k", "q6_k", "nvfp4", "bf16"})
    add(list, Dequantize{gemv(named(name), BF16, 19, 300), F32}, {Launch{}});
  add(list, Dequantize{stack(3, gemv(named("mxfp4"), F16, 19, 96)), F16}, {of_expert(2)});
  // Packings that pair channels, which must come apart again.
  add(list, Dequantize{with("swiglu", gemv(ordered(symmetric(4, 64)), F16, 74, 200)), BF16},
      {misaligned});
  add(list,
      Dequantize{with("mul_and_silu", gemv(with_offsets(BF16, symmetric(8, 16)), BF16, 22, 72)),
                 F16},
      {strided});
}

std::string spell_dequantize(const Dequantize& op, const Case& /*test*/) {
  const Gemv& gemv = op.gemv;
  return fmt::format("dequantize/{}/{}/n{}_k{}_for_{}", spell_format(gemv.weights.format),
                     to_string(op.dtype), gemv.weights.n, gemv.weights.k, to_string(gemv.dtype)) +
         flag(gemv.weights.experts > 1, "stack") +
         (gemv.activation ? "_" + label_of(*gemv.activation) : "");
}

Inputs dequantize_inputs(const Dequantize& op, const Case& test, Random& random) {
  return {.weights = {{"weights", weights_for(op.gemv.weights, test.values, random)}}};
}

/// There is no slack, but an f32 weight with an offset or a factor may be off by two ulps.
Expectations dequantize_reference(const Dequantize& op, const Inputs& inputs, Path /*path*/) {
  const WeightType& type = op.gemv.weights;
  const int ulps =
      op.dtype == DType::F32 && (type.format.offset_dtype || type.format.factor_channels) ? 2 : 1;
  Expected matrix = Expected::zeros(type.n, type.k, ulps);
  for (std::int64_t n = 0; n < type.n; ++n) {
    std::ranges::copy(decode_channel(inputs.weights.at("weights"), n, inputs.expert()).values,
                      &matrix.values(n, 0));
  }
  return {{"matrix", matrix}};
}

}  // namespace

Suite<Dequantize> suite_of(const Dequantize& /*op*/) {
  return {add_dequantizations, spell_dequantize, dequantize_inputs, dequantize_reference};
}

}  // namespace kiln::conformance
