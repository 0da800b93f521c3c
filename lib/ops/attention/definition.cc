#include "lib/ops/definition.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "lib/ops/attention/attention.h"
#include "lib/support/error.h"

namespace kiln::ops {
namespace attention {
namespace {

constexpr std::int64_t kLargestHead = 256;
constexpr std::int64_t kMostHeads = 1024;
constexpr double kMostCachedValues = 0x1p44;

std::vector<Field> fields(Attention& op) {
  return {{"dtype", &op.dtype},
          {"heads", &op.heads, "Of the queries"},
          {"kv_heads", &op.kv_heads, "Of the keys and the values"},
          {"head_size", &op.head_size, "The channels of a head"},
          {"context", &op.context, "The most positions of a sequence"},
          {"cache_dtype", OtherDType{&op.cache_dtype, &op.dtype, /*may_be_fp8=*/true},
           "Of the keys and the values", "cache"},
          {"sequences", &op.sequences, "How many share the cache"},
          {"pages", &op.pages, "Of a paged cache"},
          {"page_size", &op.page_size, "The positions of a page"},
          {"rotary", &op.rotary, "The channels of a head that RoPE turns"},
          {"interleaved", &op.interleaved, "RoPE pairs adjacent channels"},
          {"qk_norm", &op.qk_norm, "Normalise each head of the queries and the keys"},
          {"window", &op.window, "The most positions that a token attends"},
          {"sinks", &op.sinks},
          {"soft_cap", &op.soft_cap, "Bound the scores by a tanh"}};
}

double cached_rows(const Shape& shape) {
  return static_cast<double>(shape.pages()) * static_cast<double>(shape.op.kv_heads) *
         static_cast<double>(shape.page_size());
}

void check(const Attention& op) {
  require(op.heads <= kMostHeads, "heads is {}, but may be at most {}", op.heads, kMostHeads);
  require(op.heads % op.kv_heads == 0, "kv_heads is {}, but must divide the {} heads", op.kv_heads,
          op.heads);
  require(op.head_size % 2 == 0 && op.head_size <= kLargestHead,
          "head_size is {}, but must be even and at most {}", op.head_size, kLargestHead);
  require(op.pages.has_value() == op.page_size.has_value(),
          "a paged cache needs both pages and page_size");
  const std::int64_t rotary = op.rotary.value_or(0);
  require(rotary % 2 == 0 && rotary <= op.head_size,
          "rotary is {}, but must be even and at most the head's {} channels", rotary,
          op.head_size);
  require(op.rotary || !op.interleaved, "interleaved is set, but there is no rotary");
  require(cached_rows({op}) * static_cast<double>(op.head_size) <= kMostCachedValues,
          "the cache would have more than 2^44 elements");
}

void check_numbers(const AttentionArgs& a) {
  check_epsilon(a.epsilon);
  for (const auto& [name, value] : {std::pair("cap", a.cap), std::pair("key_scale", a.key_scale),
                                    std::pair("value_scale", a.value_scale)}) {
    require(value > 0 && std::isfinite(value), "{} is {}, but must be finite and above 0", name,
            value);
  }
}

Signature signature(const Attention& op) {
  // The fields may have any values.
  const auto product = [](double x, std::int64_t y) {
    return static_cast<std::int64_t>(
        std::clamp(x * static_cast<double>(y), 0.0, kMostCachedValues));
  };
  const Shape shape{op};
  const std::int64_t width = product(static_cast<double>(op.heads), op.head_size);
  const std::int64_t kv_width = product(static_cast<double>(op.kv_heads), op.head_size);
  const std::int64_t table_cols =
      op.context > 0 && shape.page_size() > 0 ? (op.context - 1) / shape.page_size() + 1 : 0;
  const auto cache = [&](std::string_view name, std::string_view summary) {
    return OperandInfo{.name = name,
                       .summary = summary,
                       .dtype = shape.cache_dtype(),
                       .rows = product(cached_rows(shape), 1),
                       .cols = op.head_size,
                       .is_cache = true};
  };
  const AttentionArgs a;
  Signature s(a);
  s.input(a.x, {"x", "the queries", op.dtype, kEachRow, width});
  s.input(a.k, {"k", "the new keys", op.dtype, kEachRow, kv_width});
  s.input(a.v, {"v", "the new values", op.dtype, kEachRow, kv_width});
  s.output(a.y, {"y", "the result", op.dtype, kEachRow, width});
  s.input(a.position, {"position", "each row's place in its sequence", DType::I32, kEachRow, 1});
  s.input(a.sequence,
          {"sequence", "each row's sequence", DType::I32, kEachRow, 1, op.sequences > 1});
  s.output(a.keys, cache("keys", "the cache of keys"));
  s.output(a.values, cache("values", "the cache of values"));
  s.input(a.page_table, {"page_table", "the pages of each sequence", DType::I32, op.sequences,
                         table_cols, op.pages.has_value()});
  s.input(a.rotation, {"rotation", "the cosines and sines of each position", DType::F32, op.context,
                       op.rotary.value_or(0), op.rotary.has_value()});
  s.input(a.q_norm,
          {"q_norm", "the weight of the queries' norm", op.dtype, 1, op.head_size, op.qk_norm});
  s.input(a.k_norm,
          {"k_norm", "the weight of the keys' norm", op.dtype, 1, op.head_size, op.qk_norm});
  s.input(a.sinks,
          {"sinks", "a score of each head that has no value", DType::F32, 1, op.heads, op.sinks});
  s.stride(a.x_stride, "x_stride", "x");
  s.stride(a.k_stride, "k_stride", "k");
  s.stride(a.v_stride, "v_stride", "v");
  s.stride(a.y_stride, "y_stride", "y");
  s.stride(a.position_stride, "position_stride", "position");
  s.stride(a.sequence_stride, "sequence_stride", "sequence");
  s.rows(a.rows);
  s.number(a.scale, "scale", "a factor of the scores",
           static_cast<float>(1 / std::sqrt(static_cast<double>(op.head_size))));
  s.number(a.cap, "cap", "the bound of the soft cap");
  s.number(a.epsilon, "epsilon", "what the norms add to the mean square");
  s.number(a.key_scale, "key_scale", "what a key is divided by in the cache");
  s.number(a.value_scale, "value_scale", "what a value is divided by in the cache");
  s.require_of<AttentionArgs>(check_numbers);
  return s;
}

// Enough for one row to fill a GPU. A CPU's do not follow its threads, so that its bits do not.
int splits_for(const Attention& op, const Target& target) {
  const std::int64_t wanted =
      target.is_cpu() ? 4
                      : std::clamp<std::int64_t>(target.gpu().multiprocessors / op.kv_heads, 1, 32);
  const std::int64_t chunks =
      ceil_div(std::min(op.context, op.window.value_or(op.context)), kChunk);
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::min(wanted, chunks)));
}

Plan plan_for(const Shape& shape, Family family, const Target& target) {
  constexpr int kFewRows = 64;
  constexpr int kSliceRows = 256;  // It bounds the workspace.
  const auto size_class = [&](int rows) {
    const bool many = rows > kFewRows;
    const int split_blocks = many ? std::max(shape.splits / 4, 1) : shape.splits;
    return SizeClass{
        .size_class = rows,
        .stages = {appending_program(shape, target),
                   family == Family::TensorCore ? tensor_core_program(shape, split_blocks, many)
                                                : portable_program(shape, split_blocks, target),
                   merging_program(shape, target)},
        .slice_rows = kSliceRows};
  };
  if (family != Family::TensorCore) return {{size_class(kFewRows)}};
  return {{size_class(kFewRows), size_class(kSliceRows)}};
}

std::vector<Strategy> strategies(const Attention& op, const Target& target) {
  const Shape shape{op, splits_for(op, target)};
  const auto strategy = [&](Family family, std::string_view why_not) {
    return Strategy{family, why_not, [=, &target] { return plan_for(shape, family, target); }};
  };
  if (target.is_cpu()) return {strategy(Family::CpuVector, "")};
  return {strategy(Family::TensorCore, why_not_tensor_core(shape, target)),
          strategy(Family::Portable, "")};
}

}  // namespace
}  // namespace attention

Definition<Attention> definition_of(const Attention& /*op*/) {
  return {.kind = "attention",
          .summary = "RoPE, the append to a cache of keys and values, and causal attention over it",
          .fields = attention::fields,
          .check = attention::check,
          .signature = attention::signature,
          .strategies = attention::strategies};
}

}  // namespace kiln::ops
