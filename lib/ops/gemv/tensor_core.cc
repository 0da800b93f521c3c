// Weights are the 16-row operand of the matrix instruction and rows of x its 8 columns, so up to
// eight rows cost the same as one. A team is a warp. Its weights go from memory straight to
// registers, already in the order of the instruction's fragments:
//
//                  step 0   step 1   step 2   step 3   step 4  ...
//     16 channels  warp 0   warp 1   warp 2   warp 0   warp 1  ...   -> sums in shared memory
//
// There are no atomics and no workspace, and the order of summation is fixed.

#include <algorithm>

#include "lib/ops/gemv/epilogue.h"
#include "lib/ops/gemv/kernels.h"
#include "lib/ops/gemv/operand_range.h"
#include "lib/ops/gemv/team.h"
#include "lib/ops/reduce.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr int kColumns = 8;  // Rows of x in one instruction: a batch.
constexpr int kDepth = 16;   // Its extent along K.

Value words_of(Value halves) { return bitcast(halves, storage_of(halves.type)); }

// Two words of `halves` from `word` on, as a B operand.
Value pair_at(Value halves, int word) {
  return bitcast(slice(words_of(halves), word, 2), {halves.type.scalar, 4});
}

// Thread 4g + q loads row g of each batch. Of a sum, it holds channels 2g and 2g + 1 in rows 2q and
// 2q + 1, the rows changing first.
class TensorCoreWriter {
 public:
  TensorCoreWriter(Builder& builder, const Gemv& op, const GemvSchedule& schedule)
      : b_(builder), block_(builder, op, schedule) {}

  void write() const {
    team_.walk(prologue_, work([&](int batch, std::span<const XVector> x) {
                 std::vector<Value> operands(x.size());
                 std::ranges::transform(x, operands.begin(), &XVector::scaled_in_pairs);
                 if (block_.op.rms_norm || guarded_) add_squares(batch, x);
                 if (guarded_) add_bits(batch, operands);
                 return operands;
               }));
    if (guarded_) b_.when(is_in_doubt(), [&] { walk_in_range(); });
    hand_over();
    epilogue_.finish(norm_);
  }

 private:
  using MakeOperands = std::function<std::vector<Value>(int batch, std::span<const XVector>)>;

  StepWork work(const MakeOperands& make_operands) const {
    std::vector<XRequest> requests;
    for (const Value& row : x_rows_) {
      for (int k = 0; k < layout_.step; k += 4 * span_)
        requests.push_back({row, k + q_ * span_, span_});
    }
    return {requests,
            [=, this](std::span<const XVector> x) { return x_fragments(x, make_operands); },
            [this](int tile, const TileWeights& weights, std::span<const Value> x) {
              for (int run = 0; run < layout_.step / layout_.run(); ++run) {
                multiply_run(tile, weights, run, x);
              }
            }};
  }

  // The B operands of a step: [batch][k / 16]. A load holds one or two of them.
  std::vector<Value> x_fragments(std::span<const XVector> x,
                                 const MakeOperands& make_operands) const {
    const std::size_t loads = x.size() / batches_;
    std::vector<Value> fragments;
    for (int batch = 0; batch < batches_; ++batch) {
      for (const Value& operand : make_operands(batch, x.subspan(batch * loads, loads))) {
        for (int word = 0; word < span_ / 2; word += 2) fragments.push_back(pair_at(operand, word));
      }
    }
    return fragments;
  }

  void multiply_run(int tile, const TileWeights& weights, int run, std::span<const Value> x) const {
    // Adds `factors` times the products of the run's x with the A operands that `operand` gives.
    const auto accumulate = [&](Value factors, const auto& operand) {
      std::vector<Value> sums(batches_, b_.constant({Scalar::F32, 4}, 0));
      for (int k = run * layout_.run(); k < (run + 1) * layout_.run(); k += kDepth) {
        const Value a = operand(k);
        for (int batch = 0; batch < batches_; ++batch) {
          sums[batch] = matrix_multiply(a, x[(batch * layout_.step + k) / kDepth], sums[batch]);
        }
      }
      const Value f = convert(factors, Scalar::F32);
      for (int batch = 0; batch < batches_; ++batch) {
        const Var& total = totals_[tile * batches_ + batch];
        total.set(fma(sums[batch], concat(std::vector{f[0], f[0], f[1], f[1]}), total.get()));
      }
    };
    const Scaling& scaling = weights.runs[run];
    accumulate(scaling.scales, [&](int k) { return weight_fragment(weights, run, k); });
    if (scaling.offsets) {
      accumulate(*scaling.offsets, [&](int /*k*/) { return b_.constant({dtype_, 8}, 1); });
    }
  }

  // The A operand of the instruction that starts at `k` within a step.
  Value weight_fragment(const TileWeights& weights, int run, int k) const {
    const int pairs_per_word = layout_.codes_per_word() / 2;
    std::vector<Value> pairs;
    for (int pair = k / 4; pair < k / 4 + 4; ++pair) {
      const Decoder decoder = weights.decoder(layout_.type.format, run, pair % 2);
      const Value word = weights.word(pair / pairs_per_word);
      pairs.push_back(bitcast(decoder.pair(word, pair % pairs_per_word, dtype_), Scalar::U32));
    }
    return bitcast(concat(pairs), {dtype_, 8});
  }

