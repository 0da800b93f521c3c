// Kiln against the published behaviour of Paddle, FastDeploy, vLLM and TensorRT-LLM.

#include "kiln/paddle.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <sstream>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "lib/io/safetensors.h"
#include "test/support/data_dir.h"
#include "test/support/device_test.h"
#include "test/support/floats.h"
#include "test/support/matchers.h"

namespace kiln::paddle {
namespace {

using io::Tensor;
using testing::ElementsAre;
using testing::FloatNear;
using testing::IsNan;

Tensor vector_of(const Floats& values, DType dtype = DType::F32) {
  return Tensor::from_floats(dtype, {std::ssize(values)}, values);
}

Tensor row_of(const Floats& values, DType dtype = DType::F32) {
  return Tensor::from_floats(dtype, {1, std::ssize(values)}, values);
}

template <typename Element>
std::vector<Element> elements(const Tensor& tensor) {
  std::vector<Element> result(tensor.bytes().size() / sizeof(Element));
  std::memcpy(result.data(), tensor.bytes().data(), result.size() * sizeof(Element));
  return result;
}

// The inputs of most worked examples.
Tensor example_x(DType dtype = DType::F32) { return row_of({1, -2, 3, 0.5}, dtype); }
Tensor example_bias(DType dtype = DType::F32) { return vector_of({0.5, 1, -1, 1.5}, dtype); }
Tensor example_shift() { return vector_of({0.5, -0.5}); }
Tensor example_smooth() { return vector_of({2, 0.25}); }

double tolerance(float expected, DType dtype) {
  const int fraction_bits = dtype == DType::F32 ? 23 : dtype == DType::F16 ? 10 : 7;
  const double ulp = expected == 0 ? 0 : std::ldexp(1.0, std::ilogb(expected) - fraction_bits);
  return 2e-6 + 4 * ulp;
}

void expect_close(const Tensor& actual, const Floats& expected) {
  const Floats values = actual.to_floats();
  ASSERT_EQ(values.size(), expected.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    EXPECT_NEAR(values[i], expected[i], tolerance(expected[i], actual.dtype())) << "element " << i;
  }
}

// Of an i8 or f8e4m3 tensor, numbered so that neighbouring values differ by one.
std::vector<int> ranks(const Tensor& tensor) {
  std::vector<int> result;
  for (const std::uint8_t code : elements<std::uint8_t>(tensor)) {
    const int negative = tensor.dtype() == DType::I8 ? code - 256 : 128 - code;
    result.push_back(code < 128 ? code : negative);
  }
  return result;
}

void expect_codes_within(int distance, const Tensor& actual, const Tensor& expected) {
  const std::vector<int> have = ranks(actual);
  const std::vector<int> want = ranks(expected);
  for (std::size_t i = 0; i < want.size(); ++i) {
    EXPECT_NEAR(have.at(i), want[i], distance) << "element " << i;
  }
}

struct HostInputs {
  Tensor x = example_x();
  std::optional<Tensor> bias{};
  std::optional<Tensor> dequant_scales{};
  std::optional<Tensor> shift{};
  std::optional<Tensor> smooth{};
};

template <typename Options>
Options describing(const HostInputs& inputs, Options options) {
  options.x_dtype = inputs.x.dtype();
  options.cols = inputs.x.shape().back();
  options.bias = inputs.bias.has_value();
  options.dequant_scales = inputs.dequant_scales.has_value();
  options.shift = inputs.shift.has_value();
  options.smooth = inputs.smooth.has_value();
  return options;
}

class Peers : public test::OnDevice {
 protected:
  // A copy that lives until the test ends.
  void* upload(const Tensor& tensor) {
    if (tensor.bytes().empty()) return nullptr;
    return buffers_.emplace_back(device(), tensor.bytes()).data();
  }

  // The tensor that `write` leaves at the address that it is given.
  template <typename Write>
  Tensor result(DType dtype, const io::Shape& shape, const Write& write) {
    std::vector<std::byte> bytes(io::byte_count(shape, size_of(dtype)));
    const Buffer buffer(device(), std::max<std::size_t>(bytes.size(), 1));
    write(buffer.data());
    if (!bytes.empty()) buffer.read(bytes);
    return {dtype, shape, std::move(bytes)};
  }

