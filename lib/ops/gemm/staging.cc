// Does all the work on x once, and leaves it as the next kernel wants to copy it: aligned, padded
// with zeros, and in the weights' order. A block has a row, or a part of one.

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "lib/ir/instructions.h"
#include "lib/ir/math.h"
#include "lib/ops/gemm/shape.h"
#include "lib/ops/parts/reductions.h"
#include "lib/ops/parts/x_reader.h"

namespace kiln::ops {
namespace {

using namespace ir;

struct StagingSchedule {
  Arrangement arrangement;
  int threads;
  int warp;
  int team;     // The threads that share a part of a row.
  int at_once;  // The vectors that each of them has in flight.
  std::int64_t parts;

  int rows() const { return threads / team; }
};

class StagingWriter {
 public:
  StagingWriter(const GemmBlock& block, const StagingSchedule& schedule)
      : block_(block), schedule_(schedule) {}

  void write() const {
    if (op_.weights.format.ordered) prefetch_order();
    b_.start_dependents();
    block_.rows.await();
    b_.when(place_ < staged_rows(shape_, schedule_.arrangement, block_.rows.count()), [&] {
      Value aligned = reader_.is_aligned();
      if (op_.x_residual) aligned = aligned & block_.rows.are_aligned("x_sum", kVectorBytes);
      const auto either_way = [&](const auto& work) {
        b_.when(aligned, [&] { work(true); }, [&] { work(false); });
      };
      if (shape_.has_row_factors(op_)) {
        either_way([&](bool is_aligned) { measure(is_aligned); });
        write_row_factor();
      }
      either_way([&](bool is_aligned) { copy(is_aligned); });
    });
  }

 private:
  void prefetch_order() const {
    constexpr int kLineEntries = 32;
    b_.loop(start_ + thread_ * kLineEntries, min(end_, op_.weights.k),
            {.step = schedule_.team * kLineEntries},
            [&](Value k) { block_.weights.order().prefetch(k); });
  }

  void measure(bool aligned) const {
    const int lanes = vector_lanes(op_.dtype);
    const XAccess access{aligned, op_.weights.k % lanes != 0};
    b_.loop(b_.thread_index() * lanes, op_.weights.k, {.step = schedule_.threads * lanes},
            [&](Value k) {
              const Value sum = reader_.load_sum(row_, k, lanes, access);
              const Value wide = convert(sum, Scalar::F32);
              squares_.set(squares_.get() + reduce_lanes(wide * wide, std::plus{}));
              if (rescales_) {
                const Value operands = reader_.load(row_, k, lanes, access).scaled();
                peak_.set(max(peak_.get(), reduce_lanes(abs(operands), ir::max)));
              }
              if (op_.x_residual)
                b_.when(place_ < block_.rows.count(), [&] { write_x_sum(k, sum, access); });
            });
  }

  void write_x_sum(Value k, Value sum, XAccess access) const {
    const Array x_sum = block_.parameters.array("x_sum");
    const Value start = block_.rows.start_in("x_sum", row_) + k;
    if (access.aligned && !access.clipped) return x_sum.store(start, sum);
    for (int i = 0; i < sum.type.lanes; ++i)
      b_.when(k + i < op_.weights.k, [&] { x_sum.store(start + i, sum[i]); });
  }

  void write_row_factor() const {
    Value factor = b_.constant(Scalar::F32, 1);
    if (op_.rms_norm) {
      const Value squares =
          reduce_block("squares", squares_.get(), schedule_.threads, schedule_.warp, std::plus{});
      factor = inverse_rms(block_.parameters, squares, op_.weights.k);
    }
    if (rescales_) {
      // Takes the peak to between 2^14 and 2^15.
      const Value peak =
          reduce_block("peaks_of_x", peak_.get(), schedule_.threads, schedule_.warp, ir::max);
      const Value power = (reinterpret(peak, Scalar::U32) & 0x7f800000) - (14 << 23);
      boost_.set(reinterpret((254U << 23) - power, Scalar::F32));
      factor = factor * reinterpret(power, Scalar::F32);
    }
    const WorkArray& factors = GemmShape::kRowFactors;
    b_.when(equal(b_.thread_index(), 0), [&] {
      block_.parameters.array(factors.name).store(block_.start_in(factors) + place_, factor);
    });
  }

  // All of a round's vectors are loaded before any is stored, so that their latencies overlap.
  void copy(bool aligned) const {
    const int stride = schedule_.team * lanes_;
    const int at_once = aligned && share_ > stride ? schedule_.at_once : 1;
    b_.loop(start_ + thread_ * lanes_, end_, {.step = at_once * stride}, [&](Value first) {
      std::vector<Value> vectors(at_once);
      for (int i = 0; i < at_once; ++i)
        vectors[i] = load(i == 0 ? first : min(first + i * stride, end_ - lanes_), aligned);
      for (int i = 0; i < at_once; ++i) {
        const Value position = first + i * stride;
        b_.when(position < end_, [&] { to_.store(index_of(position), vectors[i]); });
      }
    });
  }

