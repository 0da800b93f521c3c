#include "kiln/by_name.h"

#include <gmock/gmock.h>

#include "kiln/offline.h"

#include "lib/ops/definition.h"
#include "test/support/matchers.h"
#include "test/support/product.h"
#include "tools/conformance/conformance.h"

namespace kiln::test {
namespace {

TEST(ByName, EveryCaseKeepsItsOperationInJson) {
  for (const conformance::Case& test : conformance::cases()) {
    const Operation read = operation_from_json(to_json(test.op));
    EXPECT_EQ(to_string(read), to_string(test.op));
    EXPECT_EQ(ops::signature_of(read).formula_defaults(),
              ops::signature_of(test.op).formula_defaults())
        << test.name;
  }
}

TEST(ByName, AFieldThatIsLeftOutHasItsDefault) {
  EXPECT_EQ(to_string(operation_from_json(R"({"kind": "gemv", "weights": {"n": 8, "k": 32}})")),
            to_string(Gemv{{8, 32}}));
}

TEST(ByName, JsonThatMeansNothingIsRefusedByItsPlace) {
  for (
      const auto& [json, cause] : std::vector<std::pair<std::string, std::string>>{
          {R"({"kind": "conv"})", "must be one of activation, gemv"},
          {R"({"cols": 8})", "lacks 'kind'"},
          {R"({"kind": "activation"})", "cols is 0"},
          {R"({"kind": "activation", "cols": 8, "biass": true})", "unknown key 'biass'"},
          {R"({"kind": "activation", "cols": 8, "bias": 1})", "bias is 1, but must be true or"},
          {R"({"kind": "activation", "cols": 7, "formula": "swiglu"})", "must be even"},
          {R"({"kind": "activation", "cols": 8, "quantization": {"mode": "x"}})",
           "quantization.mode"},
          {R"({"kind": "activation", "cols": 8, "formula": {"expression": "a * x", "parameters": ["a"], "defaults": [1e39]}})",
           "a number that f32 can hold"},
          {R"({"kind": "dequantize", "gemv": {"kind": "activation", "cols": 8}})", "gemv.kind"}}) {
    EXPECT_THAT([&] { operation_from_json(json); }, ThrowsError(kInvalid, cause));
  }
}

TEST(ByName, AKernelHasTheParametersOfItsSignature) {
  const Target target = Target::parse("x86:avx2");
  for (const Operation& op : std::vector<Operation>{Gemv{{8, 32}}, Activation{.cols = 8},
                                                    Dequantize{{{8, 32}}}, Norm{8}, Route{8, 2}}) {
    std::vector<std::string> names = ops::signature_of(op).names();
    std::erase(names, "parameters");
    for (const KernelParameter& parameter : compile(op, target, {.max_rows = 1}).parameters) {
      ASSERT_EQ(parameter.name, names.at(0));
      names.erase(names.begin());
    }
    EXPECT_THAT(names, testing::IsEmpty());
  }
}

TEST(ByName, ANormTakesItsOwnStructAsWell) {
  Floats x = {1, 0};
  Floats stream = {2, -3};
  const Floats weight = {10, 100};
  const NormKernel norm(Device::open("cpu"), {2, DType::F32, true, true});
  NormArgs args{.x = x.data(),
                .y = x.data(),
                .x_scale = weight.data(),
                .epsilon = 7,
                .x_residual = stream.data(),
                .x_sum = stream.data()};
  norm.launch(args);
  EXPECT_THAT(x, testing::Pointwise(testing::FloatEq(), {7.5F, -75.0F}));
  EXPECT_THAT(stream, testing::ElementsAre(3, -3));
  args.x_sum = x.data();
  EXPECT_THAT([&] { norm.launch(args); }, ThrowsError(kInvalid, "x_sum is the same buffer as y"));
}

TEST(ByName, ALaunchAppliesOrRefusesAllThatItIsGiven) {
  const Activation op{Formula::parse("a * x", {{"a", 2}}), 2, DType::F32, /*bias=*/true};
  const OpKernel kernel(Device::open("cpu"), op);
  const Floats x = {1, 2, 0, 3, 4};
  const Floats bias = {10, 20};
  Floats y(4);
  const auto launching = [&](const std::vector<NamedArgument>& more,
                             const Floats& parameters = {}) {
    return [&, more, parameters] {
      std::vector<NamedArgument> all = {{"y", TensorArgument{y.data()}},
                                        {"bias", TensorArgument{bias.data()}}};
      all.insert(all.end(), more.begin(), more.end());
      kernel.launch(2, all, parameters);
    };
  };
  const NamedArgument given{"x", TensorArgument{x.data(), 3}};
  launching({given}, {-1})();
  EXPECT_THAT(y, testing::ElementsAre(-11, -22, -13, -24));
  EXPECT_THAT(launching({}), ThrowsError(kInvalid, "x is null"));
  EXPECT_THAT(launching({given, given}), ThrowsError(kInvalid, "x is given twice"));
  EXPECT_THAT(launching({{"x", 1.0F}}), ThrowsError(kInvalid, "x must be a tensor"));
  EXPECT_THAT(launching({given, {"z", 1.0F}}),
              ThrowsError(kInvalid, "no operand 'z'; the operands are x, y"));
  EXPECT_THAT(launching({{"x", TensorArgument{x.data(), 1, 2}}}),
              ThrowsError(kInvalid, "x has strides"));
  EXPECT_THAT(launching({given, {"shift", TensorArgument{x.data()}}}),
              ThrowsError(kInvalid, "without shift"));
  EXPECT_THAT([&] { kernel.upload(random_weights({8, 32})); },
              ThrowsError(kInvalid, "reads no weights"));
}

}  // namespace
}  // namespace kiln::test
