// Any shape is accurate and invariant: the promises, on operations that nobody chose.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "kiln/by_name.h"
#include "kiln/offline.h"

#include "test/support/device_test.h"
#include "test/support/expect_always.h"
#include "tools/conformance/conformance.h"
#include "tools/conformance/harness.h"
#include "tools/conformance/reference/formulas.h"

namespace kiln::conformance {
namespace {

using enum DType;
using test::pick;
using test::pick_between;

bool one_in(int n) { return pick_between(1, n) == 1; }

DType draw_dtype() { return pick<DType>({F32, F16, BF16}); }

/// Whole tiles are rare among all sizes, yet they take paths of their own.
int draw_size(int tile, int most) {
  return one_in(3) ? tile * pick_between(1, most / tile) : pick_between(1, most);
}

Formula draw_formula() { return labelled_formula(pick(formula_labels())); }

std::vector<float> draw_parameters(const Formula& formula) {
  std::vector<float> values(one_in(2) ? formula.parameters().size() : 0);
  for (float& value : values) value = static_cast<float>(pick_between(1, 24)) / 8;
  return values;
}

Quantization draw_quantization() {
  using enum ScaleMode;
  const auto mode = pick<ScaleMode>({Static, PerRow, PerGroup});
  return {.dtype = pick<DType>({I8, F8E4M3}),
          .mode = mode,
          .group = pick<std::int64_t>({32, 64, 128}),
          .ties = pick<Ties>({Ties::ToEven, Ties::AwayFromZero}),
          .power_of_two = mode != Static && one_in(3)};
}

Case draw_activation() {
  Activation op{.formula = draw_formula(),
                .dtype = draw_dtype(),
                .bias = one_in(2),
                .dequant_scales = one_in(4),
                .shift = one_in(3),
                .smooth = one_in(3),
                .rounding = pick<Rounding>({Rounding::Once, Rounding::Stepwise})};
  op.cols = draw_size(64, 600) * (op.formula.gated() ? 2 : 1);
  if (one_in(2)) op.quantization = draw_quantization();

  Case test{.name = "", .op = op, .rows = pick_between(0, 12)};
  test.parameters = draw_parameters(op.formula);
  test.numbers["multiplier"] = static_cast<float>(pick_between(1, 64));
  test.in_place = !op.formula.gated() && op.x_dtype() == op.y_dtype() && one_in(2);
  if (op.scales_per_row() > 0 && one_in(2)) test.transposed = "scales";
  return test;
}

WeightFormat draw_format() {
  WeightFormat format{.bits = 8,
                      .group = pick<std::int64_t>({kPerChannel, 16, 32, 48, 64, 128, 256}),
                      .scale_dtype = draw_dtype(),
                      .ordered = one_in(4)};
  if (one_in(5)) {
    format.encoding = Encoding::F8E4M3;
    return format;
  }
  format.bits = pick<int>({4, 8});
  format.zero_point = one_in(2);
  if (one_in(3)) format.offset_dtype = draw_dtype();
  return format;
}

Case draw_gemv() {
  Gemv op{.weights = {draw_size(16, 40), draw_size(128, 400), draw_format()},
          .dtype = draw_dtype(),
          .bias = one_in(2),
          .residual = one_in(2),
          .x_scale = one_in(2),
          .rms_norm = one_in(2)};
  op.x_residual = op.rms_norm && one_in(2);
  if (one_in(3)) op.output_dtype = draw_dtype();
  if (one_in(2)) op.activation = draw_formula();
  if (op.activation && op.activation->gated()) op.weights.n += op.weights.n % 2;

  Case test{.name = "", .op = op, .rows = pick_between(0, 12)};
  test.numbers["alpha"] = pick<float>({1, 0.3F, -2});
  test.numbers["epsilon"] = pick<float>({1e-6F, 0.5F});
  if (op.activation) test.parameters = draw_parameters(*op.activation);
  // Rounding an operand can carry a sum across fatrelu's step, which no L2 limit survives. Its
  // default threshold leaves it continuous.
  if (op.x_scale && op.activation && op.activation->name() == "fatrelu_and_mul") {
    test.parameters.clear();
  }
  test.in_place = op.residual && one_in(2);
  return test;
}

Case draw_gemm() {
  Case test = draw_gemv();
  Gemv op = std::get<Gemv>(test.op);
  if (one_in(2))
    op.weights.format = WeightFormat::named(pick<std::string>(
        {"q2_k", "q3_k", "q5_k", "iq4_xs", "mxfp4", "nvfp4", "mxfp8", "q5_1", "bf16"}));
  if (op.activation && op.activation->name() == "fatrelu_and_mul") test.parameters.clear();
  test.op = Gemm{op};
  test.rows = pick_between(65, 128);
  return test;
}

Case draw_dequantize() {
  return {.name = "", .op = Dequantize{std::get<Gemv>(draw_gemv().op), draw_dtype()}};
}

Layout draw_layout() { return pick<Layout>({Layout::Dense, Layout::Strided, Layout::Misaligned}); }

void keeps_the_promises(const Device& device, Case test) {
  test.invariance = true;
  test.layout = draw_layout();
  for (const OperandInfo& operand : operands_of(test.op)) {
    if (one_in(2)) test.layout_exceptions[operand.name] = draw_layout();
  }
  test.name = name_of(test);
  RC_LOG() << test.name;
  for (const Result& result : run(device, test, pick_between(0, 1 << 20))) {
    if (result.family) RC_LOG() << ", " << to_string(*result.family);
    RC_ASSERT(result.failure == std::string());
  }
}

// A random walk from the default choices, over those that Kiln accepts.
Choices draw_choices(const Operation& op, const Target& target, CompileOptions options) {
  std::vector<std::string> fields;
  const Choices defaults = schedule(op, target, options).back().choices;
  for (const auto& [name, value] : defaults) fields.push_back(name);
  for (int step = 0; step < 40; ++step) {
    CompileOptions next = options;
    next.choices[pick(fields)] =
        pick<std::int64_t>({0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 48, 64, 96, 128, 256});
    if (supports(op, target, next)) options = next;
  }
  return options.choices;
}

void any_schedule_gives_the_same_bits(const Device& device, const Case& test) {
  Gemv op = std::get<Gemv>(test.op);
  op.weights.n *= pick_between(1, 4);  // For several tiles, and several turns.
  op.weights.k *= pick_between(1, 6);
  CompileOptions options{.max_rows = pick_between(1, 20),
                         .family = pick(families(op, device.target())),
                         .overlap = one_in(2)};
  options.choices = draw_choices(op, device.target(), options);
  const GemvKernel kernel(device, op, options);
  RC_LOG() << kernel.info().back().name << "; " << kernel.info().back().schedule;
  Baseline(device, op, *options.family, options.max_rows).check(kernel);
}

void any_gemm_schedule_agrees(const Device& device, const Case& test) {
  Gemm op = std::get<Gemm>(test.op);
  op.weights.n *= pick_between(1, 8);
  op.weights.k *= pick_between(1, 6);
  CompileOptions options{.max_rows = test.rows, .overlap = one_in(2)};
  for (int walk = 0; walk < 4; ++walk) options.choices = draw_choices(op, device.target(), options);
  const OpKernel kernel(device, op, options);
  RC_LOG() << kernel.info().back().name << "; "
           << schedule(op, device.target(), options).back().text;
  Baseline(device, op, kernel.info().back().family, test.rows).check(kernel);
}

class Property : public test::OnDevice {
 protected:
  void check(Case (*draw)(), int draws,
             const std::function<void(const Device&, Case)>& property = keeps_the_promises) const {
    // Each attempt to shrink would cost a compilation.
    test::expect_always([&] { property(device(), draw()); },
                        {.count = on_cuda() ? draws / 2 : draws, .shrink = false});
  }
};

TEST_P(Property, AnyActivationKeepsThePromises) { check(draw_activation, 25); }
TEST_P(Property, AnyGemvKeepsThePromises) { check(draw_gemv, 25); }
TEST_P(Property, AnyDequantizeKeepsThePromises) { check(draw_dequantize, 8); }
TEST_P(Property, AnyLegalScheduleAgreesWithTheDefaultAndFloat64) {
  check(draw_gemv, 24, any_schedule_gives_the_same_bits);
}

class GemmProperty : public Property {};

TEST_P(GemmProperty, AnyGemmKeepsThePromises) { check(draw_gemm, 12); }
TEST_P(GemmProperty, AnyLegalScheduleAgreesWithTheDefaultAndFloat64) {
  check(draw_gemm, 12, any_gemm_schedule_agrees);
}

INSTANTIATE_TEST_SUITE_P(Devices, GemmProperty, testing::Values("sim:h100", "sim:l4", "cuda:0"),
                         test::spec_name);
INSTANTIATE_TEST_SUITE_P(Devices, Property, testing::Values("cpu", "sim:h100", "cuda:0"),
                         test::spec_name);

}  // namespace
}  // namespace kiln::conformance
