#include <cstring>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "kiln/cache.h"
#include "kiln/offline.h"

#include "runtime/bundle/contents.h"
#include "runtime/cache/cache.h"
#include "runtime/device/backend.h"
#include "test/support/device_test.h"
#include "test/support/environment.h"
#include "test/support/files.h"
#include "test/support/matchers.h"
#include "test/support/product.h"

namespace kiln::test {
namespace {

// Its bundles are for the architecture of the device, but for another name, size and layout.
class Bundles : public OnDevice {
 protected:
  Target relative() const {
    Target target = Target::parse(device().target().arch_name());
    target.device_name = "another";
    if (auto* gpu = std::get_if<GpuLimits>(&target.limits)) gpu->multiprocessors = 1;
    return target;
  }

  Bundle bundle_of(const std::vector<Operation>& ops,
                   const CompileOptions& options = {.max_rows = 2}) const {
    compile_bundle(ops, relative(), options).save(file);
    return Bundle::load(file);
  }

  void expect_right(const GemvKernel& kernel, int rows = 2) const {
    const Floats x = random_floats(rows * op.weights.k);
    const Floats usual =
        multiply({device(), op, {.max_rows = rows, .choices = {{"tiles", 4}}}}, weights, x);
    EXPECT_THAT(multiply(kernel, weights, x), testing::Pointwise(testing::FloatNear(1e-4), usual));
  }

  TempDir folder;
  ScopedEnv own_cache{"KILN_CACHE_DIR", (folder / "cache").string()};
  std::filesystem::path file = folder / "kernels.bundle";
  Weights weights = random_weights({256, 2048});
  Gemv op{weights.type(), DType::F32};
};

TEST_P(Bundles, RunAnyNumberOfRowsWithNoCompilationAndNoCache) {
  const Activation relu{Formula::named("relu"), 2, DType::F32};
  const CompileOptions options{.bundles = {bundle_of({op, relu, op})}, .allow_compiling = false};
  EXPECT_EQ(options.bundles[0].operations().size(), 2);
  cache::clear();

  const GemvKernel gemv(device(), op, options);
  const ActivationKernel activation(device(), relu, options);
  for (const KernelInfo& info : gemv.info()) EXPECT_EQ(info.origin, Origin::Bundle);
  EXPECT_THAT(cache::list(), testing::IsEmpty());
  const Buffer x = upload(device(), Floats{-1, 2});
  activation.launch({.x = x.data(), .y = x.data()});
  EXPECT_THAT(download(x), testing::ElementsAre(0, 2));
  expect_right(gemv, 11);
}

TEST_P(Bundles, AKernelThatTheyLackPacksAsTheirsDo) {
  const CompileOptions options{.bundles = {bundle_of({op})}};
  const Buffer packed = GemvKernel(device(), op, options).upload(weights);
  if (relative().limits != device().target().limits && relative().arch_name() != "arm") {
    ASSERT_TRUE(download<std::byte>(packed) != pack(weights, op, device().target()));
  }
  EXPECT_TRUE(download<std::byte>(packed) == pack(weights, op, options.bundles[0].target()));
  EXPECT_THAT([&] { pack(weights, op, device().target(), options); },
              ThrowsError(kInvalid, "the bundle's target"));
  const DequantizeKernel dequantize(device(), {op, DType::F32}, options);
  EXPECT_NE(dequantize.info()[0].origin, Origin::Bundle);
  const Buffer matrix(device(), op.weights.n * op.weights.k * sizeof(float));
  dequantize.launch({packed.data(), matrix.data()});
  EXPECT_TRUE(download(matrix) == weights.dequantize());
}

TEST_P(Bundles, ServeOnlyWhatTheyWereCompiledFor) {
  const auto origin = [&](const Bundle& bundle, CompileOptions options) {
    options.max_rows = 1;
    options.bundles = {bundle};
    return GemvKernel(device(), op, options).info()[0].origin;
  };
  const Bundle plain = bundle_of({op});
  EXPECT_NE(origin(plain, {.overlap = true}), Origin::Bundle);
  EXPECT_NE(origin(plain, {.choices = {{"tiles", 4}}}), Origin::Bundle);
  EXPECT_EQ(origin(bundle_of({op}, {.max_rows = 1, .overlap = true}), {}), Origin::Bundle);
  const Target foreign = Target::parse(device().target().arch_name() == "arm" ? "x86" : "arm:neon");
  EXPECT_NE(origin(compile_bundle(std::vector<Operation>{op}, foreign, {.max_rows = 1}), {}),
            Origin::Bundle);
}

TEST_P(Bundles, AreFoundThroughTheEnvironmentAndTheCache) {
  const Bundle bundle = bundle_of({op});
  const auto origin = [&] { return GemvKernel(device(), op, {.max_rows = 1}).info()[0].origin; };
  EXPECT_NE(origin(), Origin::Bundle);
  {
    const ScopedEnv path("KILN_BUNDLE_PATH", ":" + file.string());
    EXPECT_EQ(origin(), Origin::Bundle);
    const ScopedEnv wrong("KILN_BUNDLE_PATH", (folder / "absent").string());
    EXPECT_THAT(origin, ThrowsError(ErrorCode::Io, "KILN_BUNDLE_PATH: "));
  }
  cache::clear();
  cache::import_bundle(bundle);
  cache::import_bundle(bundle);
  EXPECT_EQ(cache::list().size(), 1);
  EXPECT_EQ(origin(), Origin::Bundle);
}

TEST_P(Bundles, ASwitchTurnsCompilingIntoAnError) {
  cache::clear();
  const auto compiling = [&](bool allowed) {
    return [=, this] { GemvKernel(device(), op, {.max_rows = 1, .allow_compiling = allowed}); };
  };
  EXPECT_THAT(compiling(false),
              ThrowsError(ErrorCode::Unavailable, "no bundle or cache holds 'gemv f32 256x2048"));
  {
    const ScopedEnv forbid("KILN_NO_COMPILE", "1");
    EXPECT_THAT(compiling(true), ThrowsError(ErrorCode::Unavailable, "KILN_NO_COMPILE forbids"));
  }
  compiling(true)();
  EXPECT_NO_THROW(compiling(false)());
}

INSTANTIATE_TEST_SUITE_P(Devices, Bundles, testing::Values("cpu", "cuda:0"), spec_name);

class BundleFile : public testing::Test {
 protected:
  static constexpr std::size_t kHeader = 32;

