#include "test/tools/program.h"

#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "lib/io/tensor_file.h"
#include "test/support/environment.h"
#include "test/support/files.h"
#include "tools/conformance/conformance.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;

TEST_F(Program, ExplainsItself) {
  EXPECT_THAT(output_of("--help"), HasSubstr("dequantize"));
  EXPECT_THAT(output_of("run gemv --help"), HasSubstr("--weights"));
  EXPECT_THAT(output_of("bench --help"), HasSubstr("28672 x 4096"));
  EXPECT_THAT(output_of("--version"), testing::StartsWith("kiln "));
}

TEST_F(Program, ListsTheCpu) {
  const Json devices = json_of("devices");
  const auto is_cpu = [](const Json& device) { return device.at("name") == "cpu"; };
  const auto cpu = std::find_if(devices.begin(), devices.end(), is_cpu);
  ASSERT_NE(cpu, devices.end());
  EXPECT_EQ(cpu->at("available"), true);
  EXPECT_EQ(cpu->at("detail"), json_of("target cpu").at("device_name"));
  EXPECT_THAT(output_of("devices"), HasSubstr(cpu->at("detail").get<std::string>()));
}

TEST_F(Program, DescribesTargetsFromSpecsAndFiles) {
  Json target = json_of("target h100");
  EXPECT_EQ(target.at("multiprocessors"), 132);
  EXPECT_THAT(output_of("target h100"), testing::ContainsRegex("warp_size +32\n"));
  target["device_name"] = "mine";
  write_file(dir / "mine.json", target.dump());
  EXPECT_EQ(json_of("target mine.json"), target);
  EXPECT_EQ(json_of("target sim:mine.json").at("multiprocessors"), 132);
  EXPECT_EQ(json_of("target"), json_of("target auto"));
}

TEST_F(Program, QuantisesAndDequantises) {
  save_weights();
  const io::Tensor matrix = result_of("dequantize --weights w.safetensors");
  EXPECT_THAT(matrix.shape(), ElementsAre(2, 3));
  EXPECT_THAT(matrix.to_floats(), ElementsAre(7, -1, 2, 0, 3, -7));

  save("t.safetensors", {3, 2}, {255, -55, 1, 200, 2, 3}, DType::BF16);
  EXPECT_THAT(output_of("quantize t.safetensors:y --transpose --bits 8 --group channel "
                        "--zero-point -o w.safetensors"),
              HasSubstr("2 x 3, int8 per channel with zero points"));
  EXPECT_THAT(result_of("dequantize --weights w.safetensors").to_floats(),
              ElementsAre(255, 1, 2, -55, 200, 3));
}

TEST_F(Program, RunsAGemv) {
  save_weights();
  save("x.npy", {2, 1, 3}, {1, 2, 3, -1, 0, 0.5});
  save("b.npy", {2}, {1, 4}, DType::F16);
  const std::string gemv = "run gemv --x x.npy --weights w.safetensors --device cpu";
  const io::Tensor y = result_of(gemv);
  EXPECT_THAT(y.shape(), ElementsAre(2, 1, 2));
  EXPECT_THAT(y.to_floats(), ElementsAre(11, -15, -6, -3.5));

  const io::Tensor fused =
      result_of(gemv + " --bias b.npy --act relu --dtype bf16 --threads 2 --family cpu-vector",
                "y.safetensors");
  EXPECT_EQ(fused.dtype(), DType::BF16);
  EXPECT_THAT(fused.to_floats(), ElementsAre(12, 0, 0, 0.5));

  save("x.npy", {0, 3}, {});
  EXPECT_THAT(result_of(gemv).shape(), ElementsAre(0, 2));
}

TEST_F(Program, RunsAnActivation) {
  save("x.npy", {4}, {0, -3, 2, 4});
  save("b.npy", {4}, {1, 1, 1, 1});
  const io::Tensor y = result_of("run activation --x x.npy --act swiglu --bias b.npy --device cpu");
  EXPECT_THAT(y.shape(), ElementsAre(2));
  EXPECT_THAT(y.to_floats(), ElementsAre(FloatNear(3 / (1 + std::exp(-1.0F)), 1e-5),
                                         FloatNear(-10 / (1 + std::exp(2.0F)), 1e-5)));
}

