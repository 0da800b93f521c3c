// The loops over a stretch stay rolled. Unrolled, LLVM finishes one row before the next, and
// spills.

#include <algorithm>
#include <array>

#include "lib/ops/gemm/cpu/panel.h"

namespace kiln::ops {
namespace {

using namespace ir;

// The lanes of `high` count from 4.
Value lanes_of(Value low, Value high, std::array<int, 4> lanes) {
  std::array<Value, 4> picked;
  std::ranges::transform(lanes, picked.begin(),
                         [&](int i) { return i < 4 ? low[i] : high[i - 4]; });
  return concat(picked);
}

class IntegerPanel final : public Panel {
 public:
  using Panel::Panel;

  void decode(const Codes& codes) const override {
    const auto part = [&](int i) {
      return dots_.part_of(codes.words[i / dots_.parts()], i % dots_.parts());
    };
    for (int i = 0; i < dots_.words(); ++i) {
      // A block has two words of each of two channels.
      const int from = i % 2 * 2;
      words_.store(index_of(codes.stretch, i, codes.channel),
                   s_.matrix == kByteBlocks
                       ? lanes_of(part(i & ~1), part(i | 1), {from, from + 4, from + 1, from + 5})
                       : part(i));
    }
    const Scaling& scaling = codes.scaling;
    const Value index = codes.stretch * s_.width() + codes.channel;
    scales_.store(index, *scaling.scale());
    if (offsets_) offsets_->store(index, scaling.offset());
    if (zeros_) zeros_->store(index, *scaling.zeros());
  }

  void multiply(Value x, Value first) const override {
    if (products_) {
      b_.loop(0, s_.stretches(), {.unroll = true}, [&](Value stretch) {
        multiply_tiles(tile_multiply(*products_), x + stretch * dots_.words(),
                       stretch * (dots_.words() * s_.width()), stretch * (s_.group() * s_.width()));
      });
    }
    for_each_patch([&](const Patch& patch) {
      b_.loop(s_.stretches(), [&](Value stretch) { add_stretch({patch, x, stretch}, first); });
    });
  }

 private:
  // A patch's share of a stretch.
  struct Part : Patch {
    Value x;
    Value stretch;
  };

  void add_stretch(const Part& part, Value first) const {
    const std::vector<Value> products = products_   ? load_products(part)
                                        : s_.matrix ? sum_blocks(part)
                                                    : sum_dots(part);
    for (int i = 0; i < std::ssize(products); ++i) {
      const Value own = part.stretch * s_.width() + channel_of(part, i);
      Value sum = IntegerDots::to_float(products[i]) * scales_.load(own, lanes_);
      if (offsets_)
        sum = fma(offsets_->load(own, lanes_), scalar(part, i, RoundedScalar::Sum), sum);
      const Value index = first + row_of(part, i) * s_.width() + channel_of(part, i);
      sums_.store(index,
                  fma(sum, scalar(part, i, RoundedScalar::Scale), sums_.load(index, lanes_)));
    }
  }

  // These three give `sum((code - zero) * q)`.

  std::vector<Value> sum_dots(const Part& part) const {
    const std::vector<Var> wide = patch_sums(Scalar::U32);
    const int count = static_cast<int>(wide.size());
    const auto add = [&](std::span<const Var> sums, Value first_word) {
      b_.loop(dots_.narrow_words(), [&](Value own) {
        for (int i = 0; i < count; ++i) {
          const Value word = first_word + own;
          sums[i].set(dot(dots_.dot(), weights(part, word, i), q(part, row_of(part, i), word, 1),
                          sums[i].get()));
        }
      });
    };
    for (int i = 0; i < count; ++i) wide[i].set(share_of_zero(part, i));
    const int step = dots_.narrow_words();
    b_.loop(0, dots_.words(), {.step = step, .unroll = step == dots_.words()}, [&](Value word) {
      if (!dots_.is_narrow()) return add(wide, word);
      const std::vector<Var> narrow = patch_sums(Scalar::U32);
      add(narrow, word);
      for (int i = 0; i < count; ++i)
        wide[i].set(IntegerDots::widen(narrow[i].get(), wide[i].get()));
    });
    std::vector<Value> sums(count);
    std::ranges::transform(wide, sums.begin(), &Var::get);
    return sums;
  }

