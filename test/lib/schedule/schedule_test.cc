// Schedules follow the target's limits. These tests assert relations, so that retuning breaks none.

#include "lib/ops/activation/schedule.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "kiln/offline.h"

#include "lib/ir/passes.h"
#include "lib/ops/gemv/tensor_core/schedule.h"
#include "test/support/cases.h"
#include "test/support/matchers.h"
#include "tools/conformance/conformance.h"

namespace kiln {
namespace {

using ops::ActivationSchedule;
using ops::schedule_activation;
using ops::schedule_tensor_core;
using ops::TensorCoreSchedule;
using test::ThrowsError;

constexpr std::array kGpuFamilies = {Family::TensorCore, Family::Portable};

Target edited(const char* spec, const nlohmann::json& changes) {
  nlohmann::json json = nlohmann::json::parse(Target::parse(spec).to_json());
  json.update(changes);
  return Target::from_json(json.dump());
}

nlohmann::json shared_memory(int bytes) {
  return {{"shared_memory_per_block", bytes}, {"shared_memory_per_block_opt_in", bytes}};
}

Gemv gemv(std::int64_t n, std::int64_t k, const WeightFormat& format = {}) {
  return {.weights = {.n = n, .k = k, .format = format}};
}

// The projections of Llama 3 8B and 70B, and the widest of Llama 2 7B.
std::vector<Gemv> llama_gemvs() {
  std::vector<Gemv> ops;
  for (const auto& [n, k] : {std::pair{6144, 4096},
                             {4096, 4096},
                             {28672, 4096},
                             {4096, 14336},
                             {128256, 4096},
                             {8192, 28672},
                             {4096, 11008}}) {
    for (const int bits : {4, 8}) {
      for (const std::int64_t group : {std::int64_t{32}, std::int64_t{128}, kPerChannel}) {
        ops.push_back(gemv(n, k, {.bits = bits, .group = group, .zero_point = group == 32}));
      }
    }
  }
  return ops;
}

// A band of the layout has a step for each.
int splits(const Target& target, Family family) {
  return static_cast<int>(ops::plan(gemv(4096, 14336), target, {.family = family}).layouts[0].band);
}

TEST(Schedule, MoreMultiprocessorsSplitKMoreWidely) {
  for (const Family family : kGpuFamilies) {
    std::vector<int> widths;
    for (const int count : {1, 16, 132, 1024}) {
      widths.push_back(splits(edited("h100", {{"multiprocessors", count}}), family));
    }
    EXPECT_TRUE(std::ranges::is_sorted(widths)) << testing::PrintToString(widths);
    EXPECT_LT(widths.front(), widths.back()) << to_string(family);
  }
}

// With one small multiprocessor, even these narrow cases give a block several tiles.
TEST(Schedule, BlocksOfSeveralTilesPassTheCases) {
  const Device device = Device::simulate(edited("h100", {{"multiprocessors", 1},
                                                         {"max_threads_per_block", 128},
                                                         {"max_threads_per_multiprocessor", 128}}));
  int with_several_tiles = 0;
  for (const conformance::Case& test : conformance::cases("gemv/*/*16/m?_n??_k*")) {
    if (schedule_tensor_core(std::get<Gemv>(test.op), device.target().gpu(), 8).tiles == 1)
      continue;
    ++with_several_tiles;
    test::expect_to_pass(device, {test});
  }
  EXPECT_GT(with_several_tiles, 20);
}

// One multiprocessor that wants many threads splits K widely, and then lacks the registers for
// them.
TEST(Schedule, TeamsThatTakeTwoSplitsPassTheCases) {
  using enum conformance::Layout;
  const Device device = Device::simulate(
      edited("h100", {{"multiprocessors", 1}, {"max_threads_per_multiprocessor", 1 << 16}}));
  const Gemv op{
      .weights = {.n = 168, .k = 2504}, .residual = true, .x_scale = true, .rms_norm = true};
  const TensorCoreSchedule schedule = schedule_tensor_core(op, device.target().gpu(), 64);
  ASSERT_EQ(schedule.passes, 2);
  ASSERT_NE(schedule.layout.tiles() % schedule.tiles, 0);
  test::expect_to_pass(device,
                       {{.name = "in place", .op = op, .rows = 35, .in_place = true},
                        {"misaligned and huge", op, 33, Misaligned, conformance::Values::Huge}});
}

TEST(Schedule, FewRowsOfLlamaFitInOneWave) {
  const Target h100 = Target::parse("h100");
  for (const Gemv& op :
       {gemv(6144, 4096), gemv(4096, 4096), gemv(28672, 4096), gemv(4096, 14336)}) {
    const TensorCoreSchedule schedule = schedule_tensor_core(op, h100.gpu(), 8);
    EXPECT_LE(schedule.blocks(), schedule.resident_blocks * h100.gpu().multiprocessors)
        << to_string(op);
  }
}

TEST(Schedule, ANarrowMatrixSpreadsItsRowsOverBlocks) {
  const auto rows_of_a_block = [](std::int64_t n) {
    return schedule_tensor_core(gemv(n, 8192), Target::parse("h100").gpu(), 64).rows;
  };
  EXPECT_LT(rows_of_a_block(256), rows_of_a_block(28672));
}

TEST(Schedule, BytesGetLongerVectorsWhenRowsAreMany) {
  const Activation op{.cols = 28672, .quantization = Quantization{}};
  const std::vector<ActivationSchedule> classes = schedule_activation(op, Target::parse("h100"));
  ASSERT_EQ(classes.size(), 2);
  EXPECT_LT(classes[0].lanes, classes[1].lanes);

  const Device small = Device::simulate(edited("h100", {{"multiprocessors", 1},
                                                        {"max_threads_per_block", 128},
                                                        {"max_threads_per_multiprocessor", 128}}));
  const Activation narrow{.cols = 256, .quantization = Quantization{}};
  const int bound = schedule_activation(narrow, small.target()).front().size_class;
  test::expect_to_pass(
      small, {{.name = "both classes", .op = narrow, .rows = bound + 1, .invariance = true}});
}

// A GPU compiler's time grows with the square of a kernel's length.
TEST(Schedule, ALongFormulaIsNotCopiedForEachLane) {
  const auto source_size = [](int calls) {
    std::string text = "x";
    for (int i = 0; i < calls; ++i) text += fmt::format(" + gelu({} * x)", i + 2);
    const Activation op{.formula = Formula::parse(text), .cols = 4096};
    return emit(op, Target::parse("h100"), Stage::Source).size();
  };
  EXPECT_LT(source_size(100), 2 * source_size(20));
}

TEST(Supports, GivesTheFamilyOrTheReasonAndNeverThrows) {
  const Gemv op = gemv(64, 256);
  EXPECT_EQ(supports(op, Target::parse("cuda:sm_75")).family, Family::Portable);
  EXPECT_EQ(supports(op, edited("h100", {{"compute_capability", 150}})).family, Family::TensorCore);
  const auto expect_refused = [](const Support& support, const std::string& reason) {
    EXPECT_FALSE(support);
    EXPECT_THAT(support.reason, testing::HasSubstr(reason));
  };
  expect_refused(supports(op, Target{}), "unknown");
  expect_refused(supports(op, edited("sycl", {{"warp_size", 32}})), "no SYCL sub-groups");
  expect_refused(supports(gemv(64, 0), Target::parse("h100")), "64 x 0");
  expect_refused(supports(op, edited("h100", {{"warp_size", 64}})), "warp_size is 64");
  expect_refused(supports(op, edited("h100", {{"compute_capability", 75}})),
                 "'bf16' on cuda:sm_75");
  expect_refused(supports(op, edited("hip:gfx90a", {{"warp_size", 32}})), "warp_size is 32");
  expect_refused(supports(op, edited("x86", {{"features", {"bf16"}}})), "'bf16' on x86");
}

TEST(Schedule, BlocksShrinkToTheThreadLimit) {
  const Activation activation{.cols = 14336};
  for (const Operation& op : {Operation(gemv(4096, 14336)), Operation(activation)}) {
    for (const Family family : families(op, Target::parse("h100"))) {
      std::vector<int> threads;
      for (const int limit : {32, 64, 100, 1024}) {
        const std::vector<Schedule> classes =
            schedule(op, edited("h100", {{"max_threads_per_block", limit}}), {.family = family});
        for (const Schedule& each : classes) EXPECT_LE(each.geometry.threads, limit) << each.text;
        threads.push_back(classes.front().geometry.threads);
      }
      EXPECT_LT(threads.front(), threads.back()) << to_string(family);
    }
  }
}

TEST(Schedule, BlocksShrinkToTheSharedMemory) {
  const Target small = edited("h100", shared_memory(1024));
  for (const Family family : kGpuFamilies) {
    EXPECT_LT(splits(small, family), splits(Target::parse("h100"), family)) << to_string(family);
    for (const auto& each : ops::plan(gemv(4096, 14336), small, {.family = family}).classes) {
      const ops::Program& program = each.stages.front();
      EXPECT_NO_THROW(ir::verify(program.build(), small)) << program.schedule;
    }
  }
}

TEST(Schedule, TensorCoresNeedTheFeatureAWarpOf32AndHalfPrecision) {
  using testing::ElementsAre;
  Gemv op = gemv(64, 256);
  EXPECT_THAT(families(op, Target::parse("h100")), testing::ElementsAreArray(kGpuFamilies));
  EXPECT_THAT(families(op, Target::parse("cuda:sm_75")), ElementsAre(Family::Portable));
  EXPECT_THAT(families(op, edited("h100", {{"warp_size", 64}})), ElementsAre(Family::Portable));
  op.dtype = DType::F32;
  EXPECT_THAT([&] { ops::plan(op, Target::parse("h100"), {.family = Family::TensorCore}); },
              ThrowsError(ErrorCode::Unsupported, "the portable family can"));
}

TEST(Schedule, ATargetThatIsTooSmallIsRefused) {
  const auto plan = [](const nlohmann::json& changes) {
    return [target = edited("h100", changes)] { ops::plan(gemv(4096, 4096), target, {}); };
  };
  EXPECT_THAT(plan(shared_memory(4)),
              ThrowsError(ErrorCode::Unsupported, "too little shared memory"));
  EXPECT_THAT(plan({{"max_grid", {2, 2, 2}}}), ThrowsError(ErrorCode::Unsupported, "holds 2"));
}

TEST(Schedule, OddTargetsStillComputeTheRightResult) {
  const std::vector<nlohmann::json> oddities = {
      {{"max_threads_per_block", 64}},
      {{"max_threads_per_block", 48}, {"warp_size", 1}},
      shared_memory(1024),
      {{"multiprocessors", 1}},      // Even a small matrix then gives a block several tiles.
      {{"max_grid", {1024, 1, 1}}},  // Rows are launched in slices.
  };
  const std::vector<conformance::Case> cases = test::first_cases(
      {"activation/swiglu/f16/m70_c144", "activation/gelu/f16/m33_c1_strided",
       "gemv/*/m70_n40_k256", "gemv/*/m5_n67_k301_bias_misaligned", "gemv/*/m8_n128_k256_swiglu",
       "gemv/*/m17_n40_k256_misaligned", "norm/*/m19_*", "norm/*/m1_c4096_*"});
  for (const nlohmann::json& changes : oddities) {
    SCOPED_TRACE(changes.dump());
    test::expect_to_pass(Device::simulate(edited("h100", changes)), cases);
  }
}

// Calls `check` for each family of a few unlike targets.
void for_each_family(const std::function<void(const Target&, Family)>& check) {
  for (const char* spec : {"h100", "hip:gfx90a", "sycl", "x86", "x86:avx512", "arm:neon"}) {
    const Target target = Target::parse(spec);
    for (const Family family : families(gemv(4096, 4096), target)) {
      SCOPED_TRACE(testing::Message() << spec << " " << to_string(family));
      check(target, family);
    }
  }
}

TEST(Schedule, SizeClassesShareTheOrderOfSummation) {
  for (const Gemv& op : llama_gemvs()) {
    const auto for_rows = [&](int rows) {
      return schedule_tensor_core(op, Target::parse("h100").gpu(), rows);
    };
    for (const int rows : {16, 32, 64}) {
      EXPECT_EQ(for_rows(rows).splits, for_rows(8).splits);
      EXPECT_TRUE(for_rows(rows).layout == for_rows(8).layout);
    }
  }
}

TEST(Schedule, ABoundOnRowsOnlyDropsTheLargerClasses) {
  for_each_family([](const Target& target, Family family) {
    const auto plan = [&](std::int64_t rows) {
      return ops::plan(gemv(4096, 4096), target, {.max_rows = rows, .family = family});
    };
    const ops::SizeClass smallest = plan(1 << 20).classes.front();
    ASSERT_EQ(plan(smallest.size_class).classes.size(), 1);
    EXPECT_EQ(plan(smallest.size_class).first().schedule, smallest.stages[0].schedule);
    EXPECT_EQ(plan(smallest.size_class + 1).classes.size(), 2);
  });
}

TEST(Schedule, PackingAddsAtMostTwoPercentToLlamaWeights) {
  for_each_family([](const Target& target, Family family) {
    for (const Gemv& op : llama_gemvs()) {
      EXPECT_LE(ops::plan(op, target, {.family = family}).layouts[0].bytes(),
                op.weights.bytes() * 102 / 100)
          << op.weights.n << " x " << op.weights.k;
    }
  });
}

// The text of a schedule is part of a kernel's key in the cache.
TEST(Schedule, ACpuPrefetchesOnlyWhereThatHelps) {
  const Target helped = Target::parse("x86:avx2");
  const Target hindered = edited("x86:avx2", {{"software_prefetch", false}});
  for (const Operation& op : {Operation(gemv(256, 4096)), Operation(Activation{.cols = 4096})}) {
    EXPECT_THAT(emit(op, helped, Stage::Source), testing::HasSubstr("prefetch"));
    EXPECT_THAT(emit(op, hindered, Stage::Source), testing::Not(testing::HasSubstr("prefetch")));
    EXPECT_NE(ops::plan(op, helped, {}).first().schedule,
              ops::plan(op, hindered, {}).first().schedule);
  }
}

TEST(Schedule, CodeDoesNotGrowWithK) {
  for_each_family([](const Target& target, Family family) {
    const auto lines = [&](std::int64_t k) {
      return std::ranges::count(
          emit(gemv(4096, k), target, Stage::Source, {.max_rows = 1, .family = family}), '\n');
    };
    // Constants that happen to be equal are merged, which moves a few lines.
    EXPECT_LE(lines(1 << 20), lines(1 << 15) * 102 / 100);
  });
}

}  // namespace
}  // namespace kiln
