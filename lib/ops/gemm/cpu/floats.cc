#include "lib/ops/gemm/cpu/panel.h"

namespace kiln::ops {
namespace {

using namespace ir;

class FloatPanel final : public Panel {
 public:
  using Panel::Panel;

  void decode(const Codes& codes) const override {
    for (int word = 0; word < s_.stretch_words(); ++word) {
      words_.store(index_of(codes.stretch, word, codes.channel),
                   s_.matrix ? pair(codes, word) : weight_bits(codes, word));
    }
  }

  void multiply(Value x, Value first) const override {
    if (!s_.matrix)
      return for_each_patch([&](const Patch& patch) { multiply_patch(patch, x, first); });
    TileMultiply tiles = tile_multiply(sums_);
    tiles.deep = s_.slab / instruction_of(tiles.matrix).k;
    tiles.adds = true;
    multiply_tiles(tiles, x, 0, first);
  }

 private:
  Value weight_bits(const Codes& codes, int k) const {
    const WeightLayout& layout = s_.layout;
    const Scaling& scaling = codes.scaling;
    const Value code = Decoder{layout.type.format, scaling.zeros()}.single(
        codes.words[k / layout.codes_per_word()], layout.locate(0, k).field);
    const std::optional<Value> scale = scaling.has_offsets() ? std::nullopt : scaling.scale();
    return reinterpret(scale ? code * *scale : factor_of(code, scaling), Scalar::U32);
  }

  // Ties go away from zero, which takes one addition. No NaN here has bits that it would carry.
  Value pair(const Codes& codes, int word) const {
    if (code_of(s_.layout.type.format).dense) return codes.words[word];
    const auto rounded = [&](int i) { return weight_bits(codes, 2 * word + i) + 0x8000; };
    return and_or(rounded(1), 0xffff0000, rounded(0) >> 16);
  }

  void multiply_patch(const Patch& patch, Value x, Value first) const {
    const std::vector<Var> sums = patch_sums(Scalar::F32);
    b_.loop(s_.slab, [&](Value k) {
      for (int i = 0; i < std::ssize(sums); ++i) {
        const Value weights = words_.load(k * s_.width() + channel_of(patch, i), lanes_);
        sums[i].set(fma(reinterpret(weights, Scalar::F32),
                        staged_.load(x + (row_of(patch, i) * s_.record() + k)), sums[i].get()));
      }
    });
    for (int i = 0; i < std::ssize(sums); ++i) {
      const Value index = first + row_of(patch, i) * s_.width() + channel_of(patch, i);
      sums_.store(index, sums_.load(index, lanes_) + sums[i].get());
    }
  }
};

}  // namespace

std::unique_ptr<Panel> float_panel(const GemmBlock& block, const PanelSchedule& schedule) {
  return std::make_unique<FloatPanel>(block, schedule);
}

}  // namespace kiln::ops
