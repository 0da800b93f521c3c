#pragma once

// Operations as JSON. Tuning tables store it, so no key or name may change.

#include <vector>

#include "kiln/by_name.h"
#include "kiln/offline.h"
#include "kiln/ops.h"

#include "lib/io/json.h"
#include "lib/io/json_node.h"
#include "lib/ops/definition.h"

namespace kiln::ops {

inline constexpr io::Names<Pairing, 3> kPairings = {{{"gate-first", Pairing::GateFirst},
                                                     {"gate-second", Pairing::GateSecond},
                                                     {"interleaved", Pairing::Interleaved}}};
inline constexpr io::Names<Score, 3> kScores = {{{"softmax", Score::Softmax},
                                                 {"sigmoid", Score::Sigmoid},
                                                 {"sqrt-softplus", Score::SqrtSoftplus}}};

io::Json json_of(const Operation& op);
io::Json json_of(const WeightType& type);

void read_field(const io::JsonNode& node, const Field& field);
/// Checks the operation too.
Operation read_operation(const io::JsonNode& node);

// What C and the command line report as JSON. No key may go or change its meaning.

io::Json report_of(const Support& support, const Target& target);
io::Json report_of(const Binary& binary, const Target& target);
/// Of the kernels of one size class, together.
io::Json report_of(const std::vector<KernelInfo>& kernels, const Target& target);
io::Json report_of(const std::vector<Schedule>& schedules);
io::Json report_of(const std::vector<OperandInfo>& operands);

}  // namespace kiln::ops
