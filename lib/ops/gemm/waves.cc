// A team is a wave, with AMD's matrix instruction. All its parts hold the same step of a tile, and
// each decodes its share of every run. Codes stay exact, and scales multiply their sums.

#include <algorithm>

#include "lib/ops/gemm/tiles.h"
#include "lib/ops/parts/wave_matrix.h"

namespace kiln::ops {
namespace {

using namespace ir;

class WaveWriter {
 public:
  WaveWriter(const GemmBlock& block, MatrixRef instruction)
      : block_(block), matrix_(block, instruction) {}

  void write() const {
    block_.rows.await();
    team_.walk([&](Value turn, std::span<const TileWeights> weights) {
      for (int first = 0; first < shape_.slab; first += length_) add_stretch(turn, weights, first);
    });
    const Array partial = block_.parameters.array(shape_.partial_sums().name);
    for (int i = 0; i < std::ssize(totals_); ++i) {
      const Value channel = team_.first_channel() + team_.channel_in_block(i / batches_);
      const Value row = matrix_.part() * matrix_.part_pitch() + i % batches_ * WaveMatrix::kPart;
      const Value total = totals_[i].get();
      for (int lane = 0; lane < total.type.lanes; ++lane)
        partial.store(block_.sum_index(team_.split(), row + lane * matrix_.lane_pitch(), channel),
                      total[lane]);
    }
  }

 private:
  void add_stretch(Value turn, std::span<const TileWeights> weights, int first) const {
    const auto of_step = [&](int k, int tile) -> const TileWeights& {
      return weights[k / layout_.step * shape_.tiles + tile];
    };
    std::vector<std::vector<Value>> codes(shape_.tiles);
    for (int tile = 0; tile < shape_.tiles; ++tile) {
      for (int k = first; k < first + length_; k += sharers_ * span_)
        append_codes(codes[tile], of_step(k, tile), k % layout_.step);
    }
    for (int batch = 0; batch < batches_; ++batch) {
      const std::vector<Value> x = load_x(matrix_.row() + batch * WaveMatrix::kPart,
                                          team_.slab_of(turn) * shape_.slab + first);
      const Value of_x = layout_.has_offsets() ? matrix_.sum(x, matrix_.ones(x.size())) : Value{};
      for (int tile = 0; tile < shape_.tiles; ++tile) {
        const Var& total = totals_[tile * batches_ + batch];
        total.set(add_run(total.get(), matrix_.sum(x, codes[tile]),
                          of_step(first, tile).scaling(first % layout_.step / layout_.run()),
                          of_x));
      }
    }
  }

  // Of the inputs from `first` on, each sharer has a span.
  void append_codes(std::vector<Value>& pairs, const TileWeights& weights, int first) const {
    const int codes = layout_.codes_per_word();
    const Decoder decoder = weights.decoder(layout_.type.format, first / layout_.run(), 0);
    for (int own = 0; own < span_; own += 2) {
      Value word;
      for (int sharer = 0; sharer < sharers_; ++sharer) {
        const int start = first + sharer * span_;
        const int skipped = layout_.field_of(start % codes / 2, 0) * field_bits(decoder.format);
        const Value theirs = weights.word(layout_, (start + own) / codes) >> skipped;
        word = sharer == 0 ? theirs : select(equal(sharer_, sharer), theirs, word);
      }
      pairs.push_back(matrix_.code_pair(decoder, word, own % codes / 2));
    }
  }

  std::vector<Value> load_x(Value row, Value first) const {
    const WorkArray staged = shape_.staged(block_.op);
    const Value start =
        block_.start_in(staged) + convert(row, Scalar::I64) * staged.cols + first + sharer_ * span_;
    const int lanes = std::min(span_, 8);
    std::vector<Value> words;
    for (int own = 0; own < length_ / sharers_; own += lanes) {
      append_words(words, block_.parameters.array(staged.name)
                              .load(start + (own / span_ * sharers_ * span_ + own % span_), lanes));
    }
    return words;
  }

  const GemmBlock& block_;
  WaveMatrix matrix_;
  const GemmShape& shape_ = block_.shape;
  const WeightLayout& layout_ = block_.layout;
  TeamTiles team_{block_};
  int batches_ = shape_.rows / WaveMatrix::kPart;
  int sharers_ = matrix_.parts() / matrix_.instruction().copies;
  Value sharer_ = matrix_.part() % sharers_;
  int span_ = std::max(matrix_.instruction().a_lanes(), std::min(layout_.run() / sharers_, 8));
  // The inputs that have one scale.
  int length_ = layout_.type.format.group % shape_.slab == 0 ? shape_.slab : layout_.run();
  Type sum_type_{Scalar::F32, matrix_.instruction().c_lanes()};
  // [tile][batch]
  std::vector<Var> totals_ = block_.accumulators("total", batches_* shape_.tiles, sum_type_);
};

}  // namespace

GemmFamily wave_gemm(const Gemv& op, const WeightLayout& layout, const Target& target) {
  constexpr int kFewRows = 32;
  constexpr int kTiles = 2;
  constexpr int kMostSums = 32;  // What a thread has the registers for.
  const MatrixRef matrix = *wave_instruction(target);
  const MatrixInstruction& instruction = instruction_of(matrix);
  const int most_rows = kMostSums / (kTiles * instruction.c_lanes()) * instruction.m;
  const int waves = std::clamp(target.gpu().max_threads_per_block / instruction.threads, 1, 4);
  const auto write = [=](const GemmBlock& block) { WaveWriter(block, matrix).write(); };
  const auto space = [=, threads = instruction.threads](const GemmDemand& demand) {
    const GemmShape shape{
        .family = Family::TensorCore,
        .layout = layout,
        .rows = demand.rows || demand.size_class <= kFewRows ? kFewRows : most_rows,
        .slab = 2 * layout.step,
        .tiles = kTiles,
        .teams = waves,
        .team = threads,
        .can_write_y = false};
    return portable_gemm_space(op, shape, {.write = write}, demand, target);
  };
  return {8, {kFewRows, 256}, {kFewRows}, space};
}

}  // namespace kiln::ops
