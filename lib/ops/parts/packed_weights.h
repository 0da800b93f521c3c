#pragma once

#include <array>
#include <functional>
#include <optional>

#include "lib/ops/parts/parameters.h"
#include "lib/weights/layout.h"

namespace kiln::ops {

/// What adjacent channels have for one group.
struct Scaling {
  const WeightFormat* format = nullptr;
  /// As stored, by the ids of their planes.
  std::array<std::optional<ir::Value>, Plane::kCount> stored{};

  const std::optional<ir::Value>& zeros() const { return stored[Plane::Zeros]; }
  bool has_offsets() const { return format->offset_dtype.has_value(); }

  // In f32, with those of the super-group multiplied in. Dense weights have no scale.
  std::optional<ir::Value> scale() const;
  ir::Value offset() const;

  /// The small scale or offset of one channel in both halves of a pair of 16-bit floats. `plane`
  /// is `Scales` or `Offsets`.
  ir::Value small_pair(Plane::Id plane, int channel, ir::Scalar scalar) const;
};

/// One plane of one matrix.
struct PlaneView {
  ir::Array array;
  std::optional<ir::Value> start{};  ///< Where the matrix starts, if it is one of a stack.

  ir::Value load(ir::Value index, int lanes = 1) const { return array.load(at(index), lanes); }
  ir::Value load_streaming(ir::Value index, int lanes) const {
    return array.load_streaming(at(index), lanes);
  }
  void prefetch(ir::Value index) const { array.prefetch(at(index)); }
  ir::Value at(ir::Value index) const { return start ? *start + index : index; }
};

/// Packed weights as a kernel's parameters. Of a stack, they are the matrix that "expert" names.
class PackedWeights {
 public:
  PackedWeights(const Parameters& parameters, const WeightLayout& layout);

  const PlaneView& codes() const { return views_[Plane::Codes]; }
  const PlaneView& order() const { return views_[Plane::Order]; }
  /// One for each packed channel.
  const PlaneView& factors() const { return views_[Plane::Factors]; }
  const PlaneView& peaks() const { return views_[Plane::Peaks]; }

  /// The group of one run of a step.
  ir::Value group_of(ir::Value step, const ir::Operand& run) const;

  // `tile` is an i64.
  Scaling load_scaling(ir::Value tile, const ir::Operand& group, const ir::Operand& channel,
                       int channels, bool with_super_group = true) const;
  void prefetch_scaling(ir::Value tile, ir::Value group, ir::Value channel) const;

 private:
  ir::Value index_in(Plane::Id plane, ir::Value tile, const ir::Operand& group,
                     const ir::Operand& channel) const;

  const WeightLayout& layout_;
  std::array<PackedPlane, Plane::kCount> planes_ = layout_.planes();
  std::array<PlaneView, Plane::kCount> views_{};
};

/// Word `index` of those that a holder decodes, from the words that are `stored` for it.
ir::Value code_word(const WeightLayout& layout, int index,
                    const std::function<ir::Value(int)>& stored);

/// The factor of x for decoded `codes`, and what is left to multiply their sum by. With offsets
/// the factor is the whole weight, and nothing is left.
ir::Value factor_of(ir::Value codes, const Scaling& scaling);
ir::Value add_scaled(ir::Value sum, const Scaling& scaling, ir::Value total);

}  // namespace kiln::ops
