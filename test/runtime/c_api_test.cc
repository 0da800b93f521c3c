#include "kiln/c_api.h"

#include <algorithm>
#include <array>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "kiln/dlpack.h"

#include "lib/io/safetensors.h"
#include "test/support/data_dir.h"
#include "test/support/environment.h"
#include "test/support/matchers.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Numbers = std::vector<std::int64_t>;

constexpr DLDataType kF32 = {kDLFloat, 32, 1};

template <typename T>
struct HostTensor {
  HostTensor(std::vector<T> elements, Numbers extents, Numbers steps = {})
      : values(std::move(elements)), shape(std::move(extents)), strides(std::move(steps)) {}
  HostTensor(const HostTensor&) = delete;

  std::vector<T> values;
  Numbers shape;
  Numbers strides;
  DLTensor view = {values.data(),
                   {kDLCPU, 0},
                   static_cast<int>(shape.size()),
                   {std::is_same_v<T, float> ? kDLFloat
                    : std::is_signed_v<T>    ? kDLInt
                                             : kDLUInt,
                    8 * sizeof(T), 1},
                   shape.data(),
                   strides.empty() ? nullptr : strides.data(),
                   0};
};

void expect_status(KilnStatus status, KilnStatus expected, const std::string& cause) {
  EXPECT_EQ(status, expected) << cause;
  EXPECT_THAT(kiln_last_error(), HasSubstr(cause));
}

void expect_ok(KilnStatus status) { ASSERT_EQ(status, KILN_OK) << kiln_last_error(); }

// Each row of its matrix reaches 7, so int4 holds it exactly.
class CApi : public testing::Test {
 protected:
  CApi() {
    const HostTensor<float> matrix({7, -1, 2, 0, 3, -7}, {2, 3});
    KilnGemvOperation op = kiln_gemv_operation();
    op.dtype = kF32;
    op.bias = 1;
    std::size_t size = 0;
    expect_ok(kiln_device_open("cpu", 1, &device));
    expect_ok(kiln_weights_quantize(&matrix.view, nullptr, &weights));
    expect_ok(kiln_gemv_create(device, weights, &op, nullptr, &gemv));
    expect_ok(kiln_gemv_packed_size(gemv, &size));
    packed.emplace(std::vector<std::uint8_t>(size), Numbers{static_cast<std::int64_t>(size)});
    expect_ok(kiln_gemv_pack(gemv, weights, packed->values.data(), size));
  }
  ~CApi() override {
    kiln_gemv_release(gemv);
    kiln_weights_release(weights);
    kiln_device_release(device);
  }

  KilnStatus launch(const DLTensor& x) {
    KilnGemvArgs args = kiln_gemv_args();
    args.x = &x;
    args.weights = &packed->view;
    args.bias = &bias.view;
    args.y = &y.view;
    return kiln_gemv_launch(gemv, &args);
  }

  KilnDevice* device = nullptr;
  KilnWeights* weights = nullptr;
  KilnGemv* gemv = nullptr;
  std::optional<HostTensor<std::uint8_t>> packed;
  HostTensor<float> bias{{100, 200}, {2}};
  HostTensor<float> y{std::vector<float>(4), {2, 2}};
};

TEST_F(CApi, AKernelOutlivesItsDeviceAndTakesStridedRowsAtAnOffset) {
  kiln_device_release(std::exchange(device, nullptr));
  kiln_weights_release(std::exchange(weights, nullptr));
  HostTensor<float> x({9, 1, 1, 1, 9, 0, 1, 0}, {1, 2, 1, 3}, {77, 4, 0, 1});
  x.view.byte_offset = sizeof(float);
  expect_ok(launch(x.view));
  EXPECT_THAT(y.values, ElementsAre(108, 196, 99, 203));
}

TEST_F(CApi, RefusesATensorThatDoesNotMatch) {
  const std::vector<float> room(64);
  const auto expect_refused = [&](const HostTensor<float>& x, const std::string& cause) {
    expect_status(launch(x.view), KILN_INVALID_ARGUMENT, cause);
  };
  expect_refused({room, {2, 4}}, "x has the shape [2, 4], but its last dimension must be 3");
  expect_refused({room, {3, 3}}, "y has the shape [2, 2], but must have 3 rows");
  expect_refused({room, {}}, "x has no dimensions");
  expect_refused({room, {-2, 3}}, "impossible shape");
  for (const Numbers& strides : {Numbers{1, 2}, Numbers{0, 1}, Numbers{-3, 1}}) {
    expect_refused({room, {2, 3}, strides}, "pass a contiguous copy");
  }
  expect_refused({room, {2, 2, 3}, {7, 3, 1}}, "evenly spaced");

  HostTensor<float> x(room, {2, 3});
  x.view.dtype.bits = 64;
  expect_refused(x, "x is f64, but must be f32");
  x.view.device = {kDLCUDA, 1};
  expect_refused(x, "x is on cuda:1, but must be on the host");
  EXPECT_THAT(y.values, testing::Each(0));
}

