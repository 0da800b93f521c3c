#include "kiln/tuning.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "kiln/kernel.h"
#include "kiln/log.h"
#include "kiln/offline.h"

#include "lib/ops/plan.h"
#include "lib/tuning/entry.h"
#include "test/support/data_dir.h"
#include "test/support/files.h"
#include "test/support/matchers.h"

namespace kiln::tuning {
namespace {

using test::ThrowsError;
using testing::ElementsAre;
using testing::HasSubstr;

std::filesystem::path fixture() { return test::data_dir() / "tuning/table_v1.json"; }

TuningTable table_with(const Entries& entries) { return TuningTable::from_json(to_json(entries)); }

class Tuned : public testing::Test {
 protected:
  ops::Program planned(const Entries& entries) const {
    return ops::plan(op, target, {.max_rows = 1, .tuning = table_with(entries)}).first();
  }

  Gemv op{.weights = {4096, 4096}};
  Target target = Target::parse("h100");
  ops::ScheduleSpace space = ops::plan(op, target, {}).classes.front().space;
  Key key{target.device_name, op, Family::TensorCore, /*overlap=*/false, /*size_class=*/8};
  Choices legal = space.candidates().front();
  Choices other_legal = space.candidates().back();
  Choices unknown = {{"from_another_release", 1}};
};

TEST_F(Tuned, AnEntryChangesItsOwnSizeClassAlone) {
  const std::vector<ops::SizeClass> plain = ops::plan(op, target, {}).classes;
  const std::vector<ops::SizeClass> tuned =
      ops::plan(op, target, {.tuning = table_with({{key, legal}})}).classes;
  EXPECT_EQ(tuned.front().stages[0].tuning, Tuning::Applied);
  EXPECT_EQ(tuned.front().choices, legal);
  for (std::size_t i = 1; i < plain.size(); ++i) {
    EXPECT_EQ(tuned.at(i).stages[0].tuning, Tuning::None);
    EXPECT_EQ(tuned.at(i).stages[0].schedule, plain[i].stages[0].schedule);
  }
  EXPECT_NE(emit(op, target, Stage::Source, {.max_rows = 1, .tuning = table_with({{key, legal}})}),
            emit(op, target, Stage::Source, {.max_rows = 1}));
}

TEST_F(Tuned, EveryPartOfTheKeyMustMatch) {
  std::vector<Key> others(7, key);
  others[0].device_name = "another";
  std::get<Gemv>(others[1].op).weights.k *= 2;
  std::get<Gemv>(others[2].op).activation = Formula::named("gelu");
  std::get<Gemv>(others[3].op).output_dtype = DType::F32;
  others[4].family = Family::Portable;
  others[5].overlap = true;
  others[6].size_class += 1;
  for (const Key& other : others) {
    EXPECT_EQ(planned({{other, legal}}).tuning, Tuning::None) << to_json({{other, legal}});
  }
}

TEST_F(Tuned, UnknownOrIllegalChoicesLeaveTheDefault) {
  std::vector<Choices> refused = {unknown, legal};
  refused.back().insert(*unknown.begin());
  for (const auto& [name, value] : legal) {
    // The last is legal once it is cut to 32 bits.
    for (const std::int64_t illegal : {-1L, 1L << 30, (1L << 32) + value}) {
      refused.push_back({{name, illegal}});
    }
  }
  for (const Choices& choices : refused) {
    const ops::Program program = planned({{key, choices}});
    EXPECT_EQ(program.tuning, Tuning::Ignored) << to_string(choices);
    EXPECT_EQ(program.schedule, space.stages({})[0].schedule);
  }
}

TEST_F(Tuned, AKernelSaysWhatBecameOfItsEntry) {
  const Device device = Device::simulate(target);
  std::vector<std::string> warnings;
  set_log_sink([&](LogLevel level, std::string_view message) {
    if (level == LogLevel::Warning) warnings.emplace_back(message);
  });
  const auto outcome = [&](const Entries& entries) {
    return GemvKernel(device, op, {.max_rows = 1, .tuning = table_with(entries)}).info()[0].tuning;
  };
  EXPECT_EQ(outcome({}), Tuning::None);
  EXPECT_EQ(outcome({{key, legal}}), Tuning::Applied);
  EXPECT_EQ(outcome({{key, unknown}}), Tuning::Ignored);
  set_log_sink({});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("no choice 'from_another_release'")));
}

TEST_F(Tuned, TheLastEntryThatCanBeAppliedCounts) {
  EXPECT_EQ(planned({{key, other_legal}, {key, legal}, {key, unknown}}).schedule,
            space.stages(legal)[0].schedule);
}

TEST_F(Tuned, ASearchReplacesOnlyWhatItCouldHaveFound) {
  Key elsewhere = key;
  elsewhere.device_name = "another";
  Entries entries = {{key, legal}, {elsewhere, legal}, {key, unknown}};
  record(entries, key, space, other_legal);
  EXPECT_EQ(to_json(entries), to_json({{elsewhere, legal}, {key, unknown}, {key, other_legal}}));
  record(entries, key, space, std::nullopt);
  EXPECT_EQ(to_json(entries), to_json({{elsewhere, legal}, {key, unknown}}));
}

