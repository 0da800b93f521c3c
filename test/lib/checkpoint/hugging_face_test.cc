// Directories as people have them. Each test edits one of test/data/directories.

#include <gmock/gmock.h>

#include "kiln/checkpoint.h"

#include "lib/checkpoint/catalog.h"
#include "lib/io/file.h"
#include "lib/io/safetensors.h"
#include "test/fuzz/targets.h"
#include "test/support/data_dir.h"
#include "test/support/environment.h"
#include "test/support/files.h"
#include "test/support/matchers.h"
#include "test/support/same_weights.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using test::ThrowsError;
using testing::ElementsAre;

class Directory : public testing::Test {
 protected:
  using Edits = std::vector<std::pair<std::string, std::string>>;

  Checkpoint open(const std::string& sample, const Edits& edits = {}) const {
    std::string text = test::read_file(test::data_dir() / "directories" / (sample + ".txt"));
    for (const auto& [from, to] : edits) text.replace(text.find(from), from.size(), to);
    fuzz::write_directory(text, model);
    return Checkpoint(model);
  }

  void expect_refused(const std::string& sample, const Edits& edits, ErrorCode code,
                      const std::string& cause) const {
    EXPECT_THAT([&] { open(sample, edits).weights("up"); }, ThrowsError(code, cause));
  }

  void expect_refused(ErrorCode code, const std::string& cause) const {
    EXPECT_THAT([&] { Checkpoint{model}; }, ThrowsError(code, cause));
  }

  test::TempDir dir;
  const fs::path model = dir / "modèle 12:30";
};

TEST_F(Directory, ListsParametersAndTellsTheKindsApart) {
  const Checkpoint checkpoint = open("gptq");
  EXPECT_THAT(checkpoint.names(), ElementsAre("up.bias", "up.weight"));
  EXPECT_EQ(checkpoint.info("up.weight").format, "GPTQ");
  EXPECT_THAT(checkpoint.info("up").shape, ElementsAre(8, 32));
  EXPECT_EQ(checkpoint.info("up.bias").dtype, DType::F16);
  EXPECT_THAT([&] { checkpoint.weights("up.bias"); }, ThrowsError(kInvalid, "plain F16 tensor"));
  EXPECT_THAT([&] { checkpoint.tensor("up"); }, ThrowsError(kInvalid, "it is quantised"));
  EXPECT_THAT([&] { checkpoint.info("down"); }, ThrowsError(kInvalid, "no layer 'down'"));
}

TEST_F(Directory, AnExactNameComesBeforeTheShortNameOfALayer) {
  EXPECT_EQ(open("fp8").tensor("up").dtype, DType::F8E4M3);
  const Checkpoint both = open("fp8", {{"down.weight", "up BF16 [4] 1\ndown.weight"}});
  EXPECT_EQ(both.tensor("up").dtype, DType::BF16);
  EXPECT_EQ(both.tensor("up.weight").dtype, DType::F8E4M3);
}

TEST_F(Directory, FilesThatDisagreeWithTheirFormatAreRefusedByName) {
  const auto expect = [&](const char* sample, const char* from, const char* to, const char* cause) {
    EXPECT_NO_THROW(open(sample).weights("up")) << sample;
    const auto read = [&] { open(sample, {{from, to}}).weights("up"); };
    EXPECT_THAT(read, testing::ThrowsMessage<Error>(testing::HasSubstr(cause))) << sample << to;
  };
  expect("fp8", "F32 [2 2]", "F32 [3 3]", "weight_scale_inv");
  expect("fp8", "[3 32] 56", "[3 32] 127", "0x7f");
  expect("fp8", "F8_E4M3", "F8_E5M2", "E5M2");
  expect("fp8", "[2 2] 1065353216", "[2 2] 2139095040", "inf");
  expect("modelopt", "[3 2] 56", "[2 2] 56", "weight_scale");
  expect("modelopt", "NVFP4", "INT4_AWQ", "int4_awq");
  expect("modelopt", "input_scale F32 []", "pre_quant_scale F32 [32]", "pre_quant_scale");
  expect("mxfp4_experts", "[2 3 2] 127", "[2 3 1] 127", "up_scales");
  expect("mxfp4_experts", "[2 3 2] 127", "[2 3 2] 255", "nan");
  expect("mlx", "biases F16 [2 2]", "biases F16 [2 1]", "biases");
  expect("mlx", "U32 [2 6]", "U32 [2 5]", "its row");
  expect("auto_round", "F16 [1 32]", "F16 [1 16]", "up.scales");
  expect("auto_round", R"("int")", R"("mx_fp")", "mx_fp");
  expect("compressed_floats", "[1] 1073741824", "[1] 0", "inf");
  expect("compressed_floats", "up.weight_global_scale", "other.bias", "weight_global_scale");
}

