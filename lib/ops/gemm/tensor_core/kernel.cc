// As in the GEMV, weights go from memory straight to registers, and are the A operand. But each
// warp has tiles of its own, and all share the slabs of x, which pass through a ring of buffers:
//
//     turn t:   await slab t | multiply | barrier | start to copy slab t - 1 + buffers
//
// A warpgroup's multiplies run while it decodes the weights of the next ones. So at the barrier,
// only those of turn t - 1 are sure to have ended.

#include "lib/ir/instructions.h"
#include "lib/ops/gemm/tensor_core/operands.h"
#include "lib/ops/gemm/tensor_core/schedule.h"
#include "lib/ops/gemm/tiles.h"

namespace kiln::ops {
namespace {

using namespace ir;

constexpr const MatrixInstruction& kWarpMatrix = instruction_of(kM16N8K16);
constexpr int kBatchSums = 4;  // What a thread has of a tile and eight rows.

class MatrixWriter {
 public:
  MatrixWriter(const GemmBlock& block, const MatrixSchedule& schedule, const Target& target)
      : block_(block),
        schedule_(schedule),
        copy_{buffers_.memory, block.parameters.array(schedule.staged(block.op).name).memory,
              b_.shared_array("signals", Scalar::I64, schedule.buffers).memory,
              schedule.warpgroups && target.has(feature::kBulkCopy)},
        instruction_(schedule.warpgroups ? shared_instruction(schedule.rows, target)
                                         : std::nullopt) {
    for (const TileReader::Tile& tile : team_.tiles())
      operands_.emplace_back(block, tile, team_.reader().channel());
  }

  void write() const {
    for (int i = 0; i < schedule_.tiles * batches_; ++i)
      sums_.store(i * kBatchSums, b_.constant({Scalar::F32, kBatchSums}, 0));
    prepare_signals(b_, copy_);
    b_.barrier();
    block_.rows.await();
    b_.loop(min(team_.turns(), schedule_.buffers), [&](Value turn) { request_x(turn); });
    team_.walk([&](Value turn, std::span<const TileWeights> weights) { take_turn(turn, weights); });
    if (instruction_) await_multiplies(b_, 0);
    schedule_.is_final() ? finish() : write_partial_sums();
  }

 private:
  using Fragment = std::function<Value(int k, int tile)>;

  void request_x(Value turn) const {
    const Value buffer = turn % schedule_.buffers;
    const Value from = block_.start_in(schedule_.staged(block_.op)) +
                       convert(team_.slab_of(turn), Scalar::I64) * slab_size_;
    start_copy(copy_, buffer * slab_size_, from,
               staged_rows(schedule_, schedule_.arrangement(), block_.rows.count()) * slab_,
               buffer);
  }

  void take_turn(Value turn, std::span<const TileWeights> weights) const {
    const int step = schedule_.layout.step;
    const Value buffer = turn % schedule_.buffers;
    const auto fragment = [&](int k, int tile) {
      return operands_[tile].fragment(weights[k / step * schedule_.tiles + tile], k % step);
    };
    await_copy(copy_, buffer, turn / schedule_.buffers);
    instruction_ ? multiply_by_warpgroups(buffer * slab_size_, fragment)
                 : multiply_by_warps(buffer * slab_size_, fragment);
    if (ceil_div(schedule_.slabs(), schedule_.splits) <= schedule_.buffers) return;
    // With a branch among the multiplies, ptxas may make each wait for the one before.
    const Value later = turn + (schedule_.buffers - 1);
    b_.when((turn > 0) & (later < team_.turns()), [&] {
      b_.barrier();
      request_x(later);
    });
  }

  void multiply_by_warpgroups(Value start, const Fragment& fragment) const {
    const Multiply multiply{*instruction_, buffers_.memory, sums_.memory, 8 * slab_};
    for (int k = 0; k < slab_; k += kWarpMatrix.k) {
      for (int tile = 0; tile < schedule_.tiles; ++tile) {
        start_multiply(multiply, fragment(k, tile), start + place_in_shared(k, 0, multiply.pitch),
                       tile * batches_ * kBatchSums);
        await_multiplies(b_, kPendingMultiplies);
      }
    }
  }

