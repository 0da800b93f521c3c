#include "lib/formula/evaluate.h"
#include "lib/ir/builder.h"
#include "lib/ir/math.h"
#include "lib/ops/activation/quantizer.h"
#include "lib/ops/activation/schedule.h"
#include "lib/ops/definition.h"
#include "lib/ops/parts/access_sizes.h"
#include "lib/ops/parts/parameters.h"

namespace kiln::ops {
namespace {

using namespace ir;

class ActivationWriter {
 public:
  ActivationWriter(Builder& builder, const Activation& op, const ActivationSchedule& schedule)
      : b_(builder), op_(op), schedule_(schedule) {}

  void write() const {
    b_.start_dependents();
    b_.await_dependencies();
    if (op_.scales_per_row() > 0) return write_with_dynamic_scale();
    store_span([&](Value values) {
      return op_.quantization ? quantizer_.quantize_static(values) : convert(values, dtype_);
    });
  }

 private:
  // Computes the span twice rather than hold it: a row may be of any length.
  void write_with_dynamic_scale() const {
    const Var amax = b_.variable("amax", b_.constant({Scalar::F32, schedule_.lanes}, 0));
    for_each_vector(
        [&](Value col, int lanes) { amax.set(max(amax.get(), abs(compute(col, lanes)))); });
    const Value scale =
        quantizer_.dynamic_scale(largest_in_team(reduce_lanes(amax.get(), ir::max)));
    b_.when(equal(thread_, 0) & (begin_ < end_),
            [&] { quantizer_.store_scale(row_, span_, scale); });
    store_span([&](Value values) { return quantizer_.quantize_dynamic(values, scale); });
  }

  Value largest_in_team(Value value) const {
    const int warp = schedule_.warp;
    value = reduce_threads(value, warp, ir::max);
    const int warps = schedule_.team / warp;
    if (warps == 1) return value;
    const Array peaks = b_.shared_array("peaks", Scalar::F32, schedule_.threads() / warp);
    b_.when(equal(thread_ % warp, 0), [&] { peaks.store(b_.thread_index() / warp, value); });
    b_.barrier();
    const Var largest = b_.variable("largest", value);
    b_.loop(thread_ % warp, warps, {.step = warp},
            [&](Value i) { largest.set(max(largest.get(), peaks.load(team_ * warps + i))); });
    return reduce_threads(largest.get(), warp, ir::max);
  }

  void store_span(const std::function<Value(Value)>& encode) const {
    for_each_vector([&](Value col, int lanes) {
      for (int line = 0; schedule_.prefetch > 0 && line < lanes - 1; line += kLineWords)
        prefetch(col + (schedule_.prefetch + line));
      y_.store(y_row_ + col, encode(compute(col, lanes)));
    });
  }

  // A processor's own prefetcher stops at each page, and the formula leaves few loads in flight.
  void prefetch(Value col) const {
    const bool interleaved = op_.formula.pairing() == Pairing::Interleaved;
    x_.prefetch(x_row_ + convert(col, Scalar::I64) * (interleaved ? 2 : 1));
    if (op_.formula.gated() && !interleaved) x_.prefetch(x_row_ + col + op_.output_cols());
    y_.prefetch(y_row_ + col);
  }

  // Outputs `[col, col + lanes)` in f32, before any quantisation.
  Value compute(Value col, int lanes) const {
    const Scalar precision = op_.rounding == Rounding::Stepwise ? dtype_ : Scalar::F32;
    const auto inputs_of = [&](const Array& array, const Operand& row) {
      return load_inputs(op_.formula, array, row, col, op_.output_cols(), lanes);
    };
    const auto per_output = [&](const Array& array) {
      return convert(array.load(col, lanes), Scalar::F32);
    };

    std::vector<Value> inputs = inputs_of(x_, x_row_);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Value& input = inputs[i];
      if (op_.dequant_scales) input = round_to(input * inputs_of(dequant_scales_, 0)[i], precision);
      if (op_.bias) input = round_to(input + inputs_of(bias_, 0)[i], precision);
    }
    Value value = round_to(
        evaluate(op_.formula, inputs, parameters_.of_formula(), {schedule_.family, precision}),
        precision);
    if (op_.shift) value = round_to(value + per_output(shift_), precision);
    if (op_.smooth) value = round_to(value * per_output(smooth_), precision);
    return value;
  }

  // Whole vectors, then single elements: the rest of the span, or all of it if it is misaligned.
  void for_each_vector(const std::function<void(Value col, int lanes)>& body) const {
    const auto run = [&](Value from, Value to, int lanes) {
      b_.loop(from + thread_ * lanes, to, {.step = schedule_.team * lanes},
              [&](Value col) { body(col, lanes); });
    };
    if (schedule_.lanes == 1) return run(begin_, end_, 1);
    const Value vectors_end = schedule_.family == Family::CpuVector
                                  ? end_ - (end_ - begin_) % schedule_.lanes
                                  : select(is_aligned(), end_, begin_);
    run(begin_, vectors_end, schedule_.lanes);
    run(vectors_end, end_, 1);
  }

  Value is_aligned() const {
    const auto holds_vectors = [&](const Array& array, const Operand& start) {
      return array.is_aligned(start, Type(array.element, schedule_.lanes).bytes());
    };
    Value aligned = holds_vectors(x_, x_row_) & holds_vectors(y_, y_row_);
    for (const auto& [present, array] : {std::pair(op_.dequant_scales, dequant_scales_),
                                         {op_.bias, bias_},
                                         {op_.shift, shift_},
                                         {op_.smooth, smooth_}}) {
      if (present) aligned = aligned & holds_vectors(array, 0);
    }
    return aligned;
  }

  Builder& b_;
  const Activation& op_;
  const ActivationSchedule& schedule_;
  Scalar dtype_ = scalar_of(op_.dtype);

  Parameters parameters_{b_, signature_of(op_)};
  Array x_ = parameters_.array("x");
  Array y_ = parameters_.array("y");
  Array dequant_scales_ = parameters_.array("dequant_scales");
  Array bias_ = parameters_.array("bias");
  Array shift_ = parameters_.array("shift");
  Array smooth_ = parameters_.array("smooth");
  Quantizer quantizer_{parameters_, op_.quantization.value_or(Quantization{})};

  // The team's work. Past the last row or the last span it has none, but still meets the others.
  Value team_ = b_.thread_index() / schedule_.team;
  Value thread_ = b_.thread_index() % schedule_.team;
  Value row_ = b_.block_index(Axis::Y) * schedule_.rows + team_ / schedule_.spans;
  Value span_ = b_.block_index(Axis::X) * schedule_.spans + team_ % schedule_.spans;
  Value begin_ = span_ * schedule_.cols;
  Value end_ = select(row_ < parameters_.scalar("rows"),
                      min(begin_ + schedule_.cols, op_.output_cols()), begin_);
  Value x_row_ = row_ * parameters_.scalar("x_stride");
  Value y_row_ = row_ * parameters_.scalar("y_stride");
};

}  // namespace

Program activation_program(const Activation& op, const ActivationSchedule& schedule) {
  constexpr const char* kName = "kiln_activation";
  return {.entry = kName,
          .schedule = to_string(schedule),
          .geometry = {schedule.threads(), schedule.blocks, schedule.rows},
          .build = [=] {
            Builder builder(kName, schedule.threads());
            ActivationWriter(builder, op, schedule).write();
            return std::move(builder).finish();
          }};
}

}  // namespace kiln::ops