  // The sum at an even row has that row and the next for the first two channels of its tile, and
  // the sum at an odd row has them for the last two.
  std::vector<Value> sum_blocks(const Part& part) const {
    const std::vector<Var> blocks = patch_sums(Scalar::U32);
    const int tiles = s_.side_by_side;
    const auto bytes = [](Value words) { return bitcast(words, {Scalar::U8, 16}); };
    b_.loop(0, dots_.words(), {.step = 2}, [&](Value word) {
      for (int i = 0; i < std::ssize(blocks); ++i) {
        const Value row = part.row + (i / tiles & ~1);
        const Value x = concat(std::array{q(part, row, word, 2), q(part, row + 1, word, 2)});
        blocks[i].set(matrix_multiply(
            kByteBlocks, bytes(x), bytes(weights(part, word + i / tiles % 2, i)), blocks[i].get()));
      }
    });
    std::vector<Value> sums(blocks.size());
    for (int i = 0; i < std::ssize(sums); ++i) {
      const int odd = i / tiles % 2;
      const int from = 2 * odd;
      sums[i] = share_of_zero(part, i) + lanes_of(blocks[i - odd * tiles].get(),
                                                  blocks[i + (1 - odd) * tiles].get(),
                                                  {from, from + 1, from + 4, from + 5});
    }
    return sums;
  }

  std::vector<Value> load_products(const Part& part) const {
    std::vector<Value> sums(PanelSchedule::kVectorRows * s_.side_by_side);
    for (int i = 0; i < std::ssize(sums); ++i) {
      const Value row = part.stretch * s_.group() + row_of(part, i);
      sums[i] =
          share_of_zero(part, i) + products_->load(row * s_.width() + channel_of(part, i), lanes_);
    }
    return sums;
  }

  Value share_of_zero(const Part& part, int sum) const {
    const Value own = part.stretch * s_.width() + channel_of(part, sum);
    return dots_.share_of_zero(reinterpret(scalar(part, sum, RoundedScalar::MinusSum), Scalar::U32),
                               zeros_ ? std::optional(zeros_->load(own, lanes_)) : std::nullopt);
  }

  Value weights(const Part& part, Value word, int sum) const {
    return words_.load(index_of(part.stretch, word, channel_of(part, sum)), lanes_);
  }

  Value q(const Part& part, Value row, Value word, int words) const {
    const Value place = row * s_.record() + part.stretch * dots_.words() + word;
    return reinterpret(staged_.load(part.x + place, words), Scalar::U32);
  }

  Value scalar(const Part& part, int sum, RoundedScalar which) const {
    return staged_.load(part.x +
                        (row_of(part, sum) * s_.record() + s_.place_of(part.stretch, which)));
  }

  std::optional<Array> array_if(bool needed, const std::string& name, Scalar element,
                                int rows = 1) const {
    if (!needed) return std::nullopt;
    return b_.private_array(name, element, s_.stretches() * rows * s_.width());
  }

  const IntegerDots& dots_ = *s_.dots;
  Array scales_ = *array_if(true, "panel_scales", Scalar::F32);
  std::optional<Array> offsets_ = array_if(s_.layout.has_offsets(), "panel_offsets", Scalar::F32);
  std::optional<Array> zeros_ = array_if(s_.layout.has_zeros(), "panel_zeros", Scalar::U8);
  std::optional<Array> products_ =
      array_if(s_.matrix == kByteTiles, "products", Scalar::U32, s_.group());
};

}  // namespace

std::unique_ptr<Panel> integer_panel(const GemmBlock& block, const PanelSchedule& schedule) {
  return std::make_unique<IntegerPanel>(block, schedule);
}

}  // namespace kiln::ops
