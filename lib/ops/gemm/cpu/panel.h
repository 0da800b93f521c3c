#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "lib/ops/gemm/cpu/schedule.h"

namespace kiln::ops {

/// Decoded weights, as `[stretch][word][channel]`, and the arithmetic that takes them.
class Panel {
 public:
  Panel(const GemmBlock& block, const PanelSchedule& schedule) : block_(block), s_(schedule) {}
  virtual ~Panel() = default;

  /// One stretch of one tile.
  struct Codes {
    std::vector<ir::Value> words;
    Scaling scaling;
    ir::Value stretch;  ///< In the slab.
    ir::Value channel;  ///< In the panel.
  };

  virtual void decode(const Codes& codes) const = 0;
  /// Adds the products of a group of rows. Their records start at `x`, and their sums at `first`.
  virtual void multiply(ir::Value x, ir::Value first) const = 0;

  /// `[row][channel]`
  const ir::Array& sums() const { return sums_; }

 protected:
  /// As many sums as vectors hold: `[row][tile]`.
  struct Patch {
    ir::Value row;  ///< In the group.
    ir::Value channel;
  };

  void for_each_patch(const std::function<void(const Patch&)>& body) const;
  /// Variables for the sums of a patch, set to 0.
  std::vector<ir::Var> patch_sums(ir::Scalar scalar) const {
    return block_.accumulators("sum", PanelSchedule::kVectorRows * s_.side_by_side,
                               {scalar, lanes_});
  }
  ir::Value row_of(const Patch& patch, int sum) const { return patch.row + sum / s_.side_by_side; }
  ir::Value channel_of(const Patch& patch, int sum) const {
    return patch.channel + sum % s_.side_by_side * lanes_;
  }
  ir::Value index_of(ir::Value stretch, const ir::Operand& word, ir::Value channel) const {
    return (stretch * s_.stretch_words() + word) * s_.width() + channel;
  }
  ir::TileMultiply tile_multiply(const ir::Array& into) const;

  const GemmBlock& block_;
  const PanelSchedule& s_;
  ir::Builder& b_ = block_.b;
  int lanes_ = s_.layout.tile_channels;
  ir::Array staged_ = block_.parameters.array(s_.records().name);
  ir::Array words_ =
      b_.private_array("panel", ir::Scalar::U32, s_.stretches() * s_.stretch_words() * s_.width());
  ir::Array sums_ = b_.private_array("sums", ir::Scalar::F32, s_.rows* s_.width());
};

/// Each weight is rounded once, to f32 or for tiles to bf16.
std::unique_ptr<Panel> float_panel(const GemmBlock& block, const PanelSchedule& schedule);
std::unique_ptr<Panel> integer_panel(const GemmBlock& block, const PanelSchedule& schedule);

}  // namespace kiln::ops