TEST_F(Directory, GivesItsConfigAndItsPlainMatricesAsWeights) {
  const Checkpoint checkpoint =
      open("mlx", {{"up.biases", "head.weight F16 [2 3] 15360\nup.biases"}});
  EXPECT_THAT(checkpoint.metadata(), testing::HasSubstr("mxfp4"));
  EXPECT_EQ(checkpoint.weights("head").type(), (WeightType{2, 3, WeightFormat::named("f16")}));
  EXPECT_THAT(checkpoint.weights("head").dequantize(), testing::Each(1));
  EXPECT_EQ(checkpoint.weights("down").type(),
            (WeightType{2, 32, WeightFormat::named("mxfp4"), 2}));
}

TEST_F(Directory, ATensorOutlivesItsCheckpoint) {
  const DenseTensor bias = open("gptq").tensor("up.bias");
  EXPECT_EQ(bias.data.get()[15], std::byte{0x3c});
}

TEST_F(Directory, ConvertingKeepsTensorsOfAnyDtype) {
  EXPECT_THAT(open("awq").info("positions").reason, testing::HasSubstr("dtype 'I64'"));
  checkpoint::convert(checkpoint::open_catalog(model), dir / "converted");
  const io::StoredTensor kept = io::SafetensorsFile(dir / "converted").tensors().at("positions");
  EXPECT_EQ(kept.dtype, "I64");
  EXPECT_EQ(kept.location[24], std::byte{3});
}

TEST_F(Directory, ConfigsMayBeSpelledAsPeopleDo) {
  const Weights expected = open("gptq").weights("up");
  std::string labels;
  for (int i = 0; i < 1000; ++i) labels += fmt::format(R"("{0}": "LABEL_{0}", )", i);
  for (const auto& [file, text] :
       Edits{{"config.json",
              "\xef\xbb\xbf{\r\n\"quantization_config\": {\"group_size\": 16}\r\n}\r\n"},
             {"config.json",
              R"({"Quantization_Config": {"QUANT_METHOD": "GPTQ", "Group_Size": 16}})"},
             {"config.json", R"({"a": NaN, "b": "\" [Infinity", "c": [-Infinity], )" + labels +
                                 R"("text_config": {"quantization_config": {"group_size": 16}}})"},
             {"quantize_config.json", R"({"bits": 4.0, "group_size": "16", "desc_act": "True"})"},
             {"quant_config.json", R"({"w_bit": 4, "q_group_size": 16, "format": null})"}}) {
    fs::remove(model / "config.json");
    test::write_file(model / file, text);
    EXPECT_TRUE(test::same_bits(Checkpoint(model).weights("up"), expected)) << text;
    fs::remove(model / file);
  }
}

TEST_F(Directory, LinksOddNamesAndUnalignedDataWork) {
  const Weights expected = open("gptq").weights("up");
  std::string bytes = test::read_file(model / "model.safetensors");
  const std::uint64_t header = io::from_little_endian(bytes.substr(0, 8));
  test::write_file(
      dir / "blob",
      bytes.insert(8 + header, " ").replace(0, 8, io::to_little_endian(header + 1, 8)));
  fs::remove(model / "model.safetensors");
  fs::create_symlink("../blob", model / "gptq_model-4bit-16g.safetensors");
  fs::rename(model / "config.json", dir / "other blob");
  fs::create_symlink("../other blob", model / "config.json");
  test::write_file(model / "._gptq_model-4bit-16g.safetensors", "left by macOS");
  for (const fs::path& path : {model, model / "", model / "gptq_model-4bit-16g.safetensors"}) {
    EXPECT_TRUE(test::same_bits(Checkpoint(path).weights("up"), expected)) << path;
  }
  fs::remove(dir / "other blob");
  expect_refused(ErrorCode::Io, "config.json': No such file");
}