TEST_F(Program, ASecondProcessCompilesNothing) {
  save("x.npy", {1}, {1});
  const std::string line = "run activation --x x.npy --act relu --device cpu -o y.npy -v";
  EXPECT_THAT(run(line).err, testing::ContainsRegex("kernels: [1-9][0-9]* compiled"));
  EXPECT_THAT(run(line).err, HasSubstr("kernels: 0 compiled"));
}

TEST_F(Program, EmitsEachStage) {
  const std::string gemv = "emit gemv --m 1 --n 64 --k 256 --bits 4 --group 128 --dtype f16";
  const std::string source = output_of(gemv + " --target cuda:sm_90");
  EXPECT_THAT(source, HasSubstr("__global__"));
  EXPECT_NE(output_of(gemv + " --target cuda:sm_90 --family portable"), source);
  EXPECT_NE(output_of(gemv + " --target cuda:sm_90 --stage ir"), source);
  EXPECT_THAT(output_of("emit activation --act gelu --cols 64 --bias --target cpu --stage asm"),
              HasSubstr(".globl"));
}

TEST_F(Program, CompilesIntoTheCacheAndClearsIt) {
  const std::string line = "compile activation --act relu --cols 64 --target cpu -o kernel.o";
  const Json first = json_of(line);
  EXPECT_EQ(first.at("cache"), "miss");
  EXPECT_GT(first.at("milliseconds"), 0);
  EXPECT_THAT(read_file(dir / "kernel.o"), testing::StartsWith("\177ELF"));
  EXPECT_EQ(json_of(line).at("cache"), "hit");

  EXPECT_EQ(json_of("cache list").at(0).at("device_name"), first.at("device_name"));
  EXPECT_THAT(output_of("cache list"), HasSubstr("1 kernel in " + cache.path().string()));
  EXPECT_EQ(json_of("cache clear").at("deleted"), 1);
  EXPECT_EQ(json_of("cache list"), Json::array());
}

TEST_F(Program, RunsConformanceCases) {
  const std::string name = conformance::cases().front().name;
  const std::string line = "test --device cpu --seed 5 --filter " + name;
  const std::string text = output_of(line);
  EXPECT_THAT(text, HasSubstr("cpu-vector"));
  EXPECT_THAT(text, testing::EndsWith("\n1 passed, 0 failed\n"));
  const Json json = json_of(line);
  EXPECT_EQ(json.at("seed"), 5);
  EXPECT_EQ(json.at("cases").at(0).at("name"), name);
}

TEST_F(Program, TimesEachRowCount) {
  const Json list = json_of("bench gemv --m 1,2 --n 256 --k 512 --bits 8 --device cpu --threads 1");
  ASSERT_EQ(list.size(), 2U);
  EXPECT_EQ(list[1].at("m"), 2);
  EXPECT_EQ(list[1].at("bits"), 8);
  EXPECT_GT(list[1].at("microseconds"), 0);
  EXPECT_GT(list[1].at("read_floor_microseconds"), 0);
  EXPECT_THAT(output_of("bench activation --m 64 --cols 1024 --device cpu --threads 1"),
              HasSubstr("swiglu of 1024 columns, f16"));
}

TEST_F(Program, EmitsTheWaitOfOverlapOnRequest) {
  const std::string emit = "emit gemv --n 64 --k 256 --target h100";
  EXPECT_THAT(output_of(emit + " --overlap"), HasSubstr("griddepcontrol.wait"));
  EXPECT_THAT(output_of(emit), testing::Not(HasSubstr("griddepcontrol.wait")));
}

TEST_F(Program, TheHostBenchmarkNeedsTheCudaDriver) {
  const ScopedEnv driver("KILN_CUDA_DRIVER", (dir / "absent.so").string());
  expect_refused("bench host --device cpu", "those of the CUDA driver", kUnavailable);
}

