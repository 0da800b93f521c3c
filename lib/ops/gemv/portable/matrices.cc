// Each team of a wave is at another step, under another scale, so their sums must stay apart. Each
// therefore has rows of A to itself, namely those whose sums it gets, and zeros in the others:
//
//              k of team 0   k of team 1
//     rows     x             0              -> the sums of team 0
//     rows     0             x              -> the sums of team 1

#include "lib/ops/gemv/portable/schedule.h"
#include "lib/ops/parts/wave_matrix.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kHalvesInVector = 8;

// Where both teams of a wave need all of an operand, each takes the other's half.
std::vector<Value> shared_out(const WaveMatrix& matrix, std::vector<Value> own) {
  if (matrix.instruction().copies == 1) return own;
  const Value is_first = equal(matrix.part(), 0);
  std::vector<Value> both;
  for (const Value& word : own) {
    const Value other = shuffle_xor(word, WaveMatrix::kPart);
    both.insert(both.end(), {select(is_first, word, other), select(is_first, other, word)});
  }
  return both;
}

}  // namespace

StepWork matrix_work(const GemvBlock& block, MatrixRef instruction, std::span<const Var> totals) {
  const WaveMatrix matrix(block, instruction);
  const WeightLayout& layout = block.layout;
  const int rows = matrix.instruction().c_lanes();
  const int batches = block.shape.rows / rows;
  const int runs = layout.step / layout.run();
  const std::size_t run_words = std::size_t{1} * layout.run() / 2 * matrix.instruction().copies;
  const Value is_own = equal(matrix.row() / matrix.part_pitch() % matrix.parts(), matrix.part());

  std::vector<XRequest> requests;
  for (int batch = 0; batch < batches; ++batch) {
    const Value row =
        block.rows.at_or_last(matrix.row() / matrix.lane_pitch() % rows + batch * rows);
    for (int k = 0; k < layout.step; k += kHalvesInVector)
      requests.push_back({row, block.b.constant(Scalar::I32, k), kHalvesInVector});
  }
  // The words are `[batch][run][word]`. With offsets, the sum of each run follows.
  const auto prepare = [=, &block](std::span<const XVector> vectors) {
    std::vector<Value> words;
    for (const XVector& x : vectors) append_words(words, convert(x.scaled(), block.x.element));
    for (Value& word : words) word = select(is_own, word, 0);
    words = shared_out(matrix, words);
    for (int i = 0; i < batches * runs && block.layout.has_offsets(); ++i)
      words.push_back(
          matrix.sum(std::span(words).subspan(i * run_words, run_words), matrix.ones(run_words)));
    return words;
  };
  const auto multiply = [=, &layout](int tile, const TileWeights& weights,
                                     std::span<const Value> x) {
    const int codes = layout.codes_per_word();
    for (int run = 0; run < runs; ++run) {
      std::vector<Value> pairs;
      for (int k = run * layout.run(); k < (run + 1) * layout.run(); k += 2) {
        pairs.push_back(matrix.code_pair(weights.decoder(layout.type.format, run, 0),
                                         weights.word(layout, k / codes), k % codes / 2));
      }
      pairs = shared_out(matrix, pairs);
      for (int batch = 0; batch < batches; ++batch) {
        const int index = batch * runs + run;
        const Value sums = matrix.sum(x.subspan(index * run_words, run_words), pairs);
        const Value of_x = layout.has_offsets() ? x.last(batches * runs)[index] : sums;
        for (int row = 0; row < rows; ++row) {
          const Var& total = totals[(tile * batches + batch) * rows + row];
          total.set(add_run(total.get(), sums[row], weights.scaling(run), of_x[row]));
        }
      }
    }
  };
  return {requests, prepare, multiply};
}

}  // namespace kiln::ops