TEST_F(Directory, LayersMayDifferInFormat) {
  EXPECT_EQ(open("gptq_dynamic_sharded").info("up").type.value().format.bits, 8);
  const Checkpoint mixed = open("compressed_tensors");
  EXPECT_TRUE(mixed.info("up").type.value().format.ordered);
  const std::vector<float> down = mixed.weights("down").dequantize();
  EXPECT_THAT(std::span(down).last(5), ElementsAre(-63.5, 0, 0.5, 64, 2));
  const Edits unset = {{"[31] 0 1", "[31] -1"}};
  EXPECT_FALSE(open("compressed_tensors", unset).info("up").type.value().format.ordered);
}

TEST_F(Directory, Nf4BlocksMayStraddleRowsOfWholeGroups) {
  const std::vector<float> w = open("nf4").weights("up").dequantize();
  EXPECT_THAT((std::array{w[0], w[63], w[64], w[127], w[128]}), ElementsAre(1, -1, 2, -2, 4));
}

TEST_F(Directory, AGptqZeroPointOfZeroIsReadOnlyIfItsWriterIsKnown) {
  Edits edits = {{"2004318071 305419896", std::to_string(0x98653f27)}};
  expect_refused("gptq", edits, kUnsupported, "GPTQ v1 does not tell apart");
  edits.emplace_back(R"("bits")", R"("meta": {"quantizer": ["gptqmodel:4"]}, "bits")");
  EXPECT_THAT(open("gptq", edits).weights("up").zeros(),
              ElementsAre(8, 8, 3, 3, 0, 0, 5, 5, 6, 6, 7, 7, 9, 9, 10, 10));
}

