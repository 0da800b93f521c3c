// A block of the GEMV, or of a stage of the GEMM, whose rows are the slots of one expert.

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "lib/ops/experts/mixture.h"
#include "lib/ops/gemv/block.h"

namespace kiln::ops {
namespace {

using namespace ir;

// Only the first projection has to wait for these. A later one starts after that wait, so it can
// find its expert, and request its weights, while the stages before it still run.
constexpr std::array<std::string_view, 3> kSettled = {"ids", "expert_map", "groups"};

struct RoutedKernel {
  Routing routing;
  Projection projection;
  Grouping grouping;
  int block_rows;
  bool is_first;
  bool reads_x = true;
  bool writes_y = true;

  bool is_grouped() const { return grouping.tokens > 1; }
  // Along y.
  int blocks_per_group() const {
    return is_grouped() ? static_cast<int>(ceil_div(grouping.rows, block_rows)) : 1;
  }
};

class RoutedRows final : public BlockRows {
 public:
  RoutedRows(Builder& builder, const Parameters& parameters, const RoutedKernel& kernel)
      : b_(builder), parameters_(parameters), kernel_(kernel) {
    const Value index = b_.block_index(Axis::Y);
    if (!kernel.is_grouped()) {
      expert_ = kernel.routing.expert_of(parameters, index);
      count_ = b_.constant(Scalar::I32, 1);
      return;
    }
    const Value group = index / kernel.blocks_per_group() * kernel.grouping.table().slot_cols;
    const Value skipped = index % kernel.blocks_per_group() * kernel.block_rows;
    expert_ = table().load_streaming(group);
    count_ = min(table().load_streaming(group + Grouping::kCount) - skipped, kernel.block_rows);
    first_ = group + Grouping::kFirstSlot + skipped;
  }

  Value expert() const { return expert_; }
  Value count() const override { return count_; }

  Value at(const Operand& place) const override {
    return kernel_.is_grouped() ? table().load(first_ + place) : b_.block_index(Axis::Y);
  }

  Value at_or_last(const Operand& place) const override { return at(min(place, count_ - 1)); }

  Value start_in(const std::string& tensor, Value slot) const override {
    const SlotTensor& own = named(tensor);
    if (own.in_workspace) return convert(slot, Scalar::I64) * own.slot_cols;
    const std::int64_t top_k = kernel_.routing.top_k;
    return slot / top_k * parameters_.scalar(tensor + "_stride") + slot % top_k * own.slot_cols;
  }

  Value are_aligned(const std::string& tensor, int bytes) const override {
    const SlotTensor& own = named(tensor);
    const bool slots_are = own.slot_cols * size_of(own.dtype) % bytes == 0;
    if (own.in_workspace || !slots_are)
      return b_.constant(Scalar::Bool, slots_are) & array_is(tensor, 0, bytes);
    return array_is(tensor, 0, bytes) &
           (array_is(tensor, parameters_.scalar(tensor + "_stride"), bytes) |
            equal(parameters_.scalar("rows"), 1));
  }

  Value alpha(Value place) const override {
    return kernel_.projection.weighs_x ? kernel_.routing.weight_of(parameters_, at(place))
                                       : b_.constant(Scalar::F32, 1);
  }

  Value bias(Value channel) const override {
    return parameters_.array(kernel_.projection.bias)
        .load(convert(expert_, Scalar::I64) * kernel_.projection.gemv.weights.n + channel);
  }

  void await() const override {
    if (kernel_.is_first) return;
    b_.await_dependencies();
    b_.start_dependents();
  }

 private:
  Array table() const { return parameters_.array(kernel_.grouping.table().name); }

  const SlotTensor& named(const std::string& tensor) const {
    return tensor == "x" ? kernel_.projection.x : kernel_.projection.y;
  }

  Value array_is(const std::string& tensor, const Operand& index, int bytes) const {
    return parameters_.array(tensor).is_aligned(index, bytes);
  }

