#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "kiln/weights.h"

#include "lib/io/safetensors.h"
#include "test/support/environment.h"
#include "test/support/floats.h"
#include "test/support/matchers.h"

namespace kiln {
namespace {

using test::ThrowsError;
using testing::ElementsAre;

// A file written from the specification, for each test to change.
class SpecifiedFile : public testing::Test {
 protected:
  Weights load() const {
    io::write_safetensors(dir / "w", tensors, metadata);
    return Weights::load(dir / "w");
  }

  void expect_refused_with(const std::string& key, const std::string& value, ErrorCode code,
                           const std::string& cause) {
    const io::Metadata original = metadata;
    metadata[key] = value;
    EXPECT_THAT([&] { load(); }, ThrowsError(code, cause));
    metadata = original;
  }

  test::TempDir dir;
  io::Metadata metadata = {{"kiln_version", "1"},       {"mlp.up.encoding", "linear"},
                           {"mlp.up.bits", "4"},        {"mlp.up.k", "2"},
                           {"mlp.up.group", "channel"}, {"mlp.up.zero_point", "false"}};
  const io::Tensor byte{DType::U8, {1, 1}, {std::byte{0x5a}}};
  std::map<std::string, io::Tensor> tensors = {
      {"mlp.up.codes", byte},
      {"mlp.up.scales", {DType::F16, {1, 1}, f16_bytes({0.5})}},
      {"norm.weight", byte}};
};

TEST_F(SpecifiedFile, Loads) { EXPECT_THAT(load().dequantize(), ElementsAre(1, -1.5)); }

TEST_F(SpecifiedFile, LoadsWithOffsetsAndAnOrder) {
  const std::vector<std::int32_t> order = {1, 0};
  tensors.emplace("mlp.up.offsets", io::Tensor(DType::F16, {1, 1}, f16_bytes({10})));
  tensors.emplace("mlp.up.order",
                  io::Tensor(DType::I32, {2}, std::as_bytes(std::span(order)), nullptr));
  EXPECT_THAT(load().dequantize(), ElementsAre(8.5, 11));
}

TEST_F(SpecifiedFile, LoadsWithATable) {
  std::vector<float> table(16);
  table[0xa] = 3;
  table[0x5] = -7;
  metadata["mlp.up.encoding"] = "table";
  tensors.emplace("mlp.up.table", io::Tensor::from_floats(DType::F32, {16}, table));
  EXPECT_THAT(load().dequantize(), ElementsAre(1.5, -3.5));
}

TEST_F(SpecifiedFile, WhatALaterReleaseAddsIsRefusedByName) {
  constexpr ErrorCode kCode = ErrorCode::Unsupported;
  expect_refused_with("kiln_version", "3", kCode, "its version is 3");
  expect_refused_with("mlp.up.encoding", "nvfp4", kCode, "encoding is 'nvfp4'");
  expect_refused_with("mlp.up.rotation", "8", kCode, "'mlp.up.rotation'");
  tensors.emplace("mlp.up.outer_scale", byte);
  EXPECT_THAT([&] { load(); }, ThrowsError(kCode, "'mlp.up.outer_scale'"));
}

TEST_F(SpecifiedFile, InconsistenciesAreRefused) {
  constexpr ErrorCode kCode = ErrorCode::InvalidArgument;
  expect_refused_with("mlp.up.k", "1000000000", kCode, "must be U8 [1, 500000000]");
  expect_refused_with("mlp.down.encoding", "linear", kCode, "layers 'mlp.down', 'mlp.up'");
  expect_refused_with("mlp.up.encoding", "table", kCode, "no tensor 'mlp.up.table'");
  expect_refused_with("mlp.up.k", "2x", kCode, "'mlp.up.k' is '2x'");
  expect_refused_with("mlp.up.bits", "4294967300", kCode, "an integer in range");
  expect_refused_with("mlp.up.zero_point", "true", kCode, "no tensor 'mlp.up.zeros'");
  tensors.emplace("mlp.up.zeros", byte);
  EXPECT_THAT([&] { load(); }, refused("format takes no zeros"));
  metadata.erase("mlp.up.group");
  EXPECT_THAT([&] { load(); }, refused("lack 'mlp.up.group'"));
  metadata.clear();
  EXPECT_THAT([&] { load(); }, refused("w': it is not a Kiln weights file"));
}

}  // namespace
}  // namespace kiln
