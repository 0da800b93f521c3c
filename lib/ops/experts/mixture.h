#pragma once

// What `Experts` and `ExpertGemv` are made of. A slot is one of a token's choices, and slots are
// numbered token by token. A projection is the GEMV's kernel with a row for each slot:
//
//     ids -> [grouping] -> gate and up -> down -> combining -> y
//
// For one token, each slot has blocks of its own. For more, a first kernel gathers the slots of
// each expert into groups, and each group has blocks of its own. Everything between the stages is
// in the workspace, and each stage writes all that a later one reads.
//
// For a prompt, the groups are larger, and a projection is the kernels of a `Gemm`.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ops/definition.h"
#include "lib/ops/gemm/shape.h"
#include "lib/ops/parts/stage.h"

namespace kiln::ops {

/// The most slots that are grouped at once, since that takes the square of their number.
inline constexpr int kMostSlots = 512;

void check_top_k(std::int64_t top_k);

inline constexpr std::string_view kTopKHelp = "The experts that each token takes";
inline constexpr std::string_view kGlobalExpertsHelp = "The experts of all ranks together";

/// How slots find their experts.
struct Routing {
  std::int64_t top_k;
  std::int64_t experts;  ///< In the stack. This number also stands for none of them.
  std::optional<std::int64_t> global_experts;

  /// Declares "ids" and "expert_map".
  void declare(Signature& signature, const auto& args) const {
    signature.input(args.ids, {"ids", "the expert of each slot", DType::I32, kEachRow, top_k});
    signature.stride(args.ids_stride, "ids_stride", "ids");
    signature.input(args.expert_map,
                    {"expert_map", "the place of each expert in the stack", DType::I32, 1,
                     global_experts.value_or(1), global_experts.has_value()});
  }

  ir::Value expert_of(const Parameters& parameters, ir::Value slot) const;
  ir::Value weight_of(const Parameters& parameters, ir::Value slot) const;
  /// For an array with a row for each slot.
  Scratch scratch(const WorkArray& array) const;
};

/// An operand or an array of the workspace, with a row for each token.
struct SlotTensor {
  std::string_view name;
  DType dtype;
  std::int64_t slot_cols;  ///< What each slot has of a row; 0 if they share all of it.
  bool in_workspace = true;

  operator WorkArray() const { return {name, dtype, slot_cols}; }
};

struct Projection {
  Gemv gemv;
  std::string_view weights;
  std::string_view bias;
  SlotTensor x;
  SlotTensor y;
  bool weighs_x = false;                     ///< Whether the routing weight multiplies it.
  std::function<Program(bool many)> then{};  ///< A kernel that follows it.
};

/// How a size class deals its slots out to blocks.
struct Grouping {
  int tokens;  ///< The most that are grouped at once; with 1, nothing is grouped.
  int rows;    ///< The most slots in a group.

  /// A row `[expert, count, slots...]` for each group. The rows after the last have a count of 0.
  SlotTensor table() const { return {"groups", DType::I32, kFirstSlot + rows}; }
  static constexpr int kCount = 1;
  static constexpr int kFirstSlot = 2;
};

struct Mixture {
  Signature signature;
  Routing routing;
  std::vector<Projection> projections;  ///< In the order of their weights in the signature.
  /// If it may use a `Gemm`'s kernels, the operation that may not. `signature` is that one's.
  std::optional<Operation> without_gemm{};
};

std::vector<Strategy> mixture_strategies(const Mixture& mixture, const Target& target);

/// The most tokens that a block of `target` can group.
int most_grouped_tokens(const Routing& routing, const Target& target);
Program grouping_program(const Mixture& mixture, const Grouping& grouping, const Target& target);
Program projection_program(const Mixture& mixture, std::size_t index, const Grouping& grouping,
                           const BlockProgram& block);

// For prompts.

/// The groups that a table has for some tokens, as a grid counts them.
struct GroupCount {
  GroupCount(const Routing& routing, const Grouping& grouping);

  int tokens;  ///< So many add `rule.repeats` groups.
  GridRule rule;

  /// For an array with `bytes` for each group.
  Scratch scratch(std::string_view name, std::int64_t bytes) const;
};

/// They write the table of `grouping`, in time that grows with the slots times the experts.
std::vector<Program> sorting_programs(const Mixture& mixture, const Grouping& grouping,
                                      const Target& target);
Program projection_program(const Mixture& mixture, std::size_t index, const Grouping& grouping,
                           const GemmShape& shape, const GemmStage& stage);

// The kernels of `Experts` that work on each element alone. For `many` tokens, threads take
// vectors.

/// For a gate that is apart from up.
Program activating_program(const Experts& op, const SlotTensor& gate, const SlotTensor& up,
                           const SlotTensor& hidden, bool many, const Target& target);
Program combining_program(const Experts& op, const Routing& routing, const SlotTensor& results,
                          bool many, const Target& target);

/// How the channels of `up` feed the activation.
Gemv up_projection(const Experts& op);

}  // namespace kiln::ops
