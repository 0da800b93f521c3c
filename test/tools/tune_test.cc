#include "kiln/device.h"

#include "lib/tuning/entry.h"
#include "test/support/data_dir.h"
#include "test/tools/program.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

class Tune : public Program {
 protected:
  // A table whose one entry is for a row of `op` on the CPU.
  void save_table(const Gemv& op, const std::optional<Choices>& choices = {}) const {
    const Target target = Target::host();
    const Choices defaults = schedule(op, target).front().choices;
    write_file(dir / "t.json", tuning::to_json({{{target.device_name, op, Family::CpuVector},
                                                 choices.value_or(defaults)}}));
  }
};

TEST_F(Tune, AddsToATableAndLeavesTheCacheAlone) {
  const std::string before = read_file(data_dir() / "tuning/table_v1.json");
  write_file(dir / "t.json", before);
  const Outcome outcome = run(
      "tune --n 64 --k 16 --m 1,3,4 --expr x*x --bias --device cpu --threads 1 -o t.json --json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("[2/2] gemv 64 x 16"), HasSubstr("  timing "),
                                          testing::Not(HasSubstr("\r"))));
  EXPECT_THAT(names_in(cache.path()), testing::IsEmpty());

  const Json results = Json::parse(outcome.out);
  ASSERT_EQ(results.size(), 2);
  EXPECT_EQ(results[1].at("m"), 4);
  // Where nothing won, the schedule is the default, which depends on the number of threads.
  write_file(dir / "cpu.json", Device::open("cpu", {.threads = 1}).target().to_json());
  std::size_t recorded = 0;
  for (const Json& result : results) {
    recorded += result.at("recorded") == true ? 1 : 0;
    const Json kernel = json_of("compile gemv --n 64 --k 16 --expr x*x --bias --m " +
                                result.at("m").dump() + " --target cpu.json --tuning t.json");
    EXPECT_EQ(kernel.at("schedule"), result.at("schedule"));
    EXPECT_EQ(kernel.at("tuning"), result.at("tuning"));
  }
  tuning::Entries entries = tuning::from_json(read_file(dir / "t.json"));
  ASSERT_EQ(entries.size(), 3 + recorded);
  entries.resize(3);
  EXPECT_EQ(nlohmann::json::parse(tuning::to_json(entries)), nlohmann::json::parse(before));
}

TEST_F(Tune, RefusesBeforeItSearches) {
  const std::string tune = "tune --device cpu ";
  write_file(dir / "bad.json", "{");
  write_file(dir / "new.json", R"({"format": "kiln-tuning", "version": 3})");
  expect_refused(tune + "-o bad.json", "'bad.json': the tuning table is malformed");
  expect_refused(tune + "-o new.json", "has version 3");
  EXPECT_EQ(read_file(dir / "bad.json"), "{");
  expect_refused(tune + "-o absent/t.json", "cannot write 'absent/t.json'");
  expect_refused(tune + "--n 7 --act swiglu -o t.json", "N is 7, but must be even");
  expect_refused(tune + "--weights w --bits 8 -o t.json", "--weights gives the shape");
  expect_refused(tune + "--family portable -o t.json", "the portable family cannot run");
  expect_refused("tune --device sim:h100 -o t.json", "their time means nothing");
  expect_refused("emit gemv --n 8 --k 8 --tuning bad.json", "--tuning: 'bad.json': the tuning");
  expect_refused("bench activation --tuning new.json", "has version 3");
}

TEST_F(Tune, CommandsFollowATableOrSayWhyNot) {
  save_weights();
  save("x.npy", {3}, {1, 2, 3});
  const Gemv op{.weights = Weights::load(dir / "w.safetensors").type(), .dtype = DType::F32};
  const std::string gemv = " gemv --n 2 --k 3 --dtype f32 ";
  const std::string run_gemv = "run gemv --x x.npy --weights w.safetensors --device cpu";

  save_table(op);
  EXPECT_EQ(result_of(run_gemv + " --tuning t.json").to_floats(), result_of(run_gemv).to_floats());
  EXPECT_EQ(json_of("compile" + gemv + "--target cpu --tuning t.json").at("cache"), "hit");
  EXPECT_EQ(json_of("bench" + gemv + "--device cpu --threads 1 --tuning t.json")[0].at("tuning"),
            "applied");

  save_table(op, Choices{{"from_another_release", 1}});
  const Outcome outcome = run("emit" + gemv + "--target cpu --tuning t.json");
  EXPECT_THAT(outcome.err, HasSubstr("is ignored: this Kiln's schedule has no"));
  EXPECT_EQ(outcome.out, output_of("emit" + gemv + "--target cpu"));
}

}  // namespace
}  // namespace kiln::test