  // A vector of x holds a thread's B operands of two instructions.
  void multiply_by_warps(Value start, const Fragment& fragment) const {
    const Type half_vector(scalar_of(block_.op.dtype), 4);
    for (int k = 0; k < slab_; k += 2 * kWarpMatrix.k) {
      std::vector<Value> a(std::size_t{2} * schedule_.tiles);
      for (int i = 0; i < 2 * schedule_.tiles; ++i)
        a[i] = fragment(k + i % 2 * kWarpMatrix.k, i / 2);
      const Value own = start + k / kSquareDepth * kSquareSize +
                        place_in_shared(q_ * 16 + k % kSquareDepth / 4, g_, 0);
      for (int batch = 0; batch < batches_; ++batch) {
        const Value x = bitcast(buffers_.load(own + batch * 8 * slab_, 8), {Scalar::U32, 4});
        for (int i = 0; i < 2 * schedule_.tiles; ++i) {
          const int index = (i / 2 * batches_ + batch) * kBatchSums;
          sums_.store(index,
                      matrix_multiply(kM16N8K16, a[i], bitcast(slice(x, i % 2 * 2, 2), half_vector),
                                      sums_.load(index, kBatchSums)));
        }
      }
    }
  }

  // Thread 4g + q has channels 2g and 2g + 1 of each tile, in rows 2q and 2q + 1 of each batch.
  void for_each_pair(int batch,
                     const std::function<void(Value place, Value channel, Value sums)>& put) const {
    for (int tile = 0; tile < schedule_.tiles; ++tile) {
      const int first = (tile * batches_ + batch) * kBatchSums;
      for (int row = 0; row < 2; ++row) {
        const Value sums =
            concat(std::vector{sums_.load(first + row), sums_.load(first + 2 + row)});
        put(2 * q_ + (batch * 8 + row), team_.channel_in_block(tile),
            sums * operands_[tile].factors());
      }
    }
  }

  void write_partial_sums() const {
    const Array partial = block_.parameters.array(schedule_.partial_sums().name);
    for (int batch = 0; batch < batches_; ++batch) {
      b_.when(batch * 8 < block_.rows.count(), [&] {
        for_each_pair(batch, [&](Value place, Value channel, Value sums) {
          partial.store(block_.sum_index(team_.split(), place, team_.first_channel() + channel),
                        sums);
        });
      });
    }
  }

  // Through shared memory, so that y is written in whole lines, and by a loop.
  void finish() const {
    const auto index = [&](Value place, Value channel) {
      return (place * schedule_.sums_pitch() + channel) * 2;
    };
    b_.barrier();
    for (int batch = 0; batch < batches_; ++batch) {
      for_each_pair(batch, [&](Value place, Value channel, Value sums) {
        buffers_.store(index(place, channel), reinterpret(sums, Scalar::U32));
      });
    }
    b_.barrier();
    block_.write_y({b_.constant(Scalar::I32, 0), schedule_.rows, team_.first_channel(),
                    schedule_.channels(), schedule_.threads(), gpu_output_lanes(block_.op)},
                   [&](Value place, Value channel, int lanes) {
                     const Value words = b_.emit(Op::Load, {Scalar::U32, lanes},
                                                 {index(place, channel)}, Access{buffers_.memory});
                     return reinterpret(words, Scalar::F32);
                   });
  }

  const GemmBlock& block_;
  const MatrixSchedule& schedule_;
  Builder& b_ = block_.b;
  int slab_ = schedule_.slab;
  int slab_size_ = schedule_.rows * slab_;
  int batches_ = schedule_.rows / 8;
  TeamTiles team_{block_};
  Value g_ = team_.reader().lane() / 4;
  Value q_ = team_.reader().lane() % 4;
  Array buffers_ =
      b_.dynamic_array("buffers", Scalar::U16, schedule_.shared_bytes() / 2, kSquareBytes);
  Array sums_ = b_.private_array("sums", Scalar::F32, schedule_.tiles* batches_* kBatchSums);
  Copy copy_;
  std::optional<MatrixRef> instruction_;
  std::vector<WeightOperands> operands_;
};

}  // namespace

void write_matrix_gemm(const GemmBlock& block, const MatrixSchedule& schedule,
                       const Target& target) {
  MatrixWriter(block, schedule, target).write();
}

}  // namespace kiln::ops