  template <typename Layer>
  Tensor call(const Layer& layer, const HostInputs& host) {
    const auto view = [&](const Tensor& tensor) {
      return TensorView{upload(tensor), tensor.dtype(), tensor.shape()};
    };
    const auto optional_view = [&](const std::optional<Tensor>& tensor) {
      return tensor ? std::optional(view(*tensor)) : std::nullopt;
    };
    const Inputs inputs{view(host.x), optional_view(host.bias), optional_view(host.dequant_scales),
                        optional_view(host.shift), optional_view(host.smooth)};
    io::Shape shape = host.x.shape();
    shape.back() = layer.op().output_cols();
    return result(layer.op().y_dtype(), shape, [&](void* out) { layer.launch(inputs, out); });
  }

  Tensor fused_bias_act(const HostInputs& inputs, FusedBiasActOptions options) {
    options.rounding = Rounding::Stepwise;
    return call(FusedBiasAct(device(), describing(inputs, options)), inputs);
  }

  Tensor silu_and_mul(const HostInputs& inputs, SiluAndMulOptions options) {
    options.default_dtype = DType::F32;
    return call(SiluAndMul(device(), describing(inputs, options)), inputs);
  }

  // Runs one row of f32.
  Tensor activate(const Formula& formula, const Tensor& x = example_x(), ActivationArgs args = {},
                  const std::optional<Quantization>& quantization = {}) {
    const Activation op{.formula = formula,
                        .cols = x.shape().back(),
                        .dtype = DType::F32,
                        .quantization = quantization};
    args.x = upload(x);
    return result(op.y_dtype(), {op.output_cols()}, [&](void* y) {
      args.y = y;
      ActivationKernel(device(), op).launch(args);
    });
  }

