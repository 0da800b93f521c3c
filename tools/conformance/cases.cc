// The cases are a covering design, not a cross product: each operation varies several things at
// once, because it costs a compilation in every family and size class. Launches are cheap, so
// those that differ only in rows or layout share an operation.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <fmt/core.h>
#include <fnmatch.h>

#include "tools/conformance/conformance.h"

namespace kiln::conformance {
namespace {

using enum DType;
using enum Layout;
using enum Values;

constexpr std::array kDTypes = {F32, F16, BF16};

std::string name_of(const WeightFormat& format) {
  std::string name = fmt::format("int{}_", format.bits);
  name += format.group == kPerChannel ? "channel" : fmt::format("g{}", format.group);
  if (format.zero_point) name += "_zp";
  if (format.scale_dtype != F16) name += fmt::format("_{}scales", to_string(format.scale_dtype));
  return name;
}

std::string name_of(const Activation& op, std::int64_t rows) {
  return fmt::format("activation/{}/{}/m{}_c{}{}", op.formula.name(), to_string(op.dtype), rows,
                     op.cols, op.bias ? "_bias" : "");
}

std::string name_of(const Gemv& op, std::int64_t rows) {
  return fmt::format("gemv/{}/{}/m{}_n{}_k{}{}{}", name_of(op.weights.format), to_string(op.dtype),
                     rows, op.weights.n, op.weights.k, op.bias ? "_bias" : "",
                     op.activation ? "_" + op.activation->name() : "");
}

/// The part of a case that needs no compilation.
struct Launch {
  std::int64_t rows = 1;
  Layout layout = Dense;
  Values values = Random;
  bool invariance = false;
};

Launch extreme(std::int64_t rows) { return {.rows = rows, .values = Extreme}; }
Launch invariant(std::int64_t rows, Values values = Random) {
  return {.rows = rows, .values = values, .invariance = true};
}

using CaseList = std::vector<Case>;

void add(CaseList& list, const Operation& op, std::initializer_list<Launch> launches) {
  for (const Launch& launch : launches) {
    std::string name = std::visit([&](const auto& kind) { return name_of(kind, launch.rows); }, op);
    if (launch.layout == Strided) name += "_strided";
    if (launch.layout == Misaligned) name += "_misaligned";
    if (launch.values == Extreme) name += "_extreme";
    if (launch.invariance) name += "_invariance";
    list.push_back(
        {std::move(name), op, launch.rows, launch.layout, launch.values, launch.invariance});
  }
}

Activation activation(std::string_view formula_name, DType dtype, std::int64_t output_cols,
                      bool bias = false) {
  const Formula formula = Formula::named(formula_name);
  return {formula, formula.gated() ? 2 * output_cols : output_cols, dtype, bias};
}

void add_activations(CaseList& list) {
  // Each formula and dtype, with a bias on random values and without one on extreme values. The
  // widths and layouts turn by one for each formula, so that every dtype meets all of them.
  constexpr std::array<std::pair<std::int64_t, Layout>, 4> kShapes = {
      {{256, Dense}, {101, Strided}, {128, Misaligned}, {264, Strided}}};
  std::size_t first_shape = 0;
  for (const std::string_view formula : {"swiglu", "geglu", "gelu", "relu"}) {
    std::size_t shape = first_shape++;
    for (const DType dtype : kDTypes) {
      const auto [cols, layout] = kShapes[shape++ % kShapes.size()];
      add(list, activation(formula, dtype, cols, /*bias=*/true), {{3, layout}});
      add(list, activation(formula, dtype, 72), {extreme(2)});
    }
  }

  add(list, activation("swiglu", F16, 72), {{0}, {70}});
  add(list, activation("swiglu", F32, 256, /*bias=*/true), {invariant(9)});
  add(list, activation("geglu", BF16, 264, /*bias=*/true), {invariant(9)});

  // The narrowest rows, and odd halves that leave the second operand misaligned.
  add(list, activation("gelu", F16, 1), {{1}, {33, Strided}});
  add(list, activation("swiglu", BF16, 1, /*bias=*/true), {{5}});
  add(list, activation("geglu", F16, 37), {{9}});

  // More than 1024 vectors of 16 bytes: more than one block has threads.
  add(list, activation("swiglu", BF16, 14336), {{2}});
  add(list, activation("gelu", F32, 4103, /*bias=*/true), {{2, Misaligned}});
}

WeightFormat symmetric(int bits, std::int64_t group, DType scale_dtype = F16) {
  return {.bits = bits, .group = group, .zero_point = false, .scale_dtype = scale_dtype};
}

WeightFormat zero_point(int bits, std::int64_t group, DType scale_dtype = F16) {
  return {.bits = bits, .group = group, .zero_point = true, .scale_dtype = scale_dtype};
}

Gemv gemv(const WeightFormat& format, DType dtype, std::int64_t n, std::int64_t k) {
  return {.weights = {n, k, format}, .dtype = dtype};
}

Gemv with_bias(Gemv op) {
  op.bias = true;
  return op;
}

Gemv with(std::string_view formula, Gemv op) {
  op.activation = Formula::named(formula);
  return op;
}

/// Both sides of every likely boundary between size classes.
void add_row_counts(CaseList& list) {
  add(list, gemv(symmetric(4, 128), F16, 40, 256),
      {{0}, {1}, {2}, {3}, {5}, {8}, {9}, {16}, {17}, {33}, {70}});
  add(list, gemv(symmetric(4, 128), F16, 40, 256), {{5, Strided}, {17, Misaligned}});
}

void add_formats(CaseList& list) {
  add(list, gemv(symmetric(4, kPerChannel, BF16), BF16, 64, 384), {{5}});
  add(list, gemv(zero_point(4, kPerChannel, F32), F32, 48, 200), {{2, Strided}});
  add(list, gemv(zero_point(4, 16), F16, 32, 272), {{8}});
  add(list, gemv(symmetric(4, 32, F32), BF16, 96, 256), {{3, Strided}});
  add(list, gemv(zero_point(4, 48, BF16), F16, 32, 480), {{1}});
  add(list, gemv(symmetric(4, 64), F32, 64, 320), {{5, Misaligned}});
  add(list, gemv(zero_point(4, 256), BF16, 64, 1024), {{2}});
  add(list, with_bias(gemv(symmetric(8, kPerChannel), F16, 64, 384)), {{1}, {8, Strided}});
  add(list, gemv(zero_point(8, kPerChannel, F32), BF16, 272, 128), {{1}});
  add(list, gemv(symmetric(8, 16, BF16), F32, 32, 144), {{1}});
  add(list, gemv(zero_point(8, 32), F16, 48, 256), {{8, Misaligned}});
  add(list, gemv(symmetric(8, 48, F32), BF16, 16, 336), {{3}});
  add(list, gemv(zero_point(8, 128), F32, 96, 384), {{3}});
}

/// Shapes that fit no tile, short last groups, and groups larger than K.
void add_ragged_shapes(CaseList& list) {
  add(list, gemv(symmetric(4, 128), F16, 1, 1), {{1}, {3}});
  add(list, with_bias(gemv(zero_point(8, kPerChannel), F32, 37, 1)), {{2}});
  add(list, gemv(zero_point(4, 32), BF16, 1, 333), {{2}});
  add(list, with_bias(gemv(zero_point(4, 128), F16, 67, 301)), {{1}, {5, Misaligned}});
  add(list, gemv(symmetric(8, 64), BF16, 17, 131), {{3, Strided}});
  add(list, gemv(symmetric(4, 128), F16, 72, 424), {{8}, {2, Strided}});
  add(list, gemv(symmetric(8, 256, F32), F16, 23, 88), {{2}});
}

void add_epilogues(CaseList& list) {
  add(list, with("swiglu", gemv(symmetric(4, 128), F16, 128, 256)), {{1}, {8}});
  add(list, with("swiglu", with_bias(gemv(symmetric(8, 64), F32, 2, 96))), {{3}});
  add(list, with("geglu", with_bias(gemv(zero_point(4, 64), BF16, 74, 200))), {{8, Misaligned}});
  add(list, with("gelu", with_bias(gemv(symmetric(4, 32), F32, 53, 160))), {{5, Strided}});
  add(list, with("relu", gemv(zero_point(8, 128, BF16), F16, 40, 136)), {{2}});
}

/// Long enough for pipelined loops to turn several times, or wide enough to fill a device.
void add_large_shapes(CaseList& list) {
  add(list, gemv(symmetric(4, 128), F16, 32, 4096), {{1}, {16}});
  add(list, gemv(zero_point(4, 128), BF16, 19, 15000), {{2}});
  add(list, gemv(symmetric(8, kPerChannel), F16, 9, 14999), {{1}});
  add(list, gemv(zero_point(4, 32), F32, 16, 4096), {{1}});
  add(list, gemv(symmetric(4, 128), F16, 2048, 1024), {{1}});
  add(list, with("swiglu", gemv(symmetric(8, 64), BF16, 4402, 128)), {{2}});
}

void add_overflowing_sums(CaseList& list) {
  add(list, gemv(symmetric(4, 128), F16, 40, 256), {extreme(3)});
  add(list, gemv(zero_point(8, 32), F16, 48, 256), {extreme(2)});
}

/// Rounding to 16 bits hides most changes in the order of summation, unless the sums cancel.
void add_invariance(CaseList& list) {
  add(list, gemv(symmetric(4, 128), F16, 40, 256), {invariant(70, Extreme)});
  add(list, gemv(symmetric(4, 128), F16, 32, 4096), {invariant(17, Extreme)});
  add(list, gemv(zero_point(4, 256), BF16, 64, 1024), {invariant(17, Extreme)});
  add(list, with_bias(gemv(zero_point(4, 64), F32, 21, 1160)), {invariant(33)});
  add(list, with("swiglu", with_bias(gemv(zero_point(8, 128), BF16, 42, 1096))), {invariant(17)});
}

}  // namespace

std::vector<Case> cases(const std::string& glob) {
  CaseList list;
  add_activations(list);
  add_row_counts(list);
  add_formats(list);
  add_ragged_shapes(list);
  add_epilogues(list);
  add_large_shapes(list);
  add_overflowing_sums(list);
  add_invariance(list);

  std::erase_if(list,
                [&](const Case& test) { return fnmatch(glob.c_str(), test.name.c_str(), 0) != 0; });
  return list;
}

}  // namespace kiln::conformance
