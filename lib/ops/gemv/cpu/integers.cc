// Multiplies each word of codes as soon as it is masked, by x in int8.

#include <utility>

#include "lib/ops/gemv/cpu/multiplier.h"

namespace kiln::ops {
namespace {

using namespace ir;

class IntegerMultiplier final : public CpuMultiplier {
 public:
  IntegerMultiplier(const GemvBlock& block, const CpuSchedule& schedule)
      : block_(block), schedule_(schedule) {}

  void stage(Value slot, Value row, const CopyX& copy) const override {
    copy(floats_, 0);
    b_.loop(stretches_, [&](Value stretch) {
      const IntegerDots::Rounded x = dots_.round(floats_.load(stretch * length_, length_));
      const Value index = index_of(slot, stretch, row);
      q_.store(index * words_, x.q);
      scales_.store(index, x.scale);
      minus_sums_.store(index, x.minus_sum);
      if (plain_sums_) plain_sums_->store(index, x.sum);
    });
  }

  void multiply(const CpuRun& run) const override {
    // Even a loop of one trip would make the compiler compute all scales before it, and spill them.
    b_.loop(0, stretches_, {.unroll = stretches_ == 1}, [&](Value stretch) {
      const std::vector<Value> sums = sum_stretch(run, stretch);
      for (int i = 0; i < std::ssize(sums); ++i) {
        const Scaling& scaling = run.scalings[i / rows_];
        const Value index = index_of(run.slot, stretch, i % rows_);
        Value sum = IntegerDots::to_float(sums[i]) * *scaling.scale();
        if (plain_sums_) sum = fma(scaling.offset(), plain_sums_->load(index), sum);
        run.totals[i].set(fma(sum, scales_.load(index), run.totals[i].get()));
      }
    });
  }

 private:
  // `sum((code - zero) * q)` for each tile and row.
  std::vector<Value> sum_stretch(const CpuRun& run, Value stretch) const {
    const int tiles = static_cast<int>(run.scalings.size());
    const int parts = dots_.parts();
    const Value zero = b_.constant({Scalar::U32, layout_.tile_channels}, 0);
    std::vector<Value> narrow_sums(tiles * rows_, zero);
    std::vector<Value> sums(tiles * rows_);
    for (int i = 0; i < std::ssize(sums); ++i) {
      sums[i] = dots_.share_of_zero(minus_sums_.load(index_of(run.slot, stretch, i % rows_)),
                                    run.scalings[i / rows_].zeros());
    }
    for (int word = 0; word < words_ / parts; ++word) {
      for (int tile = 0; tile < tiles; ++tile) {
        const Value codes = run.load_words(tile, stretch, words_ / parts, word);
        for (int part = 0; part < parts; ++part) {
          const Value weights = dots_.part_of(codes, part);
          const int done = word * parts + part + 1;
          for (int row = 0; row < rows_; ++row) {
            const Value first = index_of(run.slot, stretch, row) * words_;
            Value& wide = sums[tile * rows_ + row];
            Value& sum = dots_.is_narrow() ? narrow_sums[tile * rows_ + row] : wide;
            sum = dot(dots_.dot(), weights, q_.load(first + (done - 1)), sum);
            if (dots_.is_narrow() && done % dots_.narrow_words() == 0)
              wide = IntegerDots::widen(std::exchange(sum, zero), wide);
          }
        }
      }
    }
    return sums;
  }

  Value index_of(Value slot, Value stretch, const Operand& row) const {
    return (slot * stretches_ + stretch) * rows_ + row;
  }

  const GemvBlock& block_;
  const CpuSchedule& schedule_;
  Builder& b_ = block_.b;
  const WeightLayout& layout_ = schedule_.layout;
  const IntegerDots& dots_ = *schedule_.dots;
  int rows_ = schedule_.rows;
  int length_ = rounded_stretch(layout_);
  int words_ = dots_.words();
  int stretches_ = layout_.run() / length_;  // In a run.
  int staged_ = schedule_.chunk * layout_.step / length_ * rows_;

  Array floats_ = b_.private_array("floats", Scalar::F32, layout_.run());
  Array q_ = b_.private_array("q", Scalar::U32, staged_* words_);
  Array scales_ = b_.private_array("q_scales", Scalar::F32, staged_);
  Array minus_sums_ = b_.private_array("minus_sums", Scalar::U32, staged_);
  std::optional<Array> plain_sums_ =
      layout_.has_offsets() ? std::optional(b_.private_array("plain_sums", Scalar::F32, staged_))
                            : std::nullopt;
};

}  // namespace

std::unique_ptr<CpuMultiplier> integer_multiplier(const GemvBlock& block,
                                                  const CpuSchedule& schedule) {
  return std::make_unique<IntegerMultiplier>(block, schedule);
}

}  // namespace kiln::ops
