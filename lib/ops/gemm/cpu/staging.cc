// A block does all the work on a few rows of x, and leaves them as the panel's arithmetic takes
// them.

#include <numeric>

#include "lib/ops/gemm/cpu/schedule.h"
#include "lib/ops/parts/x_reader.h"

namespace kiln::ops {
namespace {

using namespace ir;

class RecordWriter {
 public:
  RecordWriter(const GemmBlock& block, const PanelSchedule& schedule)
      : block_(block), s_(schedule) {}

  void write() const {
    block_.rows.await();
    const Value count = block_.rows.count();
    const Value first = block_.index * PanelSchedule::kVectorRows;
    b_.when(first / s_.group() * s_.group() < count, [&] {
      b_.loop(first, first + PanelSchedule::kVectorRows, {}, [&](Value place) {
        const Value row = block_.rows.at_or_last(place);
        b_.when(place < count, [&] { write_norm(place, row); });
        write_row(place, row);
      });
    });
  }

 private:
  // The stretches that lie within K, and then those that pad the last slab.
  void write_row(Value place, Value row) const {
    const auto copy = [&](std::int64_t begin, std::int64_t end, XAccess access) {
      if (begin == end) return;
      b_.loop(begin, end, {.step = length_}, [&](Value k) {
        store(place, k, convert(reader_.load(row, k, length_, access).scaled(), Scalar::F32));
      });
    };
    const std::int64_t whole = op_.weights.k / length_ * length_;
    copy(0, whole, {.aligned = true});
    copy(whole, s_.slabs() * s_.slab, {.aligned = true, .clipped = true});
  }

  void write_norm(Value place, Value row) const {
    if (!op_.rms_norm) return;
    const WorkArray& factors = GemmShape::kRowFactors;
    block_.parameters.array(factors.name)
        .store(block_.start_in(factors) + place,
               inverse_rms(block_.parameters, reader_.sum_of_squares(row, 1), op_.weights.k));
    if (!op_.x_residual) return;
    const int lanes = static_cast<int>(std::gcd(op_.weights.k, length_));
    b_.loop(0, op_.weights.k, {.step = lanes}, [&](Value k) {
      block_.parameters.array("x_sum").store(block_.rows.start_in("x_sum", row) + k,
                                             reader_.load_sum(row, k, lanes, {.aligned = true}));
    });
  }

  void store(Value place, Value k, Value x) const {
    const Value record = convert(k / s_.slab * s_.rows + place, Scalar::I64);
    const Value stretch = k % s_.slab / length_;
    const auto put = [&](Value index, Value value) {
      staged_.store(block_.start_in(s_.records()) + record * s_.record() + index,
                    bitcast(value, {Scalar::F32, value.type.bits() / 32}));
    };
    const Value first_word = stretch * s_.stretch_words();
    if (!s_.dots) return put(first_word, s_.matrix ? convert(x, Scalar::BF16) : x);
    const IntegerDots::Rounded rounded = s_.dots->round(x);
    put(first_word, rounded.q);
    put(s_.place_of(stretch, RoundedScalar::Scale), rounded.scale);
    put(s_.place_of(stretch, RoundedScalar::MinusSum), rounded.minus_sum);
    put(s_.place_of(stretch, RoundedScalar::Sum), rounded.sum);
  }

  const GemmBlock& block_;
  const PanelSchedule& s_;
  Builder& b_ = block_.b;
  const Gemv& op_ = block_.op;
  XReader reader_{block_};
  int length_ = rounded_stretch(s_.layout);
  Array staged_ = block_.parameters.array(s_.records().name);
};

}  // namespace

void write_cpu_staging(const GemmBlock& block, const PanelSchedule& schedule) {
  RecordWriter(block, schedule).write();
}

}  // namespace kiln::ops