TEST_F(CApi, DequantizesAndActivates) {
  KilnDequantize* dequantize = nullptr;
  const HostTensor<float> matrix(std::vector<float>(6), {2, 3});
  expect_ok(kiln_dequantize_create(gemv, kF32, &dequantize));
  expect_ok(kiln_dequantize_launch(dequantize, &packed->view, &matrix.view, nullptr));
  kiln_dequantize_release(dequantize);
  EXPECT_THAT(matrix.values, ElementsAre(7, -1, 2, 0, 3, -7));

  KilnActivationOperation op = kiln_activation_operation();
  op.formula = "relu(x) * 127";
  op.cols = 3;
  op.dtype = kF32;
  op.quantized_dtype = {kDLInt, 8, 1};
  op.scale_group = -1;
  const HostTensor<std::int8_t> codes(std::vector<std::int8_t>(6), {2, 3});
  const HostTensor<float> scales({0, 0}, {2, 1});
  KilnActivationArgs args = kiln_activation_args();
  args.x = &matrix.view;
  args.y = &codes.view;
  args.scales = &scales.view;
  KilnActivation* activation = nullptr;
  expect_ok(kiln_activation_create(device, &op, nullptr, &activation));
  expect_ok(kiln_activation_launch(activation, &args));
  kiln_activation_release(activation);
  EXPECT_THAT(codes.values, ElementsAre(127, 0, 36, 0, 127, 0));
  EXPECT_THAT(scales.values, ElementsAre(7, 3));
}

TEST(CApiFormula, IsANameOnlyIfItIsOneWord) {
  KilnDevice* sim = nullptr;
  ASSERT_EQ(kiln_device_open("sim", 0, &sim), KILN_OK);
  for (const auto& [formula, status] :
       {std::pair{"x > 0", KILN_OK}, {" x", KILN_OK}, {"relux", KILN_INVALID_ARGUMENT}}) {
    KilnActivationOperation op = kiln_activation_operation();
    op.formula = formula;
    op.cols = 2;
    KilnActivation* activation = nullptr;
    EXPECT_EQ(kiln_activation_create(sim, &op, nullptr, &activation), status) << formula;
    kiln_activation_release(activation);
  }
  kiln_device_release(sim);
}

TEST(Dlpack, ArgumentsThatLackTheirDefaultsAreRefused) {
  const Device sim = Device::open("sim");
  EXPECT_THAT([&] { dlpack::launch(GemvKernel(sim, {{16, 16}}, {.max_rows = 1}), {}); },
              ThrowsError(ErrorCode::InvalidArgument, "kiln_gemv_args()"));
  EXPECT_THAT([&] { dlpack::launch(ActivationKernel(sim, {.cols = 2}), {}); },
              ThrowsError(ErrorCode::InvalidArgument, "kiln_activation_args()"));
}

TEST_F(CApi, ReadsAndWritesWeights) {
  const TempDir folder;
  KilnWeights* joined = nullptr;
  const std::array parts = {weights, weights};
  expect_ok(kiln_weights_concat_outputs(parts.data(), parts.size(), &joined));
  expect_ok(kiln_weights_save(joined, (folder / "w.safetensors").c_str()));
  kiln_weights_release(joined);
  std::int64_t n = 0;
  std::int64_t k = 0;
  expect_ok(kiln_weights_load((folder / "w.safetensors").c_str(), &joined));
  expect_ok(kiln_weights_shape(joined, &n, &k));
  kiln_weights_release(joined);
  EXPECT_THAT((Numbers{n, k}), ElementsAre(4, 3));

  KilnCheckpoint* checkpoint = nullptr;
  const char* const* names = nullptr;
  std::size_t count = 0;
  expect_ok(kiln_checkpoint_open((data_dir() / "checkpoints/awq_gemm").c_str(), &checkpoint));
  expect_ok(kiln_checkpoint_layers(checkpoint, &names, &count));
  ASSERT_GT(count, 0);
  expect_ok(kiln_checkpoint_weights(checkpoint, names[count - 1], &joined));
  kiln_weights_release(joined);
  kiln_checkpoint_release(checkpoint);
}

