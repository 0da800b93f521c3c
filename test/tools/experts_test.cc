#include <cmath>

#include "lib/io/safetensors.h"
#include "test/tools/program.h"

namespace kiln::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;

// Two experts of width 1, which int4 holds exactly. Each reads one of the two inputs.
class ExpertCommands : public Program {
 protected:
  void SetUp() override {
    const auto stack = [](const io::Shape& shape, const std::vector<float>& values) {
      return io::Tensor::from_floats(DType::F32, shape, values);
    };
    io::write_safetensors(dir / "dense.safetensors",
                          {{"mlp.experts.gate_up_proj", stack({2, 2, 3}, {7, 0, 0, 7, 0, 0,  //
                                                                          0, 7, 0, 0, -7, 0})},
                           {"mlp.experts.down_proj", stack({2, 3, 1}, {7, 0, 0, 0, 7, 0})}});
    ASSERT_EQ(run("quantize dense.safetensors --experts -o model.safetensors").status, 0);
    save("x.npy", {1, 3}, {1, 2, 3});
    save("logits.npy", {1, 2}, {0, std::log(3.0F)});
    output_of("run route --x logits.npy --top-k 2 -o ids.npy --routing-output routing.npy");
  }

  const std::string running = "run experts --x x.npy --ids ids.npy --routing routing.npy ";
};

TEST_F(ExpertCommands, RouteAndRunALayerOfACheckpoint) {
  for (const std::string file : {"dense.safetensors", "model.safetensors"}) {
    EXPECT_THAT(result_of(running + "--act fatrelu_and_mul --weights " + file).to_floats(),
                ElementsAre(FloatNear(7 * 49 * 0.25, 1e-3), FloatNear(7 * -196 * 0.75, 1e-3), 0));
  }
}

TEST_F(ExpertCommands, RefuseWhatDoesNotSuitTheLayer) {
  expect_refused(running + "--weights model.safetensors --act relu -o y.npy", "have a gate");
  expect_refused(running + "--weights model.safetensors --layer attention -o y.npy", "mlp.experts");
  expect_refused(
      "run experts --x x.npy --ids routing.npy --routing routing.npy --weights model.safetensors "
      "-o y.npy",
      "i32");
}

TEST_F(ExpertCommands, ExportTheLayerAndItsShards) {
  const std::string exporting = "cache export --weights model.safetensors --target cpu --m 1 ";
  std::vector<std::string> names =
      json_of(exporting + "--top-k 2 --ranks 1,2 -o b").at("operations");
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("experts"); });
  EXPECT_THAT(names, testing::SizeIs(4));
  EXPECT_THAT(names, Contains(HasSubstr(" gemm ")).Times(2));
  EXPECT_THAT(names, Contains(HasSubstr("global_experts=2")));
  EXPECT_THAT(run(exporting + "-o c").err, HasSubstr("give --top-k"));
}

}  // namespace
}  // namespace kiln::test