  BundleFile() {
    compile_bundle(std::vector<Operation>{op}, Target::host(), {.max_rows = 1}).save(file);
    bytes = read_file(file);
  }

  // Loads `contents`, and compiles with them.
  auto using_file(const std::string& contents) const {
    return [=, this] {
      write_file(file, contents);
      GemvKernel(Device::open("cpu"), op, {.bundles = {Bundle::load(file)}});
    };
  }

  // As the docs specify the file, with a checksum that is right.
  std::string with_manifest(const std::string& pointer, const nlohmann::json& value) const {
    std::uint64_t size = 0;
    std::memcpy(&size, &bytes[24], sizeof size);
    auto manifest = nlohmann::json::parse(bytes.substr(kHeader, size));
    manifest[nlohmann::json::json_pointer(pointer)] = value;
    std::string edited = bytes.substr(0, kHeader) + manifest.dump() + bytes.substr(kHeader + size);
    size = manifest.dump().size();
    std::memcpy(&edited[24], &size, sizeof size);
    const std::uint64_t sum = runtime::checksum(std::as_bytes(std::span(edited)).subspan(24));
    std::memcpy(&edited[16], &sum, sizeof sum);
    return edited;
  }

  TempDir folder;
  std::filesystem::path file = folder / "kernels.bundle";
  Gemv op{{16, 32}};
  std::string bytes;
};

TEST_F(BundleFile, IsRefusedIfItIsCutOrHasAnyByteChanged) {
  for (std::size_t at = 0; at < bytes.size(); at += at < kHeader ? 1 : 97) {
    std::string changed = bytes;
    changed[at] ^= 1;
    EXPECT_THROW(using_file(changed)(), Error) << at;
    EXPECT_THAT(using_file(bytes.substr(0, at)), ThrowsError(kInvalid, "kernels.bundle")) << at;
  }
}

TEST_F(BundleFile, IsRefusedByNameIfItIsNewer) {
  bytes[8] = 3;
  EXPECT_THAT(using_file(bytes), ThrowsError(ErrorCode::Unsupported, "has version 3"));
}

TEST_F(BundleFile, IsRefusedIfItsManifestIsImpossible) {
  const auto editing = [&](const std::string& pointer, const nlohmann::json& value) {
    return using_file(with_manifest("/operations/0/" + pointer, value));
  };
  EXPECT_NO_THROW(editing("kernels/0/schedule", "any text")());
  EXPECT_THAT(editing("kernels/0/bytes", 1 << 30), ThrowsError(kInvalid, "kernels[0].bytes"));
  EXPECT_THAT(editing("kernels/0/bytes", 1), ThrowsError(kInvalid, "belong to no kernel"));
  EXPECT_THAT(editing("kernels/0/rows_per_block", 0), ThrowsError(kInvalid, "rows_per_block"));
  EXPECT_THAT(editing("kernels", nlohmann::json::array()), ThrowsError(kInvalid, "at least one"));
  EXPECT_THAT(editing("layouts", nlohmann::json::array()), ThrowsError(kInvalid, "no layout"));
  EXPECT_THAT(editing("layouts/0/load_words", 64), ThrowsError(kInvalid, "is impossible"));
  EXPECT_THAT(editing("layouts/0/step", 24), ThrowsError(kInvalid, "is impossible"));
}

TEST_F(BundleFile, NamesNoFileThatCouldLeaveTheCache) {
  const ScopedEnv own_cache("KILN_CACHE_DIR", folder / "cache");
  EXPECT_THAT(using_file(with_manifest("/target/device_name", "../out")),
              ThrowsError(kInvalid, "device_name"));
  write_file(file, with_manifest("/operations/0/kernels/0/entry", "../../out"));
  cache::import_bundle(Bundle::load(file));
  EXPECT_THAT(names_in(folder.path()), testing::ElementsAre("cache", "kernels.bundle"));
  EXPECT_THAT(cache::list(),
              testing::ElementsAre(testing::Field(&cache::Entry::device_name, "bundles")));
}

TEST_F(BundleFile, IsNotMixedWithKernelsThatPackOtherwise) {
  write_file(file, with_manifest("/operations/0/layouts/0/band", 7));
  EXPECT_THAT(
      [&] { DequantizeKernel(Device::open("cpu"), {op}, {.bundles = {Bundle::load(file)}}); },
      ThrowsError(ErrorCode::Unsupported, "export the bundle again"));
}

// As a CPU is, if Linux refuses it AMX.
class RefusedAFeature final : public runtime::HostDriver {
 public:
  RefusedAFeature() : HostDriver("refused", Target::parse("x86:avx512")), allowed_(target()) {
    allowed_.features.erase("f16");
  }
  const Target& target_for(const Operation& /*op*/) const override { return allowed_; }
  std::unique_ptr<runtime::Module> load(const runtime::Loadable& /*kernel*/) override {
    return nullptr;
  }

 private:
  Target allowed_;
};

TEST_F(BundleFile, DecidesTheLayoutEvenIfItsKernelsMayNotRun) {
  const Bundle narrower =
      compile_bundle(std::vector<Operation>{op}, Target::parse("x86:avx2"), {.max_rows = 1});
  const ops::Plan plan =
      runtime::plan_for_device(op, RefusedAFeature(), {.bundles = {narrower}}).plan;
  EXPECT_EQ(plan.layouts.front().tile_channels, 8);
  EXPECT_FALSE(plan.classes.front().stages.front().bundled_code);
}

TEST_F(BundleFile, IsNotForBackendsWhoseBinariesSuitOneDevice) {
  EXPECT_THAT([] { compile_bundle({}, Target::parse("sycl")); },
              ThrowsError(ErrorCode::Unsupported, "cannot hold kernels for sycl"));
}

}  // namespace
}  // namespace kiln::test
