#include <algorithm>
#include <cmath>
#include <cstdint>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include <gtest/gtest.h>

#include "tools/conformance/conformance.h"
#include "tools/conformance/encoding.h"
#include "tools/conformance/random.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {
namespace {

TEST(Cases, HaveUniqueNames) {
  std::set<std::string> names;
  for (const Case& test : cases()) EXPECT_TRUE(names.insert(test.name).second) << test.name;
}

TEST(Cases, AreFilteredByGlob) {
  EXPECT_EQ(cases("gemv/int4_g128/f16/m3_n40_k256").size(), 1);
  EXPECT_EQ(cases("gem*").size() + cases("[!g]*").size(), cases().size());
  EXPECT_TRUE(cases("gemv").empty());
}

TEST(Cases, CoverEveryFormulaAloneAndAsAnEpilogue) {
  for (const std::string& formula : Formula::names()) {
    EXPECT_FALSE(cases("activation/" + formula + "/*").empty()) << formula;
    EXPECT_FALSE(cases("gemv/*_" + formula + "*").empty()) << formula;
  }
}

TEST(Inputs, FollowTheSeed) {
  const Case test = cases("gemv/int4_g128/f16/m3_n40_k256").at(0);
  EXPECT_EQ(make_inputs(test, 7)["x"].values, make_inputs(test, 7)["x"].values);
  EXPECT_NE(make_inputs(test, 7)["x"].values, make_inputs(test, 8)["x"].values);
}

TEST(Inputs, HoldEveryCodeAndZero) {
  const Weights weights = Random(kDefaultSeed, "").weights({256, 16, {8, 16, true}});
  EXPECT_EQ(std::set(weights.codes().begin(), weights.codes().end()).size(), 256);
  EXPECT_EQ(std::set(weights.zeros().begin(), weights.zeros().end()).size(), 256);
}

TEST(Inputs, HoldEveryFloatCodeButNan) {
  const Weights weights =
      Random(kDefaultSeed, "").weights({16, 16, {.bits = 8, .encoding = Encoding::F8E4M3}});
  const std::set codes(weights.codes().begin(), weights.codes().end());
  EXPECT_EQ(codes.size(), 254);
  EXPECT_FALSE(codes.contains(0x7F) || codes.contains(0xFF));
}

TEST(Inputs, TellTheTwoTieRulesApart) {
  const Case away = cases("activation/negated/*_to_i8_away_bounds").at(0);
  const Inputs inputs = make_inputs(away, kDefaultSeed);
  Activation op = std::get<Activation>(away.op);
  const Expected codes = reference(op, inputs).at("y");
  op.quantization->ties = Ties::ToEven;
  EXPECT_NE(reference(op, inputs).at("y").values.values, codes.values.values);
  EXPECT_EQ(std::ranges::max(codes.slack.values), 0);
}

TEST(Inputs, ExtremeSumsLeaveTheRangeOfF16AndReturn) {
  const std::vector<Case> extreme = cases("gemv/*_extreme");
  ASSERT_FALSE(extreme.empty());
  for (const Case& test : extreme) {
    const auto& op = std::get<Gemv>(test.op);
    Inputs inputs = make_inputs(test, kDefaultSeed);
    const auto overflowing_sums = [&] {
      const Matrix sums = reference(op, inputs).at("y").values;
      return std::ranges::count_if(
          sums.values, [](double sum) { return std::isinf(round_to(sum, DType::F16)); });
    };
    EXPECT_EQ(overflowing_sums(), 0) << test.name;
    for (std::int64_t row = 0; row < test.rows; ++row) {
      for (std::int64_t k = op.weights.k / 2; k < op.weights.k; ++k)
        inputs.tensors["x"](row, k) = 0;
    }
    EXPECT_GT(overflowing_sums(), test.rows * op.weights.n / 4) << test.name;
  }
}

}  // namespace
}  // namespace kiln::conformance
