// A block has hundreds of channels, so that the work on x is shared by many. It stages a chunk of x
// that fits the nearest cache, and then passes over it with a few tiles at a time:
//
//     tiles  0 1 2 3   4 5 6 7   8 9 10 11      three streams, each read from front to back
//     pass   0 1 2 3   0 1 2 3   0 1  2  3
//
// Several streams draw more from memory than one does. A total carries on from chunk to chunk, so
// neither the chunks nor the passes change the order of summation.

#include <algorithm>

#include "lib/ops/gemv/cpu/multiplier.h"
#include "lib/ops/gemv/epilogue.h"
#include "lib/ops/parts/access_sizes.h"
#include "lib/ops/parts/output_part.h"

namespace kiln::ops {
namespace {

using namespace ir;

class CpuWriter {
 public:
  CpuWriter(const GemvBlock& block, const CpuSchedule& schedule)
      : b_(block.b), schedule_(schedule), block_(block) {}

  void write() const {
    b_.loop(0, layout_.steps(), {.step = schedule_.chunk}, [&](Value first) {
      const Value steps = min(layout_.steps() - first, schedule_.chunk);
      b_.loop(schedule_.rows, [&](Value row) {
        b_.loop(steps * runs_, [&](Value slot) {
          multiplier_->stage(slot, row, [&](const Array& to, const Operand& start) {
            copy_x(row, first * runs_ + slot, to, start);
          });
        });
      });
      b_.loop(passes_, [&](Value pass) { take_pass(pass, first, steps); });
    });
    finish();
  }

 private:
  // The last block has moved back over tiles that its neighbour writes.
  void finish() const {
    const Value first = block_.index * schedule_.channels();
    const Value skipped = first - block_.first_tile * lanes_;
    write_y(
        block_,
        {b_.constant(Scalar::I32, 0), schedule_.rows, first, schedule_.channels(), 1,
         lanes_ / channels_per_output(block_.op)},
        [&](Value row, Value channel, int lanes) {
          return epilogue_.get_sums(0, row, skipped + channel, lanes);
        },
        [&](Value row) { return norm_.factor(row); });
  }

  void copy_x(Value row, Value run, const Array& to, const Operand& start) const {
    const int length = layout_.run();
    const auto copy = [&](int lanes, bool clipped) {
      const bool unroll = !clipped && !layout_.type.format.ordered;
      b_.loop(0, length, {.step = lanes, .unroll = unroll}, [&](Value k) {
        const XVector x = prologue_.load(block_.rows.at_or_last(row), run * length + k, lanes,
                                         {.aligned = true, .clipped = clipped});
        to.store(start + k, convert(x.scaled(), Scalar::F32));
      });
    };
    const auto copy_whole_run = [&] { copy(std::min(lanes_, length), false); };
    if (layout_.type.k % layout_.step == 0) return copy_whole_run();
    b_.when(run < layout_.type.k / length, copy_whole_run, [&] { copy(1, true); });
  }

  void take_pass(Value pass, Value first_step, Value steps) const {
    const int rows = schedule_.rows;
    const std::vector<Var> totals =
        block_.accumulators("total", streams_ * rows, {Scalar::F32, lanes_});
    const auto channel_of = [&](int total) { return tile_of(pass, total / rows) * lanes_; };
    if (schedule_.chunk < layout_.steps()) {
      b_.when(first_step > 0, [&] {
        for (int i = 0; i < std::ssize(totals); ++i) {
          totals[i].set(epilogue_.get_sums(0, i % rows, channel_of(i), lanes_));
        }
      });
    }
    b_.loop(steps, [&](Value slot) { take_step(pass, first_step + slot, slot, totals); });
    for (int i = 0; i < std::ssize(totals); ++i) {
      epilogue_.put_sums(0, i % rows, channel_of(i), totals[i].get());
    }
  }

  void take_step(Value pass, Value step, Value slot, std::span<const Var> totals) const {
    const Step place = layout_.place_step(step);
    for (int run = 0; run < runs_; ++run) {
      std::vector<Scaling> scalings(streams_);
      for (int stream = 0; stream < streams_; ++stream) {
        const Value tile = tile_of(pass, stream);
        const Value group = block_.weights.group_of(step, run);
        scalings[stream] = block_.weights.load_scaling(block_.tile_index(tile), group, 0, lanes_);
        if (schedule_.prefetch > 0 && run == 0) prefetch(tile, place);
      }
      const auto load_words = [&](int stream, Value piece, int words, int word) {
        return load_piece(block_, block_.tile_index(tile_of(pass, stream)), place, run, piece,
                          words, word);
      };
      multiplier_->multiply({scalings, load_words, slot * runs_ + run, totals});
    }
  }

  void prefetch(Value tile, const Step& place) const {
    constexpr int kGroupsAhead = 64;
    prefetch_step(block_, layout_.first_word(block_.tile_index(tile), place) +
                              schedule_.prefetch * layout_.step_words());
    block_.weights.prefetch_scaling(block_.tile_index(tile),
                                    block_.weights.group_of(place.index(), 0) + kGroupsAhead,
                                    b_.constant(Scalar::I32, 0));
  }

  Value tile_of(Value pass, int stream) const { return pass + stream * passes_; }

  Builder& b_;
  const CpuSchedule& schedule_;
  const WeightLayout& layout_ = schedule_.layout;
  int lanes_ = layout_.tile_channels;
  int runs_ = layout_.step / layout_.run();  // More than one only within a single packet.
  int streams_ = schedule_.streams;
  int passes_ = schedule_.tiles / streams_;

  const GemvBlock& block_;
  Epilogue epilogue_{block_};
  Prologue prologue_{block_};
  RowSquares norm_{block_, prologue_};
  std::unique_ptr<CpuMultiplier> multiplier_ =
      schedule_.dots ? integer_multiplier(block_, schedule_) : float_multiplier(block_, schedule_);
};

}  // namespace

Value load_piece(const Product& product, Value tile, const Step& step, int run, Value piece,
                 int words, int word) {
  const WeightLayout& layout = product.layout;
  const int stored_words = layout.has_packets() ? layout.type.format.bits : words;
  return code_word(layout, run * words + word, [&](int stored) {
    return product.weights.codes().load_streaming(
        layout.first_word(tile, step) + (piece * stored_words + stored) * layout.tile_channels,
        layout.tile_channels);
  });
}

void prefetch_step(const Product& product, Value first_word) {
  for (int word = 0; word < product.layout.step_words(); word += kLineWords)
    product.weights.codes().prefetch(first_word + word);
}

void write_cpu(const GemvBlock& block, const CpuSchedule& schedule) {
  CpuWriter(block, schedule).write();
}

}  // namespace kiln::ops
