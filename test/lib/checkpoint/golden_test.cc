// The importers against what upstream code decodes. test/data/README.md gives the origins.

#include <cmath>

#include <gmock/gmock.h>

#include "kiln/checkpoint.h"
#include "kiln/kernel.h"

#include "lib/checkpoint/catalog.h"
#include "lib/io/safetensors.h"
#include "lib/io/tensor_file.h"
#include "test/support/data_dir.h"
#include "test/support/device_test.h"
#include "test/support/environment.h"
#include "test/support/files.h"
#include "test/support/matchers.h"
#include "test/support/product.h"
#include "test/support/same_weights.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using test::data_dir;

struct Golden {
  std::string name;
  Weights weights;
  io::Tensor expected;  // [N, K], or [experts, N, K]
};

std::vector<fs::path> golden_directories() {
  std::vector<fs::path> directories;
  for (const std::string& name : test::names_in(data_dir() / "checkpoints"))
    directories.push_back(data_dir() / "checkpoints" / name);
  return directories;
}

std::vector<Golden> directories() {
  std::vector<Golden> sets;
  for (const fs::path& directory : golden_directories()) {
    sets.push_back({directory.filename(), Checkpoint(directory).weights("layer"),
                    io::read_tensor((directory / "expected.safetensors").string())});
  }
  return sets;
}

// Where the widened form of a layer differs, it is a set of its own.
std::vector<Golden> gguf_layers() {
  std::vector<Golden> sets;
  for (const auto& [file, values] : {std::pair("blocks.gguf", "expected.safetensors"),
                                     {"more_blocks.gguf", "more_expected.safetensors"},
                                     {"mixed.gguf", "mixed_expected.safetensors"}}) {
    const Checkpoint native(data_dir() / "gguf" / file, WeightForm::Native);
    const Checkpoint widened(data_dir() / "gguf" / file);
    const io::SafetensorsFile expected(data_dir() / "gguf" / values);
    for (const std::string& name : expected.tensors().names()) {
      if (native.info(name).dtype) continue;
      sets.push_back({name, native.weights(name), expected.tensor(name)});
      if (widened.info(name).type != native.info(name).type)
        sets.push_back({name + " widened", widened.weights(name), expected.tensor(name)});
    }
  }
  return sets;
}

std::vector<Golden> buffers() {
  using enum WeightOnlyLayout;
  std::vector<Golden> sets;
  const auto add = [&](const char* name, const std::string& stem, const std::string& codes,
                       WeightOnlyLayout layout) {
    const io::SafetensorsFile file(data_dir() / "weight_only" / name);
    const io::Tensor expected = file.tensor(stem + ".dequant").transposed();
    const io::Tensor scales = file.tensor(stem + ".scale");
    const WeightType type{expected.shape()[0],
                          expected.shape()[1],
                          {.bits = stem.find("int4") == std::string::npos ? 8 : 4,
                           .group = scales.shape().size() == 2 ? 64 : kPerChannel,
                           .scale_dtype = scales.dtype()}};
    sets.push_back(
        {stem + codes,
         import_weight_only(type, layout, file.tensor(stem + codes).bytes(), scales.bytes()),
         expected});
  };
  for (const char* stem : {"int4", "int8"}) {
    for (const auto& [codes, layout] :
         {std::pair(".sm70", Sm70), {".sm80", Sm80}, {".sm90", Sm90}}) {
      add("fastertransformer.safetensors", stem, codes, layout);
    }
  }
  for (const auto& [stem, layout] : {std::pair("f16.int4.ch.sm70", Sm70),
                                     {"f16.int4.g64.sm80", Sm80},
                                     {"f16.int8.ch.sm80", Sm80},
                                     {"bf16.int8.g64.sm90", Sm80}}) {
    add("paddle_weight_quantize.safetensors", stem, ".weight", layout);
  }
  return sets;
}

std::vector<Golden> golden_sets() {
  std::vector<Golden> sets = directories();
  for (const auto& more : {gguf_layers(), buffers()})
    sets.insert(sets.end(), more.begin(), more.end());
  EXPECT_EQ(sets.size(), 41 + 47 + 10);
  return sets;
}

void expect_matrix(std::span<const float> values, const io::Tensor& expected) {
  EXPECT_EQ(io::Tensor::from_floats(expected.dtype(), expected.shape(), values).to_floats(),
            expected.to_floats());
}