  Builder& b_;
  const Parameters& parameters_;
  const RoutedKernel& kernel_;
  Value expert_;
  Value count_;
  Value first_;  // The place of the block's first slot in the table.
};

// The block's part of y, for slots that have no expert.
void write_zeros(Builder& b, const RoutedKernel& kernel, const Geometry& geometry,
                 const RoutedRows& rows, const Array& y) {
  const std::int64_t width = kernel.projection.gemv.output_cols();
  const std::int64_t cols = ceil_div(width, geometry.blocks_x);
  b.loop(b.thread_index(), rows.count() * cols, {.step = geometry.threads}, [&](Value output) {
    const Value col = b.block_index(Axis::X) * cols + output % cols;
    b.when(col < width, [&] {
      y.store(rows.start_in("y", rows.at(output / cols)) + col, b.constant(y.element, 0));
    });
  });
}

using WriteBlock = std::function<void(const Parameters&, const BlockRows&)>;

void write_routed(Builder& b, const RoutedKernel& kernel, StageSignature signature,
                  const WeightLayout& layout, const Geometry& geometry, const WriteBlock& write) {
  const Projection& projection = kernel.projection;
  if (!kernel.is_first) signature.settled = {kSettled.begin(), kSettled.end()};
  Parameters parameters = signature.declare(b, &layout);
  if (kernel.reads_x) parameters.bind("x", parameters.array(projection.x.name));
  if (kernel.writes_y) parameters.bind("y", parameters.array(projection.y.name));
  if (kernel.is_first) {
    b.await_dependencies();
    b.start_dependents();
  }
  const RoutedRows rows(b, parameters, kernel);
  parameters.bind("expert", rows.expert());
  b.when((rows.count() > 0) & (rows.expert() < kernel.routing.experts),
         [&] { write(parameters, rows); },
         [&] {
           rows.await();
           if (kernel.writes_y) write_zeros(b, kernel, geometry, rows, parameters.array("y"));
         });
}

StageSignature stage_signature(const Signature& whole, const RoutedKernel& kernel) {
  const auto& [gemv, weights, bias, x, y, weighs_x, then] = kernel.projection;
  std::vector<std::string_view> operands = {weights};
  const auto take_if = [&](bool needed, std::initializer_list<std::string_view> names) {
    if (needed) operands.insert(operands.end(), names);
  };
  take_if(!kernel.is_grouped(), {"ids", "expert_map"});
  take_if(kernel.reads_x && !x.in_workspace, {x.name, "rows"});
  take_if(kernel.reads_x && gemv.x_scale, {"x_scale"});
  take_if(kernel.reads_x && gemv.rms_norm, {"epsilon"});
  take_if(kernel.writes_y && !y.in_workspace, {y.name});
  take_if(kernel.writes_y && weighs_x, {"routing"});
  take_if(kernel.writes_y && gemv.bias, {bias});
  take_if(kernel.writes_y && gemv.activation, {"parameters"});

  StageSignature signature{whole.only(operands)};
  if (kernel.is_grouped()) signature.reads.push_back(kernel.grouping.table());
  if (kernel.reads_x && x.in_workspace) signature.reads.push_back(x);
  if (kernel.writes_y && y.in_workspace) signature.writes.push_back(y);
  return signature;
}

}  // namespace

Program projection_program(const Mixture& mixture, std::size_t index, const Grouping& grouping,
                           const BlockProgram& block) {
  const Routing& routing = mixture.routing;
  const BlockShape& shape = block.shape;
  const RoutedKernel kernel{routing, mixture.projections[index], grouping, shape.rows, index == 0};
  const StageSignature signature = stage_signature(mixture.signature, kernel);
  Program program =
      block.program(fmt::format("kiln_routed_{}", kernel.projection.weights), [=](Builder& b) {
        write_routed(b, kernel, signature, shape.layout, {shape.threads(), shape.blocks()},
                     [&](const Parameters& parameters, const BlockRows& rows) {
                       block.write({b, kernel.projection.gemv, shape, parameters, rows,
                                    b.block_index(Axis::X)});
                     });
      });
  program.parameters = signature.names();
  program.geometry.rows_per_block = 1;
  program.grid.repeats = static_cast<int>(routing.top_k) * kernel.blocks_per_group();
  if (kernel.is_grouped()) {
    // Each expert has at most one group that is not full, as have the slots without one.
    const std::int64_t groups =
        routing.experts + 1 + grouping.tokens * routing.top_k / grouping.rows;
    program.grid.most = static_cast<int>(groups) * kernel.blocks_per_group();
    program.schedule += fmt::format(" groups of {}", grouping.rows);
  }
  return program;
}

Program projection_program(const Mixture& mixture, std::size_t index, const Grouping& grouping,
                           const GemmShape& shape, const GemmStage& stage) {
  const RoutedKernel kernel{mixture.routing, mixture.projections[index],  grouping,
                            shape.rows,      index == 0 && stage.reads_x, stage.reads_x,
                            stage.writes_y};
  StageSignature signature = stage_signature(mixture.signature, kernel);
  signature.reads.insert(signature.reads.end(), stage.reads.begin(), stage.reads.end());
  signature.writes.insert(signature.writes.end(), stage.writes.begin(), stage.writes.end());
  const GroupCount groups(mixture.routing, grouping);
  const std::string entry = fmt::format("kiln_{}_{}", stage.name, kernel.projection.weights);
  const Geometry geometry{stage.threads, stage.blocks, groups.tokens, stage.dynamic_bytes};
  const auto build = [=] {
    Builder b({entry, stage.threads, stage.resident_blocks});
    write_routed(
        b, kernel, signature, shape.layout, geometry,
        [&](const Parameters& parameters, const BlockRows& rows) {
          stage.write({{b, kernel.projection.gemv, shape.family, shape.layout, parameters, rows},
                       shape,
                       b.block_index(Axis::X),
                       b.block_index(Axis::Y)});
        });
    return std::move(b).finish();
  };
  Program program{.entry = entry,
                  .schedule = stage.schedule,
                  .geometry = geometry,
                  .grid = groups.rule,
                  .build = build,
                  .parameters = signature.names()};
  for (const WorkArray& array : stage.writes)
    program.scratch.push_back(groups.scratch(array.name, shape.rows * array.row_bytes()));
  return program;
}

}  // namespace kiln::ops
