#pragma once

// The operations. A description holds what is fixed when a kernel is compiled, and its arguments
// hold what may change from one launch to the next, every scalar included.
//
// Pointers are in the device's memory and need only be aligned to their element. An optional one is
// given exactly if the description asks for it. Strides are the distance between rows in elements;
// 0 means that the rows are dense. An output may not overlap anything else, except where noted.

#include <variant>

#include "kiln/ops/activation.h"
#include "kiln/ops/argmax.h"
#include "kiln/ops/attention.h"
#include "kiln/ops/dequantize.h"
#include "kiln/ops/embedding.h"
#include "kiln/ops/experts.h"
#include "kiln/ops/gemv.h"
#include "kiln/ops/norm.h"
#include "kiln/ops/route.h"

namespace kiln {

/// Later releases add alternatives, so give every visitor a catch-all.
using Operation = std::variant<Activation, Gemv, Dequantize, Norm, Route, Experts, ExpertGemv,
                               Embedding, Gemm, Attention, Argmax>;

}  // namespace kiln
