#include <functional>
#include <vector>

#include <fmt/core.h>

#include "lib/ops/definition.h"
#include "lib/ops/norm/schedule.h"
#include "lib/ops/parts/x_reader.h"

namespace kiln::ops {
namespace {

using namespace ir;

class NormWriter {
 public:
  NormWriter(Builder& builder, const Norm& op, const NormSchedule& schedule)
      : b_(builder), op_(op), schedule_(schedule) {}

  // Both branches do the same arithmetic, so alignment changes no bit.
  void write() const {
    b_.start_dependents();
    b_.await_dependencies();
    if (!schedule_.needs_alignment) return normalize(lanes_, schedule_.held);
    b_.when(
        is_aligned(), [&] { normalize(lanes_, schedule_.held); },
        [&] { normalize(/*width=*/1, /*held=*/0); });
  }

 private:
  // `width` elements are loaded or stored at once.
  void normalize(int width, int held) const {
    const Type vector(scalar_of(op_.dtype), lanes_);
    std::vector<Var> sums;
    std::vector<Var> scales;
    for (int slot = 0; slot < held; ++slot) {
      sums.push_back(b_.variable("h", b_.constant(vector, 0)));
      scales.push_back(b_.variable("scale", b_.constant(vector, 0)));
    }
    const Var squares = b_.variable("squares", b_.constant({Scalar::F32, lanes_}, 0));
    for_each_vector(held, [&](Value col, int slot) {
      const Value sum = load_sum(col, width);
      if (held > 0) sums[slot].set(sum);
      // Early, so that it arrives while the team sums.
      if (held > 0 && op_.x_scale) scales[slot].set(load("x_scale", col, width));
      squares.set(fma(as_f32(sum), as_f32(sum), squares.get()));
    });

    const Value total = sum_over_team(sum_of_lanes(squares.get()));
    const Value factor = inverse_rms(parameters_, total, op_.cols);
    for_each_vector(held, [&](Value col, int slot) {
      const Value sum = held > 0 ? sums[slot].get() : load_sum(col, width);
      Value y = as_f32(sum) * factor;
      if (op_.x_scale) y = y * as_f32(held > 0 ? scales[slot].get() : load("x_scale", col, width));
      store("y", start_of("y_stride") + col, convert(y, vector.scalar), width);
      if (op_.x_residual) store("x_sum", start_of("x_sum_stride") + col, sum, width);
    });
  }

  // A team past the last row has no vectors, but still meets the others in their shuffles.
  void for_each_vector(int held, const std::function<void(Value col, int slot)>& body) const {
    const int step = schedule_.team * lanes_;
    const Value first = thread_ * lanes_;
    const Value cols = b_.constant(Scalar::I32, op_.cols);
    const Value end =
        schedule_.rows > 1 ? select(row_ < parameters_.scalar("rows"), cols, 0) : cols;
    if (held == 0) return b_.loop(first, end, {.step = step}, [&](Value col) { body(col, 0); });
    for (int slot = 0; slot < held; ++slot) {
      const auto take = [&] { body(first + slot * step, slot); };
      const bool is_whole = schedule_.rows == 1 && (slot + 1) * step <= op_.cols;
      is_whole ? take() : b_.when(first + slot * step < end, take);
    }
  }

  Value sum_over_team(Value value) const {
    const int warp = schedule_.warp;
    const int warps = schedule_.team / warp;
    value = sum_of_threads(value, warp);
    if (warps == 1) return value;
    b_.when(equal(thread_ % warp, 0), [&] { partial_sums_.store(thread_ / warp, value); });
    b_.barrier();
    const Var total = b_.variable("total", b_.constant(Scalar::F32, 0));
    b_.loop(0, warps, {.unroll = warps <= 16},
            [&](Value i) { total.set(total.get() + partial_sums_.load(i)); });
    return total.get();
  }

  Value load_sum(Value col, int width) const {
    const Value x = load("x", start_of("x_stride") + col, width);
    if (!op_.x_residual) return x;
    const Value residual = load("x_residual", start_of("x_residual_stride") + col, width);
    return convert(as_f32(x) + as_f32(residual), x.type.scalar);
  }

  Value load(std::string_view array, Value index, int width) const {
    std::vector<Value> parts;
    for (int i = 0; i < lanes_; i += width)
      parts.push_back(parameters_.array(array).load(index + i, width));
    return concat(parts);
  }

  void store(std::string_view array, Value index, Value vector, int width) const {
    for (int i = 0; i < lanes_; i += width)
      parameters_.array(array).store(index + i, slice(vector, i, width));
  }

  // The same in every thread, since the branch that it decides holds a barrier.
  Value is_aligned() const {
    const int bytes = Type(scalar_of(op_.dtype), lanes_).bytes();
    const auto starts = [&](std::string_view array, const Operand& index) {
      return parameters_.array(array).is_aligned(index, bytes);
    };
    const auto every_row = [&](std::string_view array, std::string_view stride) {
      return starts(array, 0) & starts(array, parameters_.scalar(stride));
    };
    Value aligned = every_row("x", "x_stride") & every_row("y", "y_stride");
    if (op_.x_scale) aligned = aligned & starts("x_scale", 0);
    if (!op_.x_residual) return aligned;
    return aligned & every_row("x_residual", "x_residual_stride") &
           every_row("x_sum", "x_sum_stride");
  }

  Value start_of(std::string_view stride) const { return row_ * parameters_.scalar(stride); }
  static Value as_f32(Value value) { return convert(value, Scalar::F32); }

  Builder& b_;
  const Norm& op_;
  const NormSchedule& schedule_;
  int lanes_ = schedule_.lanes;
  Parameters parameters_{b_, signature_of(op_)};
  Array partial_sums_ = schedule_.team > schedule_.warp
                            ? b_.shared_array("partial_sums", Scalar::F32,
                                              schedule_.team / schedule_.warp)
                            : Array();
  Value thread_ = b_.thread_index() % schedule_.team;
  Value row_ = b_.block_index(Axis::Y) * schedule_.rows + b_.thread_index() / schedule_.team;
};

}  // namespace

Program norm_program(const Norm& op, const NormSchedule& schedule) {
  constexpr const char* kName = "kiln_norm";
  return {.entry = kName,
          .schedule = fmt::format("rows={} team={} warp={} lanes={} held={}", schedule.rows,
                                  schedule.team, schedule.warp, schedule.lanes, schedule.held),
          .geometry = {schedule.threads(), 1, schedule.rows},
          .build = [=] {
            Builder builder(kName, schedule.threads());
            NormWriter(builder, op, schedule).write();
            return std::move(builder).finish();
          }};
}

}  // namespace kiln::ops