TEST_F(CApi, ACheckpointGivesItsMetadataAndItsPlainTensors) {
  const auto path = data_dir() / "gguf/mixed.gguf";
  KilnCheckpoint* checkpoint = nullptr;
  KilnResult* result = nullptr;
  std::vector<std::byte> bytes;
  const auto take_json = [&] {
    const char* text = nullptr;
    const void* data = nullptr;
    std::size_t size = 0;
    expect_ok(kiln_result_read(result, &text, &data, &size));
    bytes.assign(static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + size);
    const auto json = nlohmann::json::parse(text);
    kiln_result_release(result);
    return json;
  };
  expect_ok(kiln_checkpoint_open(path.c_str(), &checkpoint));
  expect_ok(kiln_checkpoint_metadata(checkpoint, &result));
  EXPECT_TRUE(take_json().at("general.architecture").is_string());

  expect_ok(kiln_checkpoint_entries(checkpoint, &result));
  const auto entries = take_json();
  const auto plain = std::ranges::find_if(entries, [](auto& e) { return e["dtype"] == "f32"; });
  ASSERT_NE(plain, entries.end());
  const std::string name = plain->at("name");
  expect_ok(kiln_checkpoint_tensor(checkpoint, name.c_str(), &result));
  expect_status(kiln_checkpoint_tensor(checkpoint, "absent", &result), KILN_INVALID_ARGUMENT,
                "absent");
  kiln_checkpoint_release(checkpoint);

  const io::Tensor expected =
      io::SafetensorsFile(data_dir() / "gguf/mixed_expected.safetensors").tensor(name);
  EXPECT_EQ(take_json().at("shape"), expected.shape());
  EXPECT_THAT(bytes, testing::ElementsAreArray(expected.bytes()));
}

TEST_F(CApi, EachFailureHasItsStatusAndLeavesTheResultAlone) {
  KilnDevice* const open = device;
  KilnGemv* const compiled = gemv;
  KilnWeights* loaded = nullptr;
  KilnBuffer* buffer = nullptr;
  void* data = nullptr;
  expect_status(kiln_device_open(nullptr, 0, &device), KILN_INVALID_ARGUMENT, "name is null");
  expect_status(kiln_device_open("cpu", 0, nullptr), KILN_INVALID_ARGUMENT, "is null");
  expect_status(kiln_device_open("hip:63", 0, &device), KILN_UNAVAILABLE, "");
  expect_status(kiln_weights_load("absent.safetensors", &loaded), KILN_IO_ERROR, "absent");
  expect_status(kiln_gemv_launch(gemv, nullptr), KILN_INVALID_ARGUMENT, "x is null");
  EXPECT_NE(kiln_buffer_allocate(device, SIZE_MAX / 2, &buffer, &data), KILN_OK);

  KilnGemvOperation op = kiln_gemv_operation();
  op.activation = "swish";
  expect_status(kiln_gemv_create(device, weights, &op, nullptr, &gemv), KILN_INVALID_ARGUMENT,
                "unknown activation 'swish'");
  op.size += 8;
  expect_status(kiln_gemv_create(device, weights, &op, nullptr, &gemv), KILN_UNSUPPORTED,
                "newer than this library");
  op.size = 0;
  expect_status(kiln_gemv_create(device, weights, &op, nullptr, &gemv), KILN_INVALID_ARGUMENT,
                "function of defaults");
  EXPECT_EQ(device, open);
  EXPECT_EQ(gemv, compiled);
  std::jthread([] { EXPECT_STREQ(kiln_last_error(), ""); }).join();
}

struct CResult {
  nlohmann::json json;
  std::vector<std::uint8_t> bytes;
};

template <typename Function, typename... Arguments>
CResult result_of(Function function, Arguments... arguments) {
  KilnResult* handle = nullptr;
  const char* json = "null";
  const void* bytes = nullptr;
  std::size_t size = 0;
  expect_ok(function(arguments..., &handle));
  expect_ok(kiln_result_read(handle, &json, &bytes, &size));
  const auto* const first = static_cast<const std::uint8_t*>(bytes);
  CResult result{nlohmann::json::parse(json), {first, first + size}};
  kiln_result_release(handle);
  return result;
}

