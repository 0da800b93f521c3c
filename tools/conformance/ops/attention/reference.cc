#include "tools/conformance/ops/attention/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/conformance/encoding.h"

namespace kiln::conformance {
namespace {

constexpr double kF32Rounding = 0x1p-24;

class AttentionReference {
 public:
  AttentionReference(const Attention& op, const Inputs& inputs, Path path)
      : op_(op), inputs_(inputs), rounds_weights_(path.family == Family::TensorCore) {}

  Expectations compute() {
    for (std::int64_t row = 0; row < inputs_.rows(); ++row) {
      if (const auto place = place_of(op_, inputs_, row)) append(row, *place);
    }
    Expected y = Expected::zeros(inputs_.rows(), op_.heads * size_);
    if (rounds_weights_) y.operand_dtype = op_.dtype;
    // An f32 result shows when a key falls on the other side of a rounding.
    if (op_.dtype == DType::F32) y.operand_dtype = op_.cache_dtype.value_or(DType::F32);
    for (std::int64_t row = 0; row < inputs_.rows(); ++row) {
      const auto place = place_of(op_, inputs_, row);
      for (std::int64_t head = 0; place && head < op_.heads; ++head) attend(row, head, *place, y);
    }
    return {{"y", y}, {"keys", keys_}, {"values", values_}};
  }

 private:
  std::vector<Bounded> head_of(std::string_view name, std::int64_t row, std::int64_t head) const {
    const auto start = inputs_[name].values.begin() + row * inputs_[name].cols + head * size_;
    return {start, start + size_};
  }

  std::vector<Bounded> norm_and_rope(std::vector<Bounded> head, std::string_view norm,
                                     Place place) const {
    if (op_.qk_norm) {
      double squares = 0;
      for (const Bounded& each : head) squares += each.value * each.value;
      const double factor =
          1 / std::sqrt(squares / static_cast<double>(size_) + inputs_.number("epsilon", 1e-6F));
      const Bounded computed(factor, (static_cast<double>(size_) / 2 + 4) * kF32Rounding * factor);
      for (std::int64_t i = 0; i < size_; ++i) head[i] = head[i] * computed * inputs_[norm](0, i);
    }
    const std::int64_t pairs = op_.rotary.value_or(0) / 2;
    for (std::int64_t i = 0; i < pairs; ++i) {
      const double cosine = inputs_["rotation"](place.position, i);
      const double sine = inputs_["rotation"](place.position, pairs + i);
      Bounded& x = head[op_.interleaved ? 2 * i : i];
      Bounded& y = head[op_.interleaved ? 2 * i + 1 : i + pairs];
      std::tie(x, y) = std::pair(x * cosine - y * sine, y * cosine + x * sine);
    }
    return head;
  }

  void append(std::int64_t row, Place place) {
    for (std::int64_t head = 0; head < op_.kv_heads; ++head) {
      const auto index = cache_index(op_, inputs_, place, head);
      if (!index) continue;
      const auto store = [&](Expected& cache, const std::vector<Bounded>& channels, double scale) {
        for (std::int64_t i = 0; i < size_; ++i) {
          cache.set(0, *index + i,
                    rounded(channels[i] * (1 / scale), op_.cache_dtype.value_or(op_.dtype)));
        }
      };
      store(keys_, norm_and_rope(head_of("k", row, head), "k_norm", place), key_scale_);
      store(values_, head_of("v", row, head), value_scale_);
    }
  }

  Bounded score(const std::vector<Bounded>& query, std::int64_t key) const {
    double sum = 0;
    double slack = 0;
    for (std::int64_t i = 0; i < size_; ++i) {
      const Bounded term = query[i] * keys_.at(0, key + i);
      sum += term.value;
      slack += term.slack + static_cast<double>(size_) * kF32Rounding * std::abs(term.value);
    }
    const auto usual = static_cast<float>(1 / std::sqrt(static_cast<double>(size_)));
    const Bounded scaled = Bounded(sum, slack) * inputs_.number("scale", usual) * key_scale_;
    if (!op_.soft_cap) return scaled;
    const double cap = inputs_.number("cap", 50);
    return monotonic([](double x) { return std::tanh(x); }, scaled * (1 / cap)) * cap;
  }

