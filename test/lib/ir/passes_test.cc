// What each pass makes of a kernel.

#include "lib/ir/passes.h"

#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "test/lib/ir/sketch.h"
#include "test/support/kernels.h"
#include "test/support/matchers.h"

namespace kiln::ir {
namespace {

using enum Scalar;
using test::count_of;
using test::ThrowsError;
using testing::HasSubstr;

// Expects `pass` to turn one kernel into the other. Copying a kernel through a pass that has
// nothing to do renumbers its values, so that the two can be compared as text.
void expect_rewrite(const std::function<Kernel(const Kernel&)>& pass, const Body& before,
                    const Body& after) {
  const auto text = [](const Kernel& kernel) {
    verify(kernel, Target::parse("h100"));
    return to_string(expand_conversions(remove_dead_code(kernel), Target::parse("h100")));
  };
  EXPECT_EQ(text(pass(build(before))), text(build(after)));
}

TEST(Simplify, FoldsConstants) {
  expect_rewrite(
      simplify,
      [](Sketch& s) { s.y.store(s.n, convert((s.b.constant(I32, -7) / 2) * 3, F32) + 0.5); },
      [](Sketch& s) { s.y.store(s.n, s.b.constant(F32, -8.5)); });
}

TEST(Simplify, FoldsIdentitiesOfIntegers) {
  expect_rewrite(
      simplify, [](Sketch& s) { s.y.store((((0 + s.n * 1) / 1) >> 0) + s.n * 0 + s.n % 1, s.f); },
      [](Sketch& s) { s.y.store(s.n, s.f); });
}

TEST(Simplify, LeavesWhatOnlyLooksLikeAnIdentity) {
  const Body body = [](Sketch& s) { s.y.store(0 - s.n, s.f * 0 + 0); };
  const Kernel kernel = simplify(build(body));
  for (const Op op : {Op::Sub, Op::Mul, Op::Add}) EXPECT_EQ(count_of(op, kernel), 1);
}

TEST(Simplify, CancelsMovesOfLanes) {
  expect_rewrite(
      simplify,
      [](Sketch& s) {
        s.y.store(s.n, slice(bitcast(bitcast(s.x.load(s.n, 2), {U16, 4}), {F32, 2}), 0, 2));
      },
      [](Sketch& s) { s.y.store(s.n, s.x.load(s.n, 2)); });
}

TEST(Simplify, ResolvesBranchesOnConstants) {
  expect_rewrite(
      simplify,
      [](Sketch& s) {
        s.b.when(s.b.constant(I32, 2) < 1, [&] { s.b.barrier(); }, [&] { s.y.store(s.n, s.f); });
      },
      [](Sketch& s) { s.y.store(s.n, s.f); });
}

TEST(Simplify, MergesExpressionsButNotLoads) {
  const Kernel kernel = simplify(build([](Sketch& s) {
    for (int i = 0; i < 2; ++i) s.y.store(s.n * 3, s.y.load(s.n * 3) + s.f);
    s.b.when(s.n < 1, [&] { s.y.store(s.n * 3, s.f); });
  }));
  EXPECT_EQ(count_of(Op::Mul, kernel), 1);
  EXPECT_EQ(count_of(Op::Load, kernel), 2);
}

TEST(SimplifyIndices, LetsNeighbouringAccessesShareAnAddress) {
  const Kernel kernel = remove_dead_code(simplify(simplify_indices(build([](Sketch& s) {
    for (int tile = 0; tile < 3; ++tile)
      s.y.store(convert(s.n + tile, I64) * 64 + s.b.thread_index(), s.f);
  }))));
  EXPECT_EQ(count_of(Op::Mul, kernel), 1);
  EXPECT_EQ(count_of(Op::Add, kernel), 3);
}

TEST(SimplifyIndices, DividesByShiftingOnlyWhatCannotBeNegative) {
  const auto divisions = [](const std::function<Value(Sketch&)>& index) {
    const Kernel kernel = simplify_indices(build([&](Sketch& s) { s.y.store(index(s), s.f); }));
    return count_of(Op::Div, kernel) + count_of(Op::Rem, kernel);
  };
  EXPECT_EQ(divisions([](Sketch& s) { return (s.b.thread_index() * 3 + 1) / 4 % 2; }), 0);
  EXPECT_EQ(divisions([](Sketch& s) { return s.b.thread_index() % 33; }), 0);
  EXPECT_EQ(divisions([](Sketch& s) { return s.b.thread_index() % 31; }), 1);
  EXPECT_EQ(divisions([](Sketch& s) { return (s.b.thread_index() - 1) / 4; }), 1);
  EXPECT_EQ(divisions([](Sketch& s) { return (s.n + 1) % 4; }), 1);
}

TEST(Simplify, KeepsAnExpressionWithinItsRegion) {
  const Kernel kernel = simplify(build([](Sketch& s) {
    const auto store = [&] { s.y.store(s.n * 3, s.f); };
    s.b.when(s.n < 1, store, store);
    store();
  }));
  EXPECT_EQ(count_of(Op::Mul, kernel), 3);
}

TEST(Simplify, ForwardsAVariableIntoAndPastRegionsThatLeaveItAlone) {
  const Kernel kernel = simplify(build([](Sketch& s) {
    const Var v = s.b.variable("v", s.f);
    s.b.loop(s.n, [&](Value i) { s.b.when(i < 1, [&] { s.y.store(i, v.get()); }); });
    s.y.store(0, v.get());
  }));
  EXPECT_EQ(count_of(Op::Read, kernel), 0);
}

TEST(Simplify, ReadsAVariableAgainWhereARegionMayHaveWrittenIt) {
  const Body body = [](Sketch& s) {
    const Var v = s.b.variable("v", s.f);
    s.b.loop(s.n, [&](Value i) {
      s.y.store(i, v.get());
      s.b.when(i < s.n, [&] { v.set(s.x.load(i)); });
      s.y.store(i, v.get());
    });
    s.y.store(s.n, v.get());
  };
  expect_rewrite(simplify, body, body);
}

TEST(UnrollLoops, CopiesTheBodyOfTheLoopsThatAsk) {
  expect_rewrite(
      unroll_loops,
      [](Sketch& s) {
        s.b.loop(2, [&](Value) {
          s.b.loop(1, 6, {.step = 2, .unroll = true}, [&](Value i) { s.y.store(i, s.f); });
          s.b.loop(3, 3, {.unroll = true}, [&](Value) { s.b.barrier(); });
        });
      },
      [](Sketch& s) {
        s.b.loop(2, [&](Value) {
          for (const int i : {1, 3, 5}) s.y.store(i, s.f);
        });
      });
}

TEST(UnrollLoops, RefusesUnknownAndHugeCounts) {
  const Kernel unknown = build([](Sketch& s) { s.b.loop(0, s.n, {.unroll = true}, [](Value) {}); });
  EXPECT_THAT([&] { unroll_loops(unknown); },
              ThrowsError(ErrorCode::InvalidArgument, "bounds are not constant"));
  const Kernel huge = build([](Sketch& s) { s.b.loop(0, 99999, {.unroll = true}, [](Value) {}); });
  EXPECT_THAT([&] { unroll_loops(huge); }, ThrowsError(ErrorCode::InvalidArgument, "more than"));
}

TEST(RemoveDeadCode, KeepsOnlyBarriersAndWhatReachesAStore) {
  const Kernel kernel = remove_dead_code(build([](Sketch& s) {
    const Var feeds_unread = s.b.variable("feeds_unread", s.x.load(0));
    const Var unread = s.b.variable("unread", F32);
    s.b.loop(s.n, [&](Value i) { s.b.when(i < 1, [&] { unread.set(feeds_unread.get()); }); });
    const Var live = s.b.variable("live", s.f * 2);
    live.set(s.f);
    s.b.barrier();
    s.y.store(s.n, live.get());
  }));
  EXPECT_THAT(to_string(kernel), testing::MatchesRegex("[^\n]*\n"
                                                       "  %0: i32 = parameter 2\n"
                                                       "  %1: f32 = parameter 3\n"
                                                       "  write live.0, %1\n"
                                                       "  barrier\n"
                                                       "  %[0-9]+: f32 = read live.0\n"
                                                       "  store y, %0, %[0-9]+\n"
                                                       "[}]\n"));
  EXPECT_EQ(kernel.variables.size(), 1);
}

TEST(RemoveDeadCode, KeepsAWriteThatARegionOrTheNextIterationReads) {
  const Kernel kernel = remove_dead_code(build([](Sketch& s) {
    const Var v = s.b.variable("v", s.f);
    s.b.loop(s.n, [&](Value i) {
      s.y.store(i, v.get());
      v.set(s.x.load(i));
    });
    v.set(1);
    s.y.store(0, v.get());
  }));
  EXPECT_EQ(count_of(Op::Write, kernel), 3);
}

Kernel halve_vector(int threads) {
  return build(
      [](Sketch& s) {
        const Var v = s.b.variable("v", s.x.load(0, 4));
        s.b.loop(s.n, [&](Value) { v.set(v.get() * 0.5); });
        s.b.output("h", F16).store(0, convert(v.get(), F16));
      },
      threads);
}

TEST(Scalarize, LeavesVectorsOnlyWhereMemoryIsAccessed) {
  const Kernel kernel = lower(halve_vector(32), Target::parse("h100"));
  EXPECT_EQ(count_of(Op::Mul, kernel), 4);
  EXPECT_EQ(count_of(Op::Load, kernel), 1);
  EXPECT_EQ(count_of(Op::Store, kernel), 1);
  EXPECT_EQ(kernel.variables.size(), 4);
  std::vector<std::string> vectors;
  walk(kernel.body, [&](const Instruction& each) {
    if (each.type.is_vector()) vectors.push_back(to_string(kernel, each));
  });
  EXPECT_THAT(vectors,
              testing::ElementsAre(HasSubstr("f32x4 = load"), HasSubstr("u32x2 = make_vector")));
}

TEST(Lower, KeepsVectorsWholeOnACpu) {
  const Kernel kernel = lower(halve_vector(1), Target::parse("x86:avx2"));
  EXPECT_EQ(count_of(Op::Mul, kernel), 1);
  EXPECT_EQ(count_of(Op::Extract, kernel), 0);
}

TEST(ExpandConversions, ExpandsOnlyWhatTheTargetLacks) {
  const Kernel kernel = halve_vector(1);
  EXPECT_THAT(to_string(expand_conversions(kernel, Target::parse("x86:avx2"))),
              HasSubstr("f16x4 = convert"));
  EXPECT_THAT(to_string(expand_conversions(kernel, Target::parse("x86"))),
              testing::Not(HasSubstr("f16x4 = convert")));
}

}  // namespace
}  // namespace kiln::ir