TEST_F(Directory, WhatKilnLacksIsRefusedByName) {
  const auto lacks = [&](const char* sample, const char* from, const char* to, const char* cause) {
    expect_refused(sample, {{from, to}}, kUnsupported, cause);
  };
  lacks("gptq", R"("bits": 4)", R"("bits": 16)", "16");
  lacks("gptq", R"("bits": 4)", R"("checkpoint_format": "marlin")", "packed as 'marlin'");
  lacks("gptq", R"("bits": 4)", R"("is_marlin_format": true)", "packed as 'marlin'");
  lacks("gptq", R"("gptq")", R"("hqq")", "quantised by 'hqq'");
  lacks("gptq", R"("group_size": 16)", R"("group_size": 24)", "group size is 24");
  lacks("gptq", "[32] 1 0", "[32] 1 0 0", "groups of unequal size");
  lacks("awq", "positions I64 [1 4] 0 1 2 3", "up.g_idx I32 [32] 1 0", "reorders its inputs");
  lacks("awq", "GEMM", "GEMV", "packed as 'gemv'");
  lacks("awq", "autoawq", "llm-awq", "packed as 'llm-awq'");
  lacks("awq", R"("w_bit": 4)", R"("w_bit": 3)", "3-bit AWQ");
  lacks("compressed_tensors", "pack-quantized", "marlin-24", "format 'marlin-24'");
  lacks("compressed_tensors", R"("int")", R"("lut")", "type 'lut'");
  lacks("compressed_tensors", R"("tensor")", R"("block")", "strategy 'block'");
  lacks("compressed_tensors", "{}", R"({"format": "sparse-24-bitmask"})", "'sparse-24-bitmask'");
  lacks("compressed_tensors", R"(form_config": {)", R"(form_config": {"a": 1)",
        "'transform_config' is");
  lacks("compressed_tensors", R"("weights")", R"("format": "lut-quantized", "weights")",
        "format 'lut-quantized'");
  lacks("nf4", R"(8bit": false)", R"(8bit": true)", "LLM.int8");

  const LayerInfo listed = open("gptq", {{"[32] 1 0", "[32] 1 0 0"}}).info("up");
  EXPECT_THAT(listed.shape, ElementsAre(8, 32));
  EXPECT_THAT(listed.reason, testing::HasSubstr("groups of unequal size"));
}

TEST_F(Directory, SettingsThatChangeALayerAreRefusedUnlessTheyAreOff) {
  const Weights expected = open("gptq").weights("up");
  const auto with = [](const std::string& setting) {
    return Edits{{R"("bits")", setting + R"(, "bits")"}};
  };
  for (const auto& [setting, key] :
       Edits{{R"("rotation": "hadamard")", "'rotation'"},
             {R"("Online_Hadamard": true)", "'Online_Hadamard'"},
             {R"("adapter": {"name": "lora", "rank": 8})", "'adapter'"},
             {R"("dynamic": {"+:.*down.*": {"rotation": "random"}})", "'rotation'"}}) {
    expect_refused("gptq", with(setting), kUnsupported, key);
  }
  for (const char* harmless :
       {R"("rotation": null)", R"("rotation": "None")", R"("hadamard_config": {})",
        R"("transformers_version": "5.1", "damp_percent": 0.1)",
        R"("dynamic": {"+:.*q_lora.*": {"bits": 8}})"}) {
    EXPECT_TRUE(test::same_bits(open("gptq", with(harmless)).weights("up"), expected)) << harmless;
  }
  expect_refused("gptq", with(R"("format": "gptq", "dynamic": {"up": {"format": "gptq_v2"}})"),
                 kInvalid, "make them agree");
  open("gptq");
  test::write_file(model / "adapter_config.json", "{}");
  expect_refused(kUnsupported, "holds an adapter");
  EXPECT_TRUE(test::same_bits(Checkpoint(model / "model.safetensors").weights("up"), expected));
}

TEST_F(Directory, AnUnknownTensorOfALayerRefusesIt) {
  for (const std::string sample : {"gptq", "awq", "compressed_tensors", "nf4"}) {
    const auto with = [](const std::string& part) {
      return Edits{{"\nup.", "\nup." + part + " F32 [1] 1\nup."}};
    };
    for (const char* part :
         {"pre_quant_scale", "weight_outer_scale", "lora_A.default.weight", "x"}) {
      expect_refused(sample, with(part), kUnsupported, fmt::format("'up.{}' may change", part));
    }
    EXPECT_TRUE(open(sample, with("input_scale")).info("up").type) << sample;
  }
}

TEST_F(Directory, CodesWithScalesAreNeverPlainTensors) {
  struct Sample {
    const char *text, *codes, *scales, *cause;
  };
  for (const auto& [text, codes, scales, cause] : std::vector<Sample>{
           {"up.weight F8_E4M3 [2 4]\nup.weight_scale_inv F32 [1 1]", "up.weight",
            "up.weight_scale_inv", "does not know"},
           {"up.weight U32 [2 4]\nup.scales F16 [2 1]\nup.biases F16 [2 1]", "up.weight",
            "up.biases", "by MLX"},
           {"up.weight I8 [2 4]\nup.SCB F32 [2]", "up.weight", "up.SCB", "layout named"},
           {"e.up_blocks U8 [2 2 1 16]\ne.up_scales U8 [2 2 1]", "e.up_blocks", "e.up_scales",
            "'e.up_scales'"},
           {"up.weight._data I8 [2 4]\nup.weight._scale F32 [2 1]", "up.weight._data",
            "up.weight._scale", "'up.weight._scale'"},
           {"up.weight BF16 [2 4]\nup.weight_scale F32 [1]", "up.weight", "up.weight_scale",
            "'up.weight_scale'"}}) {
    fuzz::write_directory(std::string("== model.safetensors\n") + text, model);
    for (const fs::path& path : {model, model / "model.safetensors"}) {
      const Checkpoint checkpoint(path);
      EXPECT_FALSE(checkpoint.info(codes).dtype) << text;
      EXPECT_THAT(checkpoint.info(codes).reason, testing::HasSubstr(cause));
      EXPECT_THAT(checkpoint.info(scales).reason, testing::HasSubstr("a part of"));
      EXPECT_NO_THROW(checkpoint.tensor(scales));
    }
  }
  EXPECT_THAT([&] { Checkpoint(model).tensor("up"); }, ThrowsError(kUnsupported, "weight_scale"));
}

TEST_F(Directory, IndicesMasksAndOtherScalesStayPlain) {
  fuzz::write_directory(
      "== model.safetensors\nattn.bias U8 [1 1 2 2]\nattn.scale F32 [1]\nids I32 [1 4]\n"
      "router.weight F32 [2 4]\nrouter.scale F32 [4]\ncast.weight F8_E4M3 [2 4]",
      model);
  const Checkpoint checkpoint(model);
  for (const std::string& name : checkpoint.names())
    EXPECT_TRUE(checkpoint.info(name).dtype) << name;
}

TEST_F(Directory, AFormatIsRefusedUnderItsOwnName) {
  const std::string fp8 =
      "\n== model.safetensors\nup.weight F8_E4M3 [1 2] 56\nup.weight_scale F32 [] 0";
  for (const auto& [config, name] : Edits{{"== hf_quant_config.json\n"
                                           R"({"quantization": {"quant_algo": "W8A8_SQ"}})",
                                           "ModelOpt as 'w8a8_sq'"},
                                          {"== config.json\n"
                                           R"({"quantization_config": {"quant_method": "quark"}})",
                                           "by 'quark'"}}) {
    fuzz::write_directory(config + fp8, model);
    const auto read = [&] { Checkpoint(model).weights("up"); };
    EXPECT_THAT(read, ThrowsError(kUnsupported, name));
    // A host that knows the format can still read the codes.
    const Checkpoint file(model / "model.safetensors");
    EXPECT_THAT(file.info("up").reason, testing::HasSubstr(name));
    EXPECT_EQ(*file.tensor("up.weight").data, std::byte{56});
  }
  const std::string unnamed =
      "== config.json\n"
      R"({"quantization_config": {"bits": 4}})"
      "\n== model.safetensors\n";
  fuzz::write_directory(unnamed + "up.weight U32 [2 4]\nup.scales F16 [2 1]", model);
  EXPECT_THAT(Checkpoint(model).info("up").reason, testing::HasSubstr("by MLX"));
  fuzz::write_directory(unnamed + "up.weight F16 [2 4]", model);
  expect_refused(kInvalid, "no 'quant_method'");
}

TEST_F(Directory, OrdinaryVariationsGiveTheSameWeights) {
  const Weights expected = open("gptq").weights("up");
  const std::string settings = R"("quantization_config")";
  for (const Edits& edits : std::vector<Edits>{
           {{"g_idx I32", "g_idx I64"}},
           {{settings, R"("llm_config": {)" + settings}, {"}}", "}}}"}},
           {{settings, R"("thinker_config": {"text_config": {)" + settings}, {"}}", "}}}}"}},
           {{"== model",
             "== hf_quant_config.json\n"
             R"({"quantization": {"quant_algo": null}})"
             "\n== model"}}}) {
    EXPECT_TRUE(test::same_bits(open("gptq", edits).weights("up"), expected)) << edits[0].second;
  }
}

TEST_F(Directory, ADynamicGroupNeedNotDivideK) {
  const std::string layer =
      "== config.json\n"
      R"({"quantization_config": {"group_size": 128, "dynamic": {"up": {"group_size": 32}}}})"
      "\n== model.safetensors\nup.qweight I32 [6 8] -1717986919\nup.qzeros I32 [2 1] 2004318071\n"
      "up.scales F16 [2 8] 15360 15360 15360 15360 15360 15360 15360 15360 16384\n";
  std::string g_idx = "up.g_idx I32 [48]";
  for (int k = 0; k < 48; ++k) g_idx += k < 32 ? " 0" : " 1";
  for (const std::string& text : {layer, layer + g_idx}) {
    fuzz::write_directory(text, model);
    const std::vector<float> w = Checkpoint(model).weights("up").dequantize();
    EXPECT_THAT((std::array{w[0], w[31], w[32], w[47]}), ElementsAre(1, 1, 2, 2));
  }
}

TEST_F(Directory, AnIndexMayAddFilesToTheUsualOne) {
  const auto names = [&](const std::string& map) {
    fuzz::write_directory(
        "== model.safetensors\nnorm F32 [1]\n== a.safetensors\ndraft F32 [1]\n"
        "== model.safetensors.index.json\n{\"weight_map\": {" +
            map + "}}",
        model);
    return Checkpoint(model).names();
  };
  EXPECT_THAT(names(R"("norm": "model.safetensors", "draft": "a.safetensors")"),
              ElementsAre("draft", "norm"));
  EXPECT_THAT(names(R"("draft": "a.safetensors")"), ElementsAre("draft", "norm"));
  EXPECT_THAT([&] { names(R"("draft": "b.safetensors")"); },
              ThrowsError(ErrorCode::Io, "b.safetensors"));
  // These two are left over from earlier saves.
  EXPECT_THAT(names(R"("norm": "b.safetensors")"), ElementsAre("norm"));
  EXPECT_THAT(names(R"("old": "model.safetensors")"), ElementsAre("norm"));
}

TEST_F(Directory, InconsistentLayersAreRefused) {
  const auto bad = [&](const char* sample, const char* from, const char* to, const char* cause) {
    expect_refused(sample, {{from, to}}, kInvalid, cause);
  };
  bad("gptq", R"("bits": 4)", R"("bits": 8)", "'up.scales' is F16 [2, 8], but must be F16 [1, 8]");
  bad("gptq", R"("bits": 4)", R"("bits": "four")", "must be an integer");
  bad("gptq", R"("gptq")", R"("awq")", "'up.scales' is F16 [2, 8], but must be");
  bad("gptq", R"("gptq")", R"("bitsandbytes")", "its config says bitsandbytes");
  bad("gptq", "quantization_config", "other", "no config.json or quantize_config.json");
  bad("gptq", "up.g_idx", "other", "no tensor 'up.g_idx'");
  bad("gptq", "up.qweight", "other", "no tensor 'up.qweight'");
  bad("gptq", "up.bias", "up.weight", "two layers named 'up.weight'");
  bad("gptq", "[32] 1 0", "[32] 1 2", "is 2, but there are 2 groups");
  bad("gptq", "14336 15360", "14336 32256", "scales[1, 0] is nan");
  bad("gptq_dynamic_sharded", R"("4")", "8", "make them agree");
  bad("compressed_tensors", "up.weight_zero_point", "other", "no tensor 'up.weight_zero_point'");
  bad("compressed_tensors", "[2] 3 31", "[2] 1000000000 31", "must be I32 [1000000000, 4]");
  bad("compressed_tensors", "[2] 3 31", "[2] 3 -31", "3 x -31");
  bad("nf4", "[3, 48]", "[1073741824, 1073741824]", "'up.weight' has 72 bytes");
}

TEST_F(Directory, ShardsMustLieInItAndAgreeWithTheIndex) {
  const auto bad = [&](const std::string& shard, ErrorCode code, const char* cause) {
    expect_refused("gptq_dynamic_sharded", {{R"("a.safetensors")", '"' + shard + '"'}}, code,
                   cause);
  };
  for (const std::string& name : {std::string("../a.safetensors"),
                                  (dir / "a").string(),
                                  {".."},
                                  {"..\\\\a"},
                                  {"a.safetensors\\u0000"},
                                  {}}) {
    bad(name, kInvalid, "shards must lie in the directory");
  }
  bad("absent.safetensors", ErrorCode::Io, "absent.safetensors': No such file");
  bad("b.safetensors", kInvalid, "puts tensor 'up.qweight' in 'b.safetensors', which lacks it");
  expect_refused("gptq_dynamic_sharded", {{"up.g_idx", "up.qweight"}}, kInvalid, "two tensors");
  expect_refused("gptq_dynamic_sharded", {{"weight_map", "map"}}, kInvalid, "no 'weight_map'");
}

TEST_F(Directory, ConfigsPastTheLimitsOrDamagedAreRefused) {
  open("gptq");
  for (const auto& [text, cause] : Edits{{std::string(1'000'000, '['), "nested more than 32"},
                                         {std::string(600'000, ','), "more than 524288 values"},
                                         {R"({"quantization_config": {"bi)", "not valid JSON"},
                                         {"[]", "not a JSON object"},
                                         {"\xff\xfe{", "UTF-16"}}) {
    test::write_file(model / "config.json", text);
    expect_refused(kInvalid, cause);
  }
  fs::resize_file(model / "config.json", 100'000'000);
  expect_refused(kInvalid, "the limit is 67108864");
}

TEST_F(Directory, OtherContentsAreNamed) {
  open("gptq");
  fs::resize_file(model / "model.safetensors", fs::file_size(model / "model.safetensors") - 1);
  expect_refused(kInvalid, "truncated");
  test::write_file(model / "model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  expect_refused(kUnsupported, "Git LFS pointer");
  fs::remove(model / "model.safetensors");
  expect_refused(kInvalid, "holds no .safetensors file");
  const auto adding = [&](const char* file, ErrorCode code, const char* cause) {
    test::write_file(model / file, "");
    expect_refused(code, cause);
  };
  adding("snapshots", kInvalid, "Hugging Face cache");
  adding("pytorch_model.bin", kUnsupported, "PyTorch pickle");
  adding("q4.gguf", kInvalid, "name the GGUF file");
  adding("model-00001-of-00002.safetensors", kInvalid, "but no model.safetensors.index.json");
  adding("model-00002-of-00002.safetensors", kInvalid, "to join them");
}

}  // namespace
}  // namespace kiln