  // A relative error e of one weight moves a result by e times that weight's share of
  // `|value| + |result|`.
  void attend(std::int64_t row, std::int64_t head, Place place, Expected& y) const {
    std::vector<Bounded> query = norm_and_rope(head_of("x", row, head), "q_norm", place);
    for (Bounded& each : query) each = rounded(each, op_.dtype);
    std::vector<std::pair<Bounded, std::int64_t>> scores;
    const double sink =
        op_.sinks ? inputs_["sinks"](0, head) : -std::numeric_limits<double>::infinity();
    double peak = sink;
    for (std::int64_t age = 0; age <= place.position && age < op_.window.value_or(op_.context);
         ++age) {
      const Place other{place.sequence, place.position - age};
      if (const auto index = cache_index(op_, inputs_, other, head / (op_.heads / op_.kv_heads)))
        peak = std::max(peak, scores.emplace_back(score(query, *index), *index).first.value);
    }
    if (scores.empty()) return;

    const double of_sums =
        (static_cast<double>(scores.size()) + 32 + 8 * std::abs(peak)) * kF32Rounding;
    std::vector<Bounded> weights;
    Bounded total(std::exp(sink - peak), of_sums * std::exp(sink - peak));
    for (const auto& [each, index] : scores) {
      const double weight = std::exp(each.value - peak);
      const double error =
          weight * std::expm1(each.slack + of_sums + 8 * kF32Rounding * std::abs(each.value));
      total = {total.value + weight, total.slack + error};
      const double rounding =
          rounds_weights_ ? weight * ulp(1, op_.dtype) / 2 + ulp(0, op_.dtype) / 2 : 0;
      weights.emplace_back(weight, error + rounding + 0x1p-120);
    }
    for (std::int64_t i = 0; i < size_; ++i) {
      double sum = 0;
      double slack = 0;
      for (std::size_t j = 0; j < scores.size(); ++j) {
        const Bounded term = weights[j] * values_.at(0, scores[j].second + i);
        sum += term.value;
        slack += term.slack;
      }
      const double mean = sum / total.value;
      y.set(row, head * size_ + i,
            Bounded(mean, (slack + std::abs(mean) * total.slack) / total.low()) * value_scale_);
    }
  }

  Expected as_given(std::string_view cache) const {
    return {inputs_[cache], Matrix::zeros(1, inputs_[cache].cols), /*ulps=*/0};
  }

  const Attention& op_;
  const Inputs& inputs_;
  bool rounds_weights_;
  std::int64_t size_ = op_.head_size;
  double key_scale_ = inputs_.number("key_scale", 1);
  double value_scale_ = inputs_.number("value_scale", 1);
  Expected keys_ = as_given("keys");
  Expected values_ = as_given("values");
};

}  // namespace

std::optional<Place> place_of(const Attention& op, const Inputs& inputs, std::int64_t row) {
  const auto position = static_cast<std::int64_t>(inputs["position"](row, 0));
  const auto sequence =
      op.sequences > 1 ? static_cast<std::int64_t>(inputs["sequence"](row, 0)) : 0;
  if (position < 0 || position >= op.context || sequence < 0 || sequence >= op.sequences)
    return std::nullopt;
  return Place{sequence, position};
}

std::optional<std::int64_t> cache_index(const Attention& op, const Inputs& inputs, Place place,
                                        std::int64_t kv_head) {
  const std::int64_t length = op.page_size.value_or(op.context);
  const auto page =
      op.pages
          ? static_cast<std::int64_t>(inputs["page_table"](place.sequence, place.position / length))
          : place.sequence;
  if (page < 0 || page >= op.pages.value_or(op.sequences)) return std::nullopt;
  return ((page * op.kv_heads + kv_head) * length + place.position % length) * op.head_size;
}

Expectations attention_reference(const Attention& op, const Inputs& inputs, Path path) {
  return AttentionReference(op, inputs, path).compute();
}

}  // namespace kiln::conformance