  // With h as both A and B, the diagonal of the product is each row's sum of squares. Between steps
  // only the diagonal is kept, since registers are short.
  void add_squares(int batch, std::span<const XVector> x) const {
    const Value zero = b_.constant(Scalar::U32, 0);
    Value sums = b_.constant({Scalar::F32, 4}, 0);
    for (const XVector& vector : x) {
      const Value h = vector.sum_in_pairs();
      for (int word = 0; word < span_ / 2; word += 2) {
        const Value a = concat(std::vector{words_of(h)[word], zero, words_of(h)[word + 1], zero});
        sums = matrix_multiply(bitcast(a, {dtype_, 8}), pair_at(h, word), sums);
      }
    }
    squares_[batch].set(squares_[batch].get() + select(equal(g_ % 2, 0), sums[0], sums[1]));
  }

  void add_bits(int batch, std::span<const Value> operands) const {
    const Var& bits = operand_bits_[batch];
    for (const Value& operand : operands)
      bits.set(bits.get() | reduce_lanes(words_of(operand), std::bit_or{}));
  }

  Value is_in_doubt() const {
    Value doubt = b_.constant(Scalar::Bool, 0);
    for (int batch = 0; batch < batches_; ++batch) {
      const Value squares = select(on_diagonal_, squares_[batch].get(), 0);
      doubt =
          doubt | may_be_out_of_range(operand_bits_[batch].get(), squares, totals_[batch].get());
    }
    return doubt;
  }

  void walk_in_range() const {
    std::vector<Value> factors(batches_);
    for (int batch = 0; batch < batches_; ++batch) {
      factors[batch] = range_factor(team_, prologue_, x_rows_[batch], span_);
    }
    for (const Var& total : totals_) total.set(0);
    team_.walk_plainly(prologue_, work([&](int batch, std::span<const XVector> x) {
                         std::vector<Value> operands(x.size());
                         std::ranges::transform(x, operands.begin(), [&](const XVector& vector) {
                           return convert(vector.scaled() * factors[batch], dtype_);
                         });
                         return operands;
                       }));
    for (int i = 0; i < std::ssize(totals_); ++i) {
      const Value first = of_row(factors[i % batches_], 2 * q_);
      const Value second = of_row(factors[i % batches_], 2 * q_ + 1);
      totals_[i].set(totals_[i].get() / concat(std::vector{first, second, first, second}));
    }
  }

  // `value` as the threads that load `row` have it.
  Value of_row(Value value, Value row) const {
    value = select(equal(g_, row), value, 0);
    for (const int mask : {4, 8, 16}) value = value + shuffle_xor(value, mask);
    return value;
  }

  void hand_over() const {
    for (int i = 0; i < std::ssize(totals_); ++i) {
      const Value total = totals_[i].get();
      for (int row = 0; row < 2; ++row) {
        epilogue_.put_sums(team_.split(), i % batches_ * kColumns + 2 * q_ + row,
                           i / batches_ * layout_.tile_channels + team_.channel(),
                           concat(std::vector{total[row], total[2 + row]}));
      }
    }
    for (int batch = 0; batch < batches_ && block_.op.rms_norm; ++batch) {
      b_.when(on_diagonal_,
              [&] { norm_.put(team_.split(), batch * kColumns + g_, squares_[batch].get()); });
    }
  }

  Builder& b_;
  GemvBlock block_;
  Team team_{block_, 2, 4};
  Epilogue epilogue_{block_};
  Prologue prologue_{block_};
  Norm norm_{block_};

  const WeightLayout& layout_ = block_.schedule.layout;
  Scalar dtype_ = block_.x.element;
  bool guarded_ = block_.op.x_scale && dtype_ == Scalar::F16;
  int span_ = layout_.fragment_span();
  int batches_ = block_.schedule.rows / kColumns;

  Value g_ = team_.lane() / 4;
  Value q_ = team_.lane() % 4;
  Value on_diagonal_ = equal(q_, g_ / 2);
  std::vector<Value> x_rows_ = prologue_.rows(g_, kColumns);
  std::vector<Var> totals_ =
      block_.accumulators("total", block_.schedule.tiles* batches_, {Scalar::F32, 4});
  std::vector<Var> squares_ = block_.accumulators("squares", batches_, Scalar::F32);
  std::vector<Var> operand_bits_ = block_.accumulators("operand_bits", batches_, Scalar::U32);
};

}  // namespace

Kernel tensor_core_gemv(const Gemv& op, const GemvSchedule& schedule) {
  Builder builder({.name = kGemvEntry,
                   .threads = schedule.threads(),
                   .resident_blocks = schedule.resident_blocks});
  TensorCoreWriter(builder, op, schedule).write();
  return std::move(builder).finish();
}

}  // namespace kiln::ops