 private:
  std::vector<Buffer> buffers_;
};

INSTANTIATE_TEST_SUITE_P(Devices, Peers, testing::Values("cpu", "sim:h100", "cuda:0"),
                         test::spec_name);

// Paddle.

FusedBiasActOptions golden_options(const std::string& attributes) {
  std::map<std::string, std::string> values;
  std::istringstream words(attributes);
  for (std::string key; std::getline(words >> std::ws, key, '=');) words >> values[key];
  return {.act_method = values.at("act_method"),
          .compute_dtype = values.at("compute_dtype"),
          .quant_scale = std::stof(values.at("quant_scale")),
          .quant_round_type = std::stoi(values.at("quant_round_type")),
          .quant_max_bound = std::stof(values.at("quant_max_bound")),
          .quant_min_bound = std::stof(values.at("quant_min_bound")),
          .use_fast_math = values.at("fast_math") == "1"};
}

HostInputs golden_inputs(const io::SafetensorsFile& file, const std::string& name) {
  const auto find = [&](const char* suffix) {
    const io::StoredTensor* const stored = file.tensors().find(name + suffix);
    return stored != nullptr ? std::optional(stored->read()) : std::nullopt;
  };
  return {file.tensor(name + ".x"), find(".bias"), find(".dequant_scales"), find(".shift"),
          find(".smooth")};
}

TEST_P(Peers, PaddleGoldenCases) {
  const io::SafetensorsFile file(test::data_dir() / "paddle_fused_bias_act.safetensors");
  ASSERT_EQ(file.metadata().size(), 15U);
  for (const auto& [name, attributes] : file.metadata()) {
    SCOPED_TRACE(fmt::format("{}: {}", name, attributes));
    const Tensor actual = fused_bias_act(golden_inputs(file, name), golden_options(attributes));
    const Tensor expected = file.tensor(name + ".out");
    ASSERT_EQ(actual.dtype(), expected.dtype());
    ASSERT_EQ(actual.shape(), expected.shape());
    if (size_of(expected.dtype()) == 1) {
      const bool ties = name == "c13" || name == "c14";
      expect_codes_within(ties ? 0 : 1, actual, expected);
    } else {
      expect_close(actual, expected.to_floats());
    }
  }
}

TEST_P(Peers, PaddleEdgeValues) {
  const auto values = [&](const char* text, const Floats& x) {
    return activate(Formula::parse(text), row_of(x)).to_floats();
  };
  const Floats silu = values("silu(x)", {kInfinity, -kInfinity, kNan, -100});
  EXPECT_THAT(silu, ElementsAre(kInfinity, IsNan(), IsNan(), FloatNear(0, 1e-30F)));
  EXPECT_TRUE(std::signbit(silu.back()));
  EXPECT_THAT(values("gelu(x)", {kInfinity, -kInfinity, -6}),
              ElementsAre(kInfinity, IsNan(), FloatNear(0, 2e-6F)));
  EXPECT_THAT(elements<std::uint32_t>(activate(Formula::named("relu"), row_of({kNan, -0.0F}))),
              ElementsAre(0U, 0U));
}

TEST_P(Peers, PaddleActivations) {
  expect_close(fused_bias_act({}, {.act_method = "swiglu"}), {2.193176F, -0.1192029F});
  expect_close(fused_bias_act({}, {.act_method = "GeGLU"}), {2.524034F, -0.02275014F});
  expect_close(fused_bias_act({}, {}), {0.8413447F, -0.04550028F, 2.995950F, 0.3457312F});
  expect_close(fused_bias_act({}, {.use_fast_math = true}),
               {0.8411920F, -0.04540229F, 2.996363F, 0.3457140F});
  expect_close(fused_bias_act({}, {.act_method = "geglu", .use_fast_math = true}),
               {2.524034F, -0.02275014F});
}

TEST_P(Peers, PaddleBias) {
  const auto biased = [&](const char* method, DType dtype = DType::F32) {
    return fused_bias_act({example_x(dtype), example_bias(dtype)}, {.act_method = method});
  };
  expect_close(biased("swiglu"), {2.452723F, -0.5378829F});
  EXPECT_THAT(elements<std::uint16_t>(biased("swiglu", DType::F16)), ElementsAre(0x40E8, 0xB84E));
  EXPECT_THAT(elements<std::uint16_t>(biased("swiglu", DType::BF16)), ElementsAre(0x401D, 0xBF0A));
  expect_close(biased("geglu"), {2.799578F, -0.3173105F});
  EXPECT_THAT(biased("relu").to_floats(), ElementsAre(1.5, 0, 2, 2));
}

TEST_P(Peers, PaddleSmoothingAndIntegers) {
  HostInputs inputs{.bias = example_bias(), .shift = example_shift(), .smooth = example_smooth()};
  expect_close(fused_bias_act(inputs, {.act_method = "swiglu"}), {5.905447F, -0.2594707F});

  const std::vector<std::int32_t> integers = {4, -4, 3, 4};
  inputs.x = Tensor(DType::I32, {1, 4}, std::as_bytes(std::span(integers)), nullptr);
  inputs.dequant_scales = vector_of({0.25, 0.5, 1, 0.125});
  const Tensor y = fused_bias_act(inputs, {.act_method = "swiglu",
                                           .compute_dtype = "fp32",
                                           .quant_scale = 0.125,
                                           .quant_max_bound = 127,
                                           .quant_min_bound = -127});
  EXPECT_EQ(y.dtype(), DType::I8);
  EXPECT_THAT(ranks(y), ElementsAre(94, -4));
}

TEST_P(Peers, PaddleFp8) {
  const auto codes = [&](float scale) {
    return elements<std::uint8_t>(
        fused_bias_act({.bias = example_bias()}, {.act_method = "swiglu",
                                                  .quant_scale = scale,
                                                  .quant_max_bound = 448,
                                                  .quant_min_bound = -448}));
  };
  EXPECT_THAT(codes(0.125), ElementsAre(0x71, 0xDF));
  EXPECT_THAT(codes(1), ElementsAre(0x7E, 0xF7));
}

TEST_P(Peers, PaddleTiesAndNan) {
  // With x = 0, the shift is what gets quantised.
  const Floats values = {0.5, 1.5, 2.5, -0.5, -2.5, 200, -200, kNan};
  const HostInputs inputs{.x = row_of(Floats(values.size(), 0)),
                          .shift = vector_of(values),
                          .smooth = vector_of(Floats(values.size(), 1))};
  const auto rounded = [&](int round_type) {
    return ranks(fused_bias_act(inputs, {.act_method = "relu",
                                         .quant_scale = 1.0F / 127,
                                         .quant_round_type = round_type,
                                         .quant_max_bound = 127,
                                         .quant_min_bound = -127}));
  };
  EXPECT_THAT(rounded(0), ElementsAre(0, 2, 2, 0, -2, 127, -127, 0));
  EXPECT_THAT(rounded(1), ElementsAre(1, 2, 3, -1, -3, 127, -127, 0));
  EXPECT_EQ(rounded(-5), rounded(1));
}

TEST_P(Peers, PaddleLeadingAxesAreRows) {
  const FusedBiasAct relu(device(), {.x_dtype = DType::F32, .cols = 1, .act_method = "relu"});
  EXPECT_THAT(
      call(relu, {Tensor::from_floats(DType::F32, {2, 2, 1}, Floats{1, -2, 3, 4})}).to_floats(),
      ElementsAre(1, 0, 3, 4));
  EXPECT_NO_THROW(call(relu, {Tensor::from_floats(DType::F32, {3, 0, 1}, {})}));
}

TEST_P(Peers, PaddleRefusesInputsThatDoNotFit) {
  const HostInputs good{
      .bias = example_bias(), .shift = example_shift(), .smooth = example_smooth()};
  const FusedBiasAct layer(device(), describing(good, FusedBiasActOptions{.act_method = "swiglu"}));
  const auto with = [&](auto member, const auto& value) {
    HostInputs inputs = good;
    inputs.*member = value;
    return [&, inputs] { call(layer, inputs); };
  };
  EXPECT_THAT(with(&HostInputs::x, example_bias()), refused("at least two axes"));
  EXPECT_THAT(with(&HostInputs::x, row_of({1, 2})), refused("the last of 4 columns"));
  EXPECT_THAT(with(&HostInputs::x, example_x(DType::F16)), refused("x is f16"));
  EXPECT_THAT(with(&HostInputs::bias, example_bias(DType::BF16)), refused("bias is bf16"));
  EXPECT_THAT(with(&HostInputs::bias, example_shift()), refused("bias has the shape [2]"));
  EXPECT_THAT(with(&HostInputs::bias, std::nullopt), refused("bias is missing"));
  EXPECT_THAT(with(&HostInputs::shift, example_bias()), refused("shift has the shape [4]"));
  EXPECT_THAT(with(&HostInputs::smooth, vector_of({1, 1}, DType::F16)), refused("smooth is f16"));
  EXPECT_THAT(with(&HostInputs::dequant_scales, example_bias()),
              refused("dequant_scales is given"));

  const io::Shape negative = {-1, -1, 4};
  const Inputs inputs{.x = {.dtype = DType::F32, .shape = negative}};
  EXPECT_THAT([&] { layer.launch(inputs, nullptr); }, refused("negative or too large"));
}

template <typename Options>
auto mapping(const Options& options) {
  return [options] { to_activation(options); };
}

void expect_refused(const FusedBiasActOptions& options, const std::string& cause) {
  EXPECT_THAT(mapping(options), refused(cause));
}

FusedBiasActOptions quantized(float low, float high, FusedBiasActOptions options = {.cols = 4}) {
  options.quant_scale = 0.5;
  options.quant_min_bound = low;
  options.quant_max_bound = high;
  return options;
}

FusedBiasActOptions from_integers() {
  return {.x_dtype = DType::I32, .cols = 4, .dequant_scales = true, .compute_dtype = "bf16"};
}

TEST(PaddleMapping, ChoosesTheOutputDtype) {
  const auto dtype = [](const FusedBiasActOptions& options) {
    return to_activation(options).op.y_dtype();
  };
  EXPECT_EQ(dtype({.cols = 4, .quant_scale = 0, .quant_max_bound = 127}), DType::F16);
  EXPECT_EQ(dtype(quantized(-127, 127)), DType::I8);
  EXPECT_EQ(dtype(quantized(-448, 448)), DType::F8E4M3);
  EXPECT_EQ(dtype(quantized(-8, 7)), DType::I8);
  EXPECT_EQ(dtype(from_integers()), DType::BF16);
  EXPECT_EQ(dtype(quantized(-128, 127, from_integers())), DType::I8);
}

TEST(PaddleMapping, MultipliesTheScaleByTheBoundAndRoundsOnce) {
  const auto [op, quantization] = to_activation(quantized(-8, 7));
  EXPECT_EQ(op.rounding, Rounding::Once);
  EXPECT_EQ(quantization.multiplier, 3.5);
  EXPECT_EQ(quantization.min_bound, -8.0F);
  EXPECT_EQ(quantization.max_bound, 7.0F);
}

TEST(PaddleMapping, RefusesWhatPaddleDoes) {
  expect_refused({.cols = 0}, "x has 0 columns");
  expect_refused({.cols = 3, .act_method = "swiglu"}, "swiglu needs an even number");
  expect_refused({.cols = 3, .act_method = "geglu"}, "geglu needs an even number");
  expect_refused({.cols = 4, .act_method = "silu"}, "act_method is 'silu'");
  expect_refused({.x_dtype = DType::I32, .cols = 4, .dequant_scales = true},
                 "compute_dtype must be fp32, fp16 or bf16");
  expect_refused({.cols = 4, .compute_dtype = "bf16"}, "compute_dtype is 'bf16', but x is f16");
  expect_refused({.x_dtype = DType::I8, .cols = 4}, "x is i8");
}

TEST(PaddleMapping, RefusesWhatPaddleLeavesUndefined) {
  expect_refused({.cols = 4, .shift = true}, "shift is given without smooth");
  expect_refused({.cols = 4, .smooth = true}, "smooth is given without shift");
  expect_refused({.x_dtype = DType::I32, .cols = 4, .compute_dtype = "fp16"},
                 "needs dequant_scales");
  expect_refused({.cols = 4, .dequant_scales = true}, "only with i32");
  expect_refused({.cols = 4, .compute_dtype = "half"}, "compute_dtype is 'half'");
  expect_refused({.cols = 4, .quant_scale = kNan}, "quant_scale is NaN");
  expect_refused({.cols = 4, .quant_scale = 1e38F, .quant_max_bound = 127}, "overflows");
  expect_refused(quantized(-448, 448, {.cols = 4, .shift = true, .smooth = true}), "fp8 output");
  expect_refused(quantized(-448, 448, from_integers()), "from -128 to 127");
  expect_refused(quantized(-129, 127), "from -128 to 127");
  expect_refused(quantized(-127, 126.5), "must be integers");
  expect_refused(quantized(-500, 448), "fp8 ends at -448");
  expect_refused(quantized(127, 127), "must be below quant_max_bound");
  expect_refused(quantized(0, 0), "quant_max_bound is 0");
}

// FastDeploy.

TEST_P(Peers, FastDeployNames) {
  expect_close(silu_and_mul({}, {.act_method = "SiLU"}), {2.193176F, -0.1192029F});
  expect_close(silu_and_mul({}, {.act_method = "GeGLU"}), {2.524034F, -0.02275014F});
  expect_close(silu_and_mul({}, {}), {0.8413447F, -0.04550028F, 2.995950F, 0.3457312F});
}

TEST_P(Peers, FastDeployFp8DropsScalesAndSmoothing) {
  const HostInputs inputs{.bias = example_bias(),
                          .dequant_scales = example_bias(),
                          .shift = example_shift(),
                          .smooth = example_smooth()};
  const Tensor y = silu_and_mul(
      inputs,
      {.act_method = "silu", .quant_scale = 0.125, .quant_config = {"wfp8afp8", 1, 448, -448}});
  EXPECT_THAT(elements<std::uint8_t>(y), ElementsAre(0x71, 0xDF));
}

TEST_P(Peers, FastDeployOtherConfigsKeepSmoothing) {
  const HostInputs inputs{
      .bias = example_bias(), .shift = example_shift(), .smooth = example_smooth()};
  const Tensor y = silu_and_mul(
      inputs, {.act_method = "silu", .quant_scale = 0.125, .quant_config = {"w8a8", 0, 127, -127}});
  EXPECT_THAT(ranks(y), ElementsAre(94, -4));
}

TEST_P(Peers, FastDeployBiasAfterTheActivation) {
  const SiluAndMulOptions options{.act_method = "silu", .bias_after_activation = true};
  expect_close(silu_and_mul({.bias = vector_of({0.5, 1})}, options), {2.693176F, 0.8807971F});
  EXPECT_THAT([&] { silu_and_mul({.bias = example_bias()}, options); },
              refused("bias has the shape [4], but must be [2]"));
}

TEST(FastDeployMapping, Refuses) {
  using Options = SiluAndMulOptions;
  EXPECT_THAT(mapping(Options{.cols = 4, .quant_scale = 1}), refused("quant_max_bound is 0"));
  EXPECT_THAT(mapping(Options{.default_dtype = DType::I8, .cols = 4}), refused("dtype is i8"));
  EXPECT_THAT(mapping(Options{.cols = 4, .act_method = "Tanh"}), refused("'tanh'"));
  const Options both{
      .cols = 4, .bias = true, .shift = true, .smooth = true, .bias_after_activation = true};
  EXPECT_THAT(mapping(both), refused("bias_after_activation does not go with shift"));
}

// vLLM.

TEST_P(Peers, VllmActivations) {
  const Floats gelu_tanh = {0.8411920F, -0.04540231F, 2.996363F, 0.3457140F};
  const std::map<std::string, Floats> examples = {
      {"silu_and_mul", {2.193176F, -0.1192029F}},
      {"mul_and_silu", {2.857722F, -0.6224594F}},
      {"gelu_and_mul", {2.524034F, -0.02275014F}},
      {"gelu_tanh_and_mul", {2.523576F, -0.02270115F}},
      {"fatrelu_and_mul", {3, 0}},
      {"swigluoai_and_mul", {-0.8457958F, 4.472893F}},
      {"gelu_new", gelu_tanh},
      {"gelu_fast", gelu_tanh},
      {"gelu_tanh", gelu_tanh},
      {"gelu_quick", {0.8457958F, -0.06434137F, 2.981929F, 0.3503884F}},
      {"relu2", {1, 0, 9, 0.25}},
  };
  for (const auto& [name, expected] : examples) {
    SCOPED_TRACE(name);
    expect_close(activate(Formula::named(name)), expected);
  }
}

TEST_P(Peers, VllmThresholdIsStrict) {
  const Floats threshold = {1};
  const Tensor y =
      activate(Formula::named("fatrelu_and_mul"), example_x(), {.parameters = threshold});
  EXPECT_THAT(y.to_floats(), ElementsAre(0, 0));
}

TEST_P(Peers, VllmLimitLeavesTheGateOpenBelow) {
  const Tensor y = activate(Formula::named("swigluoai_and_mul"), row_of({9, -9, -9, 9}));
  EXPECT_THAT(y.to_floats(),
              ElementsAre(FloatNear(-41.99972F, 2e-5F), FloatNear(-1.602542e-05F, 1e-9F)));
}

TEST_P(Peers, VllmStaticFp8) {
  const Tensor y =
      activate(Formula::named("silu_and_mul"), example_x(),
               {.quantization = {.multiplier = 1 / 0.01F}}, Quantization{.dtype = DType::F8E4M3});
  EXPECT_THAT(elements<std::uint8_t>(y), ElementsAre(0x76, 0xD4));
}

TEST_P(Peers, VllmPerTokenFp8) {
  const Tensor scale = result(DType::F32, {1}, [&](void* scales) {
    const Tensor y = activate(Formula::named("silu_and_mul"), example_x(),
                              {.quantization = {.scales = static_cast<float*>(scales)}},
                              Quantization{.dtype = DType::F8E4M3, .mode = ScaleMode::PerRow});
    EXPECT_THAT(elements<std::uint8_t>(y), ElementsAre(0x7E, 0xDC));
  });
  EXPECT_THAT(scale.to_floats(), ElementsAre(FloatNear(0.004895482F, 5e-9F)));
}

TEST_P(Peers, Fp8RoundsTiesToEven) {
  const Tensor x = row_of({1, 448, 0x1p-6, 0x1p-9, 0x1p-10, 17, 19, -0.3F});
  const Tensor y = activate(Formula::parse("x"), x, {}, Quantization{.dtype = DType::F8E4M3});
  EXPECT_THAT(elements<std::uint8_t>(y),
              ElementsAre(0x38, 0x7E, 0x08, 0x01, 0x00, 0x58, 0x5A, 0xAA));
}

// TensorRT-LLM.

TEST_P(Peers, TensorRtGemv) {
  const auto half = [](const Floats& values) { return vector_of(values, DType::F16); };
  const WeightType type{
      .n = 1, .k = 2, .format = {.group = kPerChannel, .offset_dtype = DType::F16}};
  // The signed codes 3 and -2, plus 8.
  const Weights weights(type, {0x6B}, f16_bytes({0.5}), {}, f16_bytes({0.25}));
  const GemvKernel kernel(device(), {.weights = type, .bias = true, .x_scale = true},
                          {.max_rows = 1});
  const Buffer packed = kernel.upload(weights);
  const Tensor out = result(DType::F16, {1}, [&](void* y) {
    kernel.launch({.x = upload(half({1, 2})),
                   .weights = packed.data(),
                   .bias = upload(half({1})),
                   .y = y,
                   .alpha = 2,
                   .x_scale = upload(half({0.5, 2}))});
  });
  EXPECT_THAT(out.to_floats(), ElementsAre(-3.25));
}

}  // namespace
}  // namespace kiln::paddle