TEST_F(CApi, RunsAnOperationByNamesFromABundle) {
  const TempDir folder;
  const std::string file = folder / "own.bundle";
  const std::string target = result_of(kiln_device_target, device).json.dump();
  const std::string op = nlohmann::json{{"kind", "gemv"},
                                        {"dtype", "f32"},
                                        {"weights", result_of(kiln_weights_type, weights).json}}
                             .dump();
  const char* const text = op.c_str();
  expect_ok(kiln_compile_bundle(&text, 1, target.c_str(), nullptr, file.c_str()));
  KilnCompileOptions options = kiln_compile_options();
  options.bundle_file = file.c_str();
  options.allow_compiling = 0;
  KilnKernel* kernel = nullptr;
  expect_ok(kiln_kernel_create(device, text, &options, &kernel));

  const std::vector<std::uint8_t> bytes = result_of(kiln_kernel_pack, kernel, weights).bytes;
  EXPECT_EQ(result_of(kiln_pack, weights, text, target.c_str(), nullptr).bytes, bytes);
  const HostTensor<std::uint8_t> own(bytes, {std::ssize(bytes)});
  const HostTensor<float> input({1, 1, 1}, {1, 3});
  const HostTensor<float> output({0, 0}, {1, 2});
  std::array<KilnOperand, 4> operands = {{{"y", &output.view, 0},
                                          {"x", &input.view, 0},
                                          {"weights", &own.view, 0},
                                          {"alpha", nullptr, 2}}};
  KilnArgs named = kiln_args();
  named.operands = operands.data();
  named.operand_count = operands.size();
  expect_ok(kiln_kernel_launch(kernel, &named));
  EXPECT_THAT(output.values, ElementsAre(16, -8));
  operands[3].name = "beta";
  expect_status(kiln_kernel_launch(kernel, &named), KILN_INVALID_ARGUMENT, "no operand 'beta'");
  std::size_t size = 1;
  expect_ok(kiln_kernel_workspace_size(kernel, 1, &size));
  EXPECT_EQ(size, 0);
  kiln_kernel_release(kernel);
}

TEST_F(CApi, ReachesAnOperationThatHasNoStruct) {
  KilnKernel* norm = nullptr;
  expect_ok(
      kiln_kernel_create(device, R"({"kind": "norm", "cols": 2, "dtype": "f32"})", nullptr, &norm));
  const HostTensor<float> row({3, -3}, {1, 2});
  const std::array<KilnOperand, 3> operands = {
      {{"x", &row.view, 0}, {"y", &row.view, 0}, {"epsilon", nullptr, 7}}};
  KilnArgs named = kiln_args();
  named.operands = operands.data();
  named.operand_count = operands.size();
  expect_ok(kiln_kernel_launch(norm, &named));
  EXPECT_THAT(row.values, testing::Pointwise(testing::FloatEq(), {0.75F, -0.75F}));
  kiln_kernel_release(norm);
}

TEST(CApiByName, HasTheViewOfACompiler) {
  const char* const op = R"({"kind": "gemv", "weights": {"n": 512, "k": 256}})";
  KilnCompileOptions options = kiln_compile_options();
  options.max_rows = 1;
  EXPECT_EQ(result_of(kiln_operands, op).json.at(0).at("cols"), 256);
  EXPECT_EQ(result_of(kiln_supports, op, "h100", &options).json.at("family"), "tensor-core");
  options.family = "tensor-core";
  EXPECT_THAT(
      result_of(kiln_supports, op, "cuda:sm_75", &options).json.at("reason").get<std::string>(),
      HasSubstr("the portable family can"));

  options.family = nullptr;
  options.choices = R"({"tiles": 16})";
  EXPECT_EQ(result_of(kiln_schedule, op, "x86:avx2", &options).json.at(0).at("choices").at("tiles"),
            16);
  const CResult binary = result_of(kiln_compile, op, "x86:avx2", &options);
  EXPECT_EQ(binary.json.at("geometry").at("blocks_x"), 4);
  EXPECT_THAT(std::span(binary.bytes).subspan(1, 3), ElementsAre('E', 'L', 'F'));

  options.tuning_json = "{}";
  KilnResult* none = nullptr;
  expect_status(kiln_schedule(op, "h100", &options, &none), KILN_INVALID_ARGUMENT,
                "not a tuning table");
}

}  // namespace
}  // namespace kiln::test