TEST_F(Tuned, EveryFormulaKeepsItsKeyInTheFile) {
  std::vector<Formula> formulas = {Formula::parse("silu(gate) * min(up, b) - 0.1 * a",
                                                  {{"a", 2}, {"b", 3}}, Pairing::GateSecond),
                                   Formula(Expr::x() * Expr::parameter("slope", 0.5F))};
  for (const std::string& name : Formula::names()) formulas.push_back(Formula::named(name));
  for (const Formula& formula : formulas) {
    std::get<Gemv>(key.op).activation = formula;
    EXPECT_TRUE(from_json(to_json({{key, legal}})).at(0).key == key) << formula.name();
  }
}

TEST_F(Tuned, ATableAndInt8ActivationsKeepTheirKeysInTheFile) {
  const Key plain = key;
  std::get<Gemv>(key.op).int8_activations = true;
  EXPECT_FALSE(key == plain);
  std::get<Gemv>(key.op).weights.format.encoding = Encoding::Table;
  std::get<Gemv>(key.op).weights.format.table = {-0.6961928F, 0, 113};
  EXPECT_TRUE(from_json(to_json({{key, legal}})).at(0).key == key);
}

TEST(TuningFile, TheFirstVersionOpensWhole) {
  const std::string text = test::read_file(fixture());
  const Entries entries = from_json(text);
  EXPECT_EQ(nlohmann::json::parse(to_json(entries)), nlohmann::json::parse(text));
  ASSERT_EQ(entries.size(), 3);
  const WeightFormat format{.bits = 8,
                            .group = kPerChannel,
                            .zero_point = true,
                            .scale_dtype = DType::F32,
                            .offset_dtype = DType::BF16,
                            .ordered = true};
  const Gemv fused{.weights = {96, 80, format},
                   .dtype = DType::BF16,
                   .activation = Formula::named("swiglu"),
                   .residual = true,
                   .rms_norm = true,
                   .x_residual = true,
                   .output_dtype = DType::F32};
  EXPECT_TRUE((entries[1].key == Key{"gfx90a", fused, Family::Portable, false, 4}));
}

TEST(TuningFile, HasALimitOnItsSize) {
  std::string text = R"({"format": "kiln-tuning", "version": 1, "entries": []})";
  text.resize(16 << 20, ' ');
  EXPECT_NO_THROW(TuningTable::from_json(text));
  EXPECT_THAT([&] { TuningTable::from_json(text + ' '); },
              test::ThrowsError(ErrorCode::InvalidArgument, "the limit is 16 MiB"));
}

TEST(TuningFile, ErrorsNameTheCause) {
  const auto with = [](const std::string& old_text, const std::string& new_text) {
    std::string text = test::read_file(fixture());
    text.replace(text.find(old_text), old_text.size(), new_text);
    return [text] { TuningTable::from_json(text); };
  };
  EXPECT_THAT(with(R"("version": 1)", R"("version": 3, "novelty": 0)"),
              ThrowsError(ErrorCode::Unsupported, "has version 3, but this Kiln reads up to"));
  const std::vector<std::array<std::string, 3>> faults = {
      {"{", "", "is malformed: parse error at line 2"},
      {"kiln-tuning", "other", "this is not a tuning table"},
      {R"("version": 1,)", "", "the tuning table lacks 'version'"},
      {R"("version": 1)", R"("version": 0)", "version is 0, but must be at least 1"},
      {R"("entries": [)", R"("entries": [7,)", "entries[0] is 7, but must be an object"},
      {R"("entries": [)", R"("entries": )" + std::string(99, '['), "nested more than"},
      {R"("overlap")", R"("overlaps")", "entries[0] has an unknown key 'overlaps'"},
      {R"("overlap": true)", R"("overlap": 1)", "entries[0].overlap is 1, but must be true or"},
      {R"("n": 96)", R"("n": 96, "n": 96)", "has the key 'n' twice"},
      {R"("zero_point": true,)", "", "entries[1].operation.weights lacks 'zero_point'"},
      {R"("n": 96)", R"("n": 95)", "entries[1].operation: N is 95, but must be even"},
      {R"("bits": 8)", R"("bits": 4294967304)",
       "weights.bits is 4294967304, but must be an integer that fits"},
      {"tensor-core", "fast", R"(family is "fast", but must be one of tensor-core, portable)"},
      {"NVIDIA_H100", "NVIDIA H100", "but must be a name as 'kiln target' prints it"},
      {"swiglu", "swish", "entries[1].operation.activation: unknown activation 'swish'"},
      {"slope * x", "slope; x", "entries[2].operation.activation: "},
      {R"("choices": {)", R"("choices": {"a": 1.5,)", "choices.a is 1.5, but must be an integer"},
      {R"("choices": {)", R"("choices": {"a": 9223372036854775808,)", "fits in 64 bits"},
  };
  for (const auto& [old_text, new_text, cause] : faults) {
    EXPECT_THAT(with(old_text, new_text), ThrowsError(ErrorCode::InvalidArgument, cause));
  }
  EXPECT_THAT([] { TuningTable::load("absent.json"); },
              ThrowsError(ErrorCode::Io, "'absent.json'"));
}

}  // namespace
}  // namespace kiln::tuning
