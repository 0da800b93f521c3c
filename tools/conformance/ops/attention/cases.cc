#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "tools/conformance/ops/attention/reference.h"
#include "tools/conformance/suite.h"

namespace kiln::conformance {
namespace {

// Rows are invariant only where each has a sequence of its own, since a smaller batch appends less.
void add_attentions(CaseList& list) {
  const Launch scaled{.rows = 5,
                      .layout = Misaligned,
                      .numbers = {{"scale", 0.2F},
                                  {"cap", 3},
                                  {"epsilon", 0.25F},
                                  {"key_scale", 0.03F},
                                  {"value_scale", 0.004F}}};
  add(list, Attention{.heads = 8, .kv_heads = 2, .head_size = 128, .context = 300, .rotary = 128},
      {{0}, {1}, {70, Strided}, extreme(6)});
  add(list,
      Attention{.heads = 3,
                .kv_heads = 1,
                .head_size = 64,
                .context = 200,
                .dtype = BF16,
                .sequences = 4,
                .pages = 56,
                .page_size = 16,
                .rotary = 32,
                .interleaved = true,
                .qk_norm = true},
      {invariant(4), {67}, extreme(12)});
  add(list,
      Attention{.heads = 16,
                .kv_heads = 1,
                .head_size = 64,
                .context = 400,
                .sequences = 2,
                .rotary = 64,
                .window = 130,
                .sinks = true},
      {invariant(2), extreme(8)});
  add(list,
      Attention{.heads = 2,
                .kv_heads = 2,
                .head_size = 80,
                .context = 90,
                .cache_dtype = F8E4M3,
                .sequences = 2,
                .pages = 7,
                .page_size = 32,
                .rotary = 20,
                .window = 5,
                .soft_cap = true},
      {scaled, {66}, extreme(8)});
  add(list,
      Attention{.heads = 2,
                .kv_heads = 1,
                .head_size = 256,
                .context = 140,
                .dtype = BF16,
                .cache_dtype = F8E4M3,
                .qk_norm = true,
                .sinks = true},
      {scaled, extreme(6)});
  add(list,
      Attention{.heads = 7,
                .kv_heads = 1,
                .head_size = 96,
                .context = 150,
                .dtype = F32,
                .cache_dtype = F16,
                .sequences = 3,
                .pages = 70,
                .page_size = 7,
                .rotary = 96,
                .soft_cap = true},
      {scaled, invariant(3), extreme(9)});
  add(list, Attention{.heads = 1, .kv_heads = 1, .head_size = 6, .context = 1, .dtype = F32},
      {{1}});
  add(list,
      Attention{.heads = 2,
                .kv_heads = 1,
                .head_size = 16,
                .context = 2200,
                .rotary = 16,
                .window = 2100},
      {{1}});
  add(list, Attention{.heads = 2, .kv_heads = 1, .head_size = 16, .context = 280}, {{260}});
}

std::string spell_attention(const Attention& op, const Case& test) {
  return fmt::format("attention/{}/m{}_h{}x{}_d{}_c{}_s{}", to_string(op.dtype), test.rows,
                     op.heads, op.kv_heads, op.head_size, op.context, op.sequences) +
         flag(op.cache_dtype.has_value(), to_string(op.cache_dtype.value_or(op.dtype))) +
         flag(op.pages.has_value(), "paged") + flag(op.rotary.has_value(), "rope") +
         flag(op.qk_norm, "norm") + flag(op.window.has_value(), "window") +
         flag(op.sinks, "sinks") + flag(op.soft_cap, "cap");
}

// Each sequence gets a run of rows. The last one ends the context, and the others are shorter.
void deal_rows(const Attention& op, const Case& test, Inputs& inputs) {
  Matrix position = Matrix::zeros(test.rows, 1);
  Matrix sequence = position;
  const std::int64_t used = std::min(op.sequences, test.rows);
  for (std::int64_t run = 0, row = 0; run < used; ++run) {
    const std::int64_t count = test.rows * (run + 1) / used - row;
    const std::int64_t first = (op.context - count) * run / std::max<std::int64_t>(used - 1, 1);
    for (std::int64_t i = 0; i < count; ++i, ++row) {
      position(row, 0) = static_cast<double>((used == 1 ? op.context - count : first) + i);
      sequence(row, 0) = static_cast<double>(op.sequences - 1 - run);
    }
  }
  if (test.values == Extreme) {
    position(1, 0) = -1;
    position(test.rows - 2, 0) = std::numeric_limits<std::int32_t>::max();
    sequence(0, 0) = static_cast<double>(op.sequences);
  }
  inputs.tensors["position"] = position;
  if (op.sequences > 1) inputs.tensors["sequence"] = sequence;
}

Matrix shuffled_pages(const Attention& op, const Case& test, Random& random) {
  const std::vector<double> ranks = random.matrix(1, *op.pages, F32).values;
  std::vector<std::int64_t> pages(*op.pages);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::sort(pages, {}, [&](std::int64_t page) { return ranks[page]; });
  Matrix table = Matrix::zeros(op.sequences, (op.context + *op.page_size - 1) / *op.page_size);
  std::copy_n(pages.begin(), table.values.size(), table.values.begin());
  if (test.values == Extreme) {
    table(0, table.cols - 1) = static_cast<double>(*op.pages);
    table(op.sequences - 1, 0) = table(0, table.cols - 2) = -1;
  }
  return table;
}

// Only what the rows attend, and do not write themselves, is not NaN.
Matrix earlier_cache(const Attention& op, const Inputs& inputs, Random& random, double scale) {
  const std::int64_t size = op.pages.value_or(op.sequences) * op.kv_heads *
                            op.page_size.value_or(op.context) * op.head_size;
  const Matrix drawn = random.matrix(1, size, op.cache_dtype.value_or(op.dtype), 1 / scale);
  const Matrix unwritten{1, size, std::vector(size, std::numeric_limits<double>::quiet_NaN())};
  Matrix cache = unwritten;
  const auto take = [&](const Matrix& from, Place place) {
    for (std::int64_t head = 0; head < op.kv_heads; ++head) {
      if (const auto index = cache_index(op, inputs, place, head))
        std::copy_n(&from.values[*index], op.head_size, &cache.values[*index]);
    }
  };
  std::vector<Place> places;
  for (std::int64_t row = 0; row < inputs.rows(); ++row) {
    if (const auto place = place_of(op, inputs, row)) places.push_back(*place);
  }
  for (const auto [sequence, position] : places) {
    for (std::int64_t age = 0; age <= position && age < op.window.value_or(op.context); ++age)
      take(drawn, {sequence, position - age});
  }
  for (const Place& place : places) take(unwritten, place);
  return cache;
}

Inputs attention_inputs(const Attention& op, const Case& test, Random& random) {
  const std::int64_t kv_width = op.kv_heads * op.head_size;
  const double sharpness = test.values == Extreme ? 40 : 1;
  Inputs inputs{
      .tensors = {{"x", random.matrix(test.rows, op.heads * op.head_size, op.dtype, sharpness)},
                  {"k", random.matrix(test.rows, kv_width, op.dtype)},
                  {"v", random.matrix(test.rows, kv_width, op.dtype)}},
      .numbers = test.numbers};
  deal_rows(op, test, inputs);
  if (test.values == Extreme)
    inputs.tensors["v"](test.rows - 1, 0) = std::numeric_limits<double>::quiet_NaN();
  if (op.pages) inputs.tensors["page_table"] = shuffled_pages(op, test, random);
  if (op.rotary)
    inputs.tensors["rotation"] = random.matrix(op.context, *op.rotary, F32, std::sqrt(0.5));
  if (op.qk_norm) {
    for (const char* name : {"q_norm", "k_norm"})
      inputs.tensors[name] = random.matrix(1, op.head_size, op.dtype);
  }
  if (op.sinks) inputs.tensors["sinks"] = random.matrix(1, op.heads, F32, 4);
  inputs.tensors["keys"] = earlier_cache(op, inputs, random, inputs.number("key_scale", 1));
  inputs.tensors["values"] = earlier_cache(op, inputs, random, inputs.number("value_scale", 1));
  return inputs;
}

}  // namespace

Suite<Attention> suite_of(const Attention& /*op*/) {
  return {add_attentions, spell_attention, attention_inputs, attention_reference};
}

}  // namespace kiln::conformance