void expect_golden(std::span<const float> values, const Golden& set) {
  if (set.name != "modelopt_nvfp4") return expect_matrix(values, set.expected);
  // ModelOpt rounds the product of the two scales, and then the weight. Kiln rounds once.
  const std::vector<float> expected = set.expected.to_floats();
  ASSERT_EQ(values.size(), expected.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    EXPECT_THAT(values[i], testing::AnyOf(expected[i], std::nextafter(expected[i], values[i])));
}

TEST(Golden, MatchesOnTheHost) {
  for (const Golden& set : golden_sets()) {
    SCOPED_TRACE(set.name);
    const WeightType& type = set.weights.type();
    io::Shape shape = {type.n, type.k};
    if (type.experts > 1) shape.insert(shape.begin(), type.experts);
    ASSERT_EQ(shape, set.expected.shape());
    expect_golden(set.weights.dequantize(), set);
  }
}

TEST(Golden, FormatsHaveNoPartThatTheyDoNotNeed) {
  const auto format = [](const char* name) {
    return Checkpoint(data_dir() / "checkpoints" / name).info("layer").type.value().format;
  };
  EXPECT_EQ(format("gptq_int4_sym"), (WeightFormat{.group = 32}));
  EXPECT_EQ(format("gptq_int4_asym_actorder"),
            (WeightFormat{.group = 32, .zero_point = true, .ordered = true}));
  EXPECT_EQ(format("nf4_nested"), WeightFormat::named("nf4"));
}

TEST(Golden, AConvertedFileReloadsToTheSameBits) {
  const test::TempDir dir;
  std::vector<fs::path> sources = golden_directories();
  for (const char* file : {"blocks.gguf", "more_blocks.gguf", "mixed.gguf"})
    sources.push_back(data_dir() / "gguf" / file);
  for (const fs::path& path : sources) {
    checkpoint::convert(checkpoint::open_catalog(path), dir / "converted");
    for (const WeightForm form : {WeightForm::Native, WeightForm::Widened}) {
      const Checkpoint source(path, form);
      const Checkpoint converted(dir / "converted", form);
      ASSERT_EQ(converted.names(), source.names());
      EXPECT_EQ(converted.metadata(), source.metadata());
      for (const std::string& name : source.names()) {
        if (source.info(name).dtype) continue;
        EXPECT_TRUE(test::same_bits(converted.weights(name), source.weights(name))) << path << name;
      }
    }
  }
  for (const auto& [name, weights, expected] : buffers()) {
    weights.save(dir / "saved");
    EXPECT_TRUE(test::same_bits(Weights::load(dir / "saved"), weights)) << name;
  }
}

TEST(Golden, AMixedModelOpensWholeAndSoDoItsWeightsFiles) {
  const io::SafetensorsFile expected(data_dir() / "gguf/mixed_expected.safetensors");
  for (const char* file :
       {"gguf/mixed.gguf", "weights/mixed_v1.safetensors", "weights/mixed_v2.safetensors"}) {
    const Checkpoint checkpoint(data_dir() / file);
    ASSERT_EQ(checkpoint.names(), expected.tensors().names());
    for (const std::string& name : checkpoint.names()) {
      SCOPED_TRACE(name);
      EXPECT_EQ(checkpoint.info(name).shape, expected.tensor(name).shape());
      if (checkpoint.info(name).type) {
        expect_matrix(checkpoint.weights(name).dequantize(), expected.tensor(name));
        continue;
      }
      const auto [dtype, shape, data] = checkpoint.tensor(name);
      const std::span bytes(data.get(), io::byte_count(shape, size_of(dtype)));
      expect_matrix(io::Tensor(dtype, shape, bytes, data).to_floats(), expected.tensor(name));
    }
  }
}

TEST(Golden, FilesOfVersion2HoldStacksAndSharedScales) {
  for (const std::string name : {"mlx_experts", "modelopt_nvfp4", "modelopt_fp8_block"}) {
    const Weights stored =
        Checkpoint(data_dir() / "weights" / (name + "_v2.safetensors")).weights("layer");
    const Weights source = Checkpoint(data_dir() / "checkpoints" / name).weights("layer");
    EXPECT_EQ(stored.type(), source.type());
    EXPECT_EQ(stored.dequantize(), source.dequantize()) << name;
  }
}

TEST(Golden, TheReleasedCallGivesTheArraysThatTheFirstReleaseStored) {
  const Checkpoint stored(data_dir() / "weights/mixed_v1.safetensors");
  const Checkpoint checkpoint(data_dir() / "gguf/mixed.gguf");
  for (const std::string& name : stored.names()) {
    if (stored.info(name).dtype) continue;
    EXPECT_TRUE(test::same_bits(checkpoint.weights(name), stored.weights(name))) << name;
  }
}

TEST(Golden, NpyFilesHoldTheSameMatrix) {
  const auto read = [](const char* name) {
    return io::read_tensor((data_dir() / "npy" / name).string());
  };
  const std::vector<float> matrix = {0, 1, 2, 3, 4, 5};
  EXPECT_EQ(read("f4_v1.npy").to_floats(), matrix);
  EXPECT_EQ(read("f2_v2.npy").to_floats(), matrix);
  const auto same_bytes = [](const io::Tensor& tensor, const auto& values) {
    return tensor.shape() == io::Shape{2, 3} &&
           std::ranges::equal(tensor.bytes(), std::as_bytes(std::span(values)));
  };
  EXPECT_TRUE(same_bytes(read("i1_v3.npy"), std::array<std::int8_t, 6>{0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(same_bytes(read("i4_fortran.npy"), std::array<std::int32_t, 6>{0, 1, 2, 3, 4, 5}));
}

class GoldenOnDevice : public test::OnDevice {
 protected:
  // With f16 activations, which is what takes a GPU's tensor cores.
  void expect_match(const Golden& set) const {
    const WeightType& type = set.weights.type();
    const auto& [n, k, format] = type;
    const Gemv op{.weights = type, .dtype = DType::F16, .output_dtype = DType::F32};
    const GemvKernel gemv(device(), op, {.max_rows = 1});
    const DequantizeKernel dequantize(device(), {.gemv = op, .dtype = DType::F32},
                                      {.family = gemv.info()[0].family});
    const Buffer packed = gemv.upload(set.weights);

    std::vector<float> x(k);
    for (std::int64_t j = 0; j < k; ++j) x[j] = static_cast<float>(j * j * 37 % 101 - 50) / 32;
    const Buffer input(device(), io::Tensor::from_floats(DType::F16, {k}, x).bytes());
    const Buffer matrix(device(), type.experts * n * k * sizeof(float));
    const Buffer output(device(), type.experts * n * sizeof(float));
    for (std::int64_t expert = 0; expert < type.experts; ++expert) {
      dequantize.launch({.weights = packed.data(),
                         .matrix = static_cast<float*>(matrix.data()) + expert * n * k,
                         .expert = expert});
      gemv.launch({.rows = 1,
                   .x = input.data(),
                   .weights = packed.data(),
                   .y = static_cast<float*>(output.data()) + expert * n,
                   .expert = expert});
    }
    const std::vector<float> w = test::download(matrix);
    expect_golden(w, set);

    // An entry of a table may be rounded to f16, and on tensor cores so may a code of Q6_K times
    // its scale, which has 12 bits. All else is a sum in f32.
    const bool rounds =
        format.encoding == Encoding::Table ||
        (format == WeightFormat::named("q6_k") && gemv.info()[0].family == Family::TensorCore);
    const double allowed = rounds ? 0x1p-11 + 1e-5 : 1e-5;
    const std::vector<float> y = test::download(output);
    for (std::int64_t row = 0; row < type.experts * n; ++row) {
      double sum = 0;
      double magnitude = 0;
      for (std::int64_t j = 0; j < k; ++j) {
        sum += double{x[j]} * w[row * k + j];
        magnitude += std::abs(double{x[j]} * w[row * k + j]);
      }
      EXPECT_NEAR(y[row], sum, allowed * magnitude) << "row " << row;
    }
  }
};

TEST_P(GoldenOnDevice, MatchesThroughDequantizeAndAGemv) {
  for (const Golden& set : golden_sets()) {
    SCOPED_TRACE(set.name);
    expect_match(set);
  }
}

INSTANTIATE_TEST_SUITE_P(Checkpoint, GoldenOnDevice, testing::Values("cpu", "sim:h100", "cuda:0"),
                         test::spec_name);

}  // namespace
}  // namespace kiln