TEST_F(Program, RefusesWrongUsage) {
  expect_refused("", "needs one of the commands devices, target");
  expect_refused("run", "'kiln run' needs one of the commands gemv, activation");
  expect_refused("frobnicate", "frobnicate");
  expect_refused("devices --frob", "--frob");
  expect_refused("quantize w.npy", "--output is required; see 'kiln quantize --help'");
  expect_refused("quantize w.npy --bits 9 -o w.safetensors", "--bits: '9' must be");
  expect_refused("quantize w.npy --group 0 -o w.safetensors", "--group: '0' must be a positive");
  expect_refused("emit gemv --n 1e3 --k 8", "--n: '1e3' must be an integer");
  expect_refused("emit gemv --n 8 --k 8 --dtype i8", "--dtype: 'i8' must be one of f32");
  expect_refused("emit activation --cols 8 --act tanhh", "tanhh");
  expect_refused("emit gemv --n 8 --k 8 --target cpu --family tensor-core", "tensor-core");
  expect_refused("bench --m 1,,2", "--m: '' must be an integer");
  expect_refused("bench layer --n 8", "apply only to 'kiln bench gemv'");
  expect_refused("test --filter nothing --json", "--filter 'nothing' matches no case");
  expect_refused("target z80", "z80");
  expect_refused("demo --device abacus", "abacus");
}

TEST_F(Program, RefusesBadFiles) {
  save_weights();
  save("nan.npy", {1, 2}, {1, NAN});
  save("vector.npy", {2}, {1, 2});
  io::write_tensor(dir / "ints.npy", io::Tensor(DType::I8, {1, 1}, {std::byte{1}}));
  write_file(dir / "cut.safetensors", read_file(dir / "w.safetensors").substr(0, 40));
  write_file(dir / "broken.json", "{");
  expect_refused("quantize absent.npy -o q.safetensors", "'absent.npy': No such file");
  expect_refused("quantize nan.npy -o q.safetensors", "weight [0, 1] is nan");
  expect_refused("quantize vector.npy -o q.safetensors", "must have two axes");
  expect_refused("quantize ints.npy -o q.safetensors", "is i8, but must be f32, f16 or bf16");
  expect_refused("dequantize --weights cut.safetensors -o y.npy", "it is truncated");
  expect_refused("dequantize --weights w.npy -o y.npy", "not a safetensors file");
  expect_refused("target broken.json", "'broken.json'");
}

TEST_F(Program, ChecksTheOutputBeforeReadingAnything) {
  expect_refused("quantize absent.npy -o q.npy", "must end in .safetensors");
  expect_refused("dequantize --weights absent -o y.txt", "must end in .npy or .safetensors");
  expect_refused("run gemv --x absent --weights absent -o no/y.npy", "cannot write 'no/y.npy'");
}

TEST_F(Program, RefusesTensorsThatDoNotFit) {
  save_weights();
  save("x.npy", {3}, {1, 2, 3});
  save("short.npy", {2}, {1, 2});
  save("scalar.npy", {}, {1});
  const std::string gemv = "run gemv --weights w.safetensors --device cpu -o y.npy";
  expect_refused(gemv + " --x short.npy", "shape [2], but its last axis must be K = 3");
  expect_refused(gemv + " --x scalar.npy", "shape [], but needs a last axis");
  expect_refused(gemv + " --x x.npy --bias x.npy", "shape [3], but must be [2]");
  expect_refused("run activation --x x.npy --act swiglu --device cpu -o y.npy", "swiglu");
}

TEST_F(Program, AnAbsentDeviceHasItsOwnStatus) {
  const ScopedEnv no_gpus("CUDA_VISIBLE_DEVICES", "");
  save("x.npy", {1}, {1});
  expect_refused("run activation --x x.npy --act relu --device cuda:0 -o y.npy",
                 "kiln: error: ", kUnavailable);
}

}  // namespace
}  // namespace kiln::test