  Value load(Value position, bool aligned) const {
    const XAccess access{aligned, staged_.cols != op_.weights.k};
    const int width = schedule_.arrangement == Arrangement::Rows    ? lanes_
                      : schedule_.arrangement == Arrangement::Warps ? std::min(span_, lanes_)
                                                                    : 2;
    std::vector<Value> parts;
    for (int lane = 0; lane < lanes_; lane += width) {
      const Value x = reader_.load(row_, column_of(position, lane), width, access).scaled();
      const Value part = convert(rescales_ ? x * boost_.get() : x, to_.element);
      parts.push_back(bitcast(part, storage_of(part.type)));
    }
    return bitcast(concat(parts), {to_.element, lanes_});
  }

  // Thread q of four has `span` adjacent inputs out of every `4 * span`. Of those that are its own,
  // each instruction takes the next two pairs: as its columns 2q on, and 2q + 8 on.
  Value column_of(Value position, int lane) const {
    if (schedule_.arrangement == Arrangement::Rows) return position + lane;
    const auto column = [&](Value own, const Operand& q) {
      return own / span_ * (4 * span_) + own % span_ + b_.constant(Scalar::I32, q) * span_;
    };
    const Value vector = position / lanes_;
    if (schedule_.arrangement == Arrangement::Warpgroups) return column(vector * 2, lane / 2);
    return column(vector / 8 * 16 + vector % 2 * 8 + lane, vector % 8 / 2);
  }

  Value index_of(Value position) const {
    const Value start = block_.start_in(staged_);
    if (schedule_.arrangement == Arrangement::Rows)
      return start + convert(place_, Scalar::I64) * staged_.cols + position;
    const int slab = shape_.slab;
    return start + convert(position / slab, Scalar::I64) * (shape_.rows * slab) +
           place_in_shared(position % slab, place_, 8 * slab);
  }

  const GemmBlock& block_;
  const StagingSchedule& schedule_;
  Builder& b_ = block_.b;
  const Gemv& op_ = block_.op;
  const GemmShape& shape_ = block_.shape;
  XReader reader_{block_};
  WorkArray staged_ = shape_.staged(op_);
  Array to_ = block_.parameters.array(staged_.name);
  int lanes_ = vector_lanes(staged_.dtype);
  int span_ = shape_.layout.fragment_span();
  bool rescales_ = op_.x_scale && staged_.dtype == DType::F16;

  Value thread_ = b_.thread_index() % schedule_.team;
  Value place_ =
      block_.index / schedule_.parts * schedule_.rows() + b_.thread_index() / schedule_.team;
  std::int64_t share_ = round_up(ceil_div(staged_.cols, schedule_.parts), lanes_);
  Value start_ = block_.index % schedule_.parts * share_;
  Value end_ = min(start_ + share_, staged_.cols);
  Value row_ = block_.rows.at_or_last(place_);
  Var squares_ = b_.variable("squares", b_.constant(Scalar::F32, 0));
  // Below every product of two f16 but 0.
  Var peak_ = b_.variable("peak", b_.constant(Scalar::F32, 0x1p-48));
  Var boost_ = b_.variable("boost", b_.constant(Scalar::F32, 1));
};

}  // namespace

// A warpgroup may multiply rows that nothing has written, since their sums are dropped.
Value staged_rows(const GemmShape& shape, Arrangement arrangement, Value count) {
  if (arrangement == Arrangement::Warpgroups) return (count + 7) / 8 * 8;
  return count.builder->constant(Scalar::I32, shape.rows);
}

GemmStage staging_stage(const Gemv& op, const GemmShape& shape, Arrangement arrangement,
                        std::int64_t rows, const Target& target) {
  const WorkArray staged = shape.staged(op);
  const GpuLimits& gpu = target.gpu();
  const std::int64_t vectors = staged.row_bytes() / kVectorBytes;
  const bool whole_rows = shape.has_row_factors(op);
  // Each block that gathers reads all of its row, which for many rows costs more than latency does.
  const bool wide = whole_rows || (op.weights.format.ordered && rows > 64);
  // A few rows are spread over all multiprocessors, since a gather is bound by their caches.
  const auto spread = std::clamp<std::int64_t>(rows * vectors / gpu.multiprocessors, 32, 256);
  const int threads = static_cast<int>(std::bit_floor<unsigned>(
      std::min<std::int64_t>(wide ? 512 : spread, gpu.max_threads_per_block)));
  // Threads take several vectors only once there are enough to fill the device.
  const auto at_once = static_cast<int>(std::clamp<std::int64_t>(
      rows * vectors / (gpu.multiprocessors * std::int64_t{gpu.max_threads_per_multiprocessor} / 2),
      wide ? 2 : 1, 4));
  const int team = wide ? threads : std::min(threads, at_once == 1 ? 128 : at_once == 2 ? 64 : 32);
  const StagingSchedule schedule{
      arrangement, threads, threads % gpu.warp_size == 0 ? gpu.warp_size : 1,
      team,        at_once, whole_rows ? 1 : ceil_div(vectors, team * at_once)};
  return {.name = "staging",
          .schedule =
              fmt::format("rows={} slab={} arrangement={} threads={} warp={} team={}x{} parts={}",
                          shape.rows, shape.slab, static_cast<int>(arrangement), threads,
                          schedule.warp, team, at_once, schedule.parts),
          .threads = threads,
          .blocks = ceil_div(shape.rows, schedule.rows()) * schedule.parts,
          .reads_x = true,
          .writes = whole_rows ? std::vector{staged, GemmShape::kRowFactors} : std::vector{staged},
          .write = [=](const GemmBlock& block) { StagingWriter(block, schedule).write(); }};
}

}  // namespace kiln::ops
