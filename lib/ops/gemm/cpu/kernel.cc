// A block decodes a panel of weights into the nearest cache, and passes all its rows over it. The
// sums of those rows and channels stay beside it until K ends.

#include "lib/ops/gemm/cpu/panel.h"
#include "lib/ops/gemv/cpu/schedule.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kPrefetchedInputs = 128;

class PanelWriter {
 public:
  PanelWriter(const GemmBlock& block, const PanelSchedule& schedule)
      : block_(block), s_(schedule) {}

  void write() const {
    block_.rows.await();
    const Value first = block_.index * (s_.teams * s_.tiles);
    b_.loop(first, min(first + s_.teams * s_.tiles, layout_.tiles()), {.step = s_.tiles},
            [&](Value tile) { take_strip(tile); });
  }

 private:
  void take_strip(Value first_tile) const {
    const Array& sums = panel_->sums();
    const int width = s_.width();
    const Value rows = (block_.rows.count() + (s_.group() - 1)) / s_.group() * s_.group();
    b_.loop(0, rows * width, {.step = lanes_},
            [&](Value i) { sums.store(i, b_.constant({Scalar::F32, lanes_}, 0)); });
    b_.loop(s_.slabs(), [&](Value slab) {
      b_.loop(steps_, [&](Value step) {
        b_.loop(s_.tiles, [&](Value tile) { decode(first_tile, tile, slab, step); });
      });
      b_.loop(0, rows, {.step = s_.group()}, [&](Value row) {
        const Value record = convert(slab * s_.rows + row, Scalar::I64);
        panel_->multiply(block_.start_in(s_.records()) + record * s_.record(), row * width);
      });
    });
    block_.write_y({b_.constant(Scalar::I32, 0), s_.rows, first_tile * lanes_, width, 1, lanes_},
                   [&](Value place, Value channel, int lanes) {
                     return sums.load(place * width + channel, lanes);
                   });
  }

  // Past the end, the last tile and the last step are repeated. x is 0 there.
  void decode(Value first_tile, Value own_tile, Value slab, Value own_step) const {
    const Value tile = convert(min(first_tile + own_tile, layout_.tiles() - 1), Scalar::I64);
    const Value step = min(slab * steps_ + own_step, layout_.steps() - 1);
    prefetch(tile, step + std::max(steps_, kPrefetchedInputs / layout_.step));

    const int runs = layout_.step / layout_.run();
    const int length = rounded_stretch(layout_);
    const int words = length / layout_.codes_per_word();
    const int pieces = layout_.run() / length;
    for (int run = 0; run < runs; ++run) {
      const Scaling scaling =
          block_.weights.load_scaling(tile, block_.weights.group_of(step, run), 0, lanes_);
      b_.loop(0, pieces, {.unroll = pieces == 1}, [&](Value piece) {
        Panel::Codes codes{
            {}, scaling, (own_step * runs + run) * pieces + piece, own_tile * lanes_};
        for (int word = 0; word < words; ++word)
          codes.words.push_back(
              load_piece(block_, tile, layout_.place_step(step), run, piece, words, word));
        panel_->decode(codes);
      });
    }
  }

  // Past the end of K comes the next strip.
  void prefetch(Value tile, Value step) const {
    tile = tile + step / layout_.steps() * s_.tiles;
    step = step % layout_.steps();
    prefetch_step(block_, layout_.first_word(tile, layout_.place_step(step)));
    block_.weights.prefetch_scaling(tile, block_.weights.group_of(step, 0),
                                    b_.constant(Scalar::I32, 0));
  }

  const GemmBlock& block_;
  const PanelSchedule& s_;
  Builder& b_ = block_.b;
  const WeightLayout& layout_ = s_.layout;
  int lanes_ = layout_.tile_channels;
  int steps_ = s_.slab / layout_.step;
  std::unique_ptr<Panel> panel_ = s_.dots ? integer_panel(block_, s_) : float_panel(block_, s_);
};

}  // namespace

void write_cpu_gemm(const GemmBlock& block, const PanelSchedule& schedule) {
  PanelWriter(block, schedule).write();
}

}  // namespace kiln::ops
