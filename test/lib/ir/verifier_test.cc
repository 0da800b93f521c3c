#include <functional>
#include <string>

#include <gmock/gmock.h>

#include "lib/ir/instructions.h"
#include "lib/ir/passes.h"
#include "test/lib/ir/sketch.h"
#include "test/support/matchers.h"

namespace kiln::ir {
namespace {

using enum Scalar;
using test::ThrowsError;
using testing::AllOf;

// `instruction` is how the message must show the culprit, if an instruction is at fault.
void expect_refused(const Kernel& kernel, const std::string& rule,
                    const std::string& instruction = "", const char* target = "h100") {
  EXPECT_THAT([&] { verify(kernel, Target::parse(target)); },
              AllOf(ThrowsError(ErrorCode::InvalidArgument, "in kernel 'k': " + rule),
                    ThrowsError(ErrorCode::InvalidArgument, instruction)));
}

TEST(Verifier, RefusesBadDeclarations) {
  expect_refused(build([](Sketch& s) { s.b.input("a;b", F32); }), "'a;b' is not a lower-case");
  expect_refused(build([](Sketch& s) { s.b.scalar("x", I32); }), "'x' is declared twice");
  expect_refused(build([](Sketch& s) { s.b.scalar("h", F16); }), "a scalar parameter must have");
  expect_refused(build([](Sketch& s) { s.b.input("flags", Bool); }), "memory must hold whole");
  expect_refused(build([](Sketch& s) { s.b.shared_array("a", F32, 0); }), "an array's size");
  expect_refused(build([](Sketch& s) { s.b.variable("v", Type()); }), "a variable has no type");
}

TEST(Verifier, HoldsAKernelToTheTargetsLimits) {
  const Target target = Target::parse("h100");
  const auto with = [](Space space, std::int64_t bytes, int threads) {
    return build(
        [&](Sketch& s) {
          space == Space::Shared ? s.b.shared_array("a", U8, bytes)
                                 : s.b.private_array("a", U8, bytes);
        },
        threads);
  };
  const std::int64_t shared = target.gpu().shared_memory_per_block;
  const int threads = target.gpu().max_threads_per_block;
  EXPECT_NO_THROW(verify(with(Space::Shared, shared, threads), target));
  expect_refused(with(Space::Shared, shared + 1, threads), "more shared memory");
  expect_refused(with(Space::Shared, shared, threads + 1), "more threads");
  expect_refused(with(Space::Private, 1 << 20, 1), "too much private memory");
  expect_refused(with(Space::Private, 1, 2), "more threads", "", "x86");
  expect_refused(with(Space::Shared, 1, 1), "more shared memory", "", "x86");
}

TEST(Verifier, AllowsOneDynamicArrayUpToTheOptInLimit) {
  const Target target = Target::parse("h100");
  const auto with = [](std::int64_t bytes) {
    return build([&](Sketch& s) {
      s.b.shared_array("a", U8, 16);
      s.b.dynamic_array("b", U8, bytes - 16);
    });
  };
  const std::int64_t limit = target.gpu().shared_memory_per_block_opt_in;
  EXPECT_NO_THROW(verify(with(limit), target));
  expect_refused(with(limit + 1), "more dynamic shared memory");
  expect_refused(build([](Sketch& s) {
                   for (const char* name : {"a", "b"}) s.b.dynamic_array(name, U8, 16);
                 }),
                 "a kernel has at most one dynamic array");
}

TEST(Verifier, RefusesAHintOrAnExponentialWhereItMeansNothing) {
  expect_refused(build([](Sketch& s) { s.b.private_array("a", F32, 1).prefetch(s.n); }),
                 "only global memory can be prefetched");
  expect_refused(build([](Sketch& s) { exp2(s.f); }, 1), "not defined on this type", "exp2", "x86");
}

TEST(Verifier, RefusesAnInstructionThatTheProcessorLacks) {
  const auto with_words = [](int lanes, const std::function<void(Value)>& use) {
    return build([&](Sketch& s) { use(s.b.constant({U32, lanes}, 1)); }, 1);
  };
  const auto dot_of = [&](Op op, int lanes) {
    return with_words(lanes, [op](Value words) { dot(op, words, words, words); });
  };
  const char* why = "the target has no such instruction";
  expect_refused(dot_of(Op::DotBytes, 16), why, "dot_bytes", "x86:avx512");
  expect_refused(dot_of(Op::DotBytePairs, 4), why, "dot_byte_pairs", "x86");
  expect_refused(dot_of(Op::DotShorts, 16), why, "dot_shorts", "x86:avx2");
  expect_refused(dot_of(Op::DotSignedBytes, 4), why, "dot_signed_bytes", "arm:neon");
  expect_refused(dot_of(Op::DotF16, 1), why, "dot_f16", "h100");
  expect_refused(with_words(4, [](Value words) { lookup_bytes({}, words); }), why, "lookup", "x86");
}

TEST(Verifier, RefusesAValueOutsideItsRegion) {
  expect_refused(build([](Sketch& s) {
                   Value inner;
                   s.b.when(s.n < 1, [&] { inner = s.x.load(s.n); });
                   s.y.store(s.n, inner);
                 }),
                 "an operand is not in scope", "`store y, %0, %4`");
  expect_refused(build([](Sketch& s) {
                   Value counter;
                   s.b.loop(s.n, [&](Value i) { counter = i; });
                   s.x.load(counter);
                 }),
                 "an operand is not in scope", "= load x, %3`");
}

TEST(Verifier, RefusesMalformedInstructions) {
  const auto edited = [](const std::function<void(Instruction&)>& edit) {
    Kernel kernel = build([](Sketch& s) { s.n + s.n; });
    edit(kernel.body.back());
    return kernel;
  };
  expect_refused(edited([](Instruction& add) { add.result = 0; }), "defined twice", "= add");
  expect_refused(edited([](Instruction& add) { add.result = kNoValue; }), "the result and", "`add");
  expect_refused(edited([](Instruction& add) { add.operands[1] = 9; }), "refers to nothing", "%9`");
  expect_refused(edited([](Instruction& add) { add.operands.pop_back(); }),
                 "wrong number of operands", "= add %0`");
  expect_refused(edited([](Instruction& add) { add.regions.emplace_back(); }),
                 "wrong number of regions", "= add");
  expect_refused(build([](Sketch& s) { s.b.emit(Op::BlockIndex, I32); }), "wrong kind of attribute",
                 "= block_index`");
  expect_refused(build([](Sketch& s) { s.b.emit(Op::Constant, U8, {}, Literal{256}); }),
                 "the constant does not fit", "u8 = constant 0x100`");
  expect_refused(build([](Sketch& s) { s.b.emit(Op::Parameter, I64, {}, ParameterRef{0}); }),
                 "the parameter is not a scalar", "= parameter 0`");
  expect_refused(build([](Sketch& s) { s.b.loop(0, 1, {.step = 0}, [](Value) {}); }),
                 "the step must be positive", "= for step 0");
}

TEST(Verifier, RefusesWrongTypes) {
  expect_refused(build([](Sketch& s) { s.n + s.f; }), "wrong operand type", "= add %0, %1`");
  expect_refused(build([](Sketch& s) { s.b.when(s.n, [] {}); }), "wrong operand type", "`if %0`");
  expect_refused(build([](Sketch& s) { s.b.variable("v", F32).set(s.n); }), "wrong operand type",
                 "`write v.0, %0`");
  expect_refused(build([](Sketch& s) { s.b.emit(Op::Less, I32, {s.n, s.n}); }), "wrong result type",
                 "i32 = less");
  expect_refused(build([](Sketch& s) { s.b.emit(Op::Min, F32, {s.f, s.f}); }),
                 "not defined on this type", "f32 = min");
  expect_refused(build([](Sketch& s) { convert(s.f, F16) * 2; }), "not defined on", "f16 = mul");
  expect_refused(build([](Sketch& s) { convert(s.n, F16); }), "no such conversion", "= convert");
  expect_refused(build([](Sketch& s) { bitcast(s.f, U16); }), "no such bitcast", "u16 = bitcast");
  expect_refused(build([](Sketch& s) { s.x.load(0, 2)[2]; }), "no such lane", "= extract lane 2");
  expect_refused(build([](Sketch& s) { s.x.load(0, 3); }), "the lane count", "f32x3 = load");
}

TEST(Verifier, RefusesBadAccesses) {
  expect_refused(build([](Sketch& s) { s.x.store(0, s.f); }), "an input cannot", "`store x");
  expect_refused(build([](Sketch& s) { s.x.load(s.f); }), "an index must be", "= load x, %1`");
  expect_refused(build([](Sketch& s) { s.y.load_streaming(0); }), "only an input", "streaming y");
  expect_refused(build([](Sketch& s) { s.y.store(0, convert(s.f, F16)); }), "an access must be",
                 "`store y");
  expect_refused(build([](Sketch& s) { s.x.load(0, 8); }), "wider than", "f32x8 = load x");
  expect_refused(build([](Sketch& s) { s.b.input("z", I64).load(0, 2); }), "a GPU accesses i64",
                 "i64x2 = load z");
  expect_refused(build([](Sketch& s) { s.b.shared_array("a", F32, 4).is_aligned(0, 16); }),
                 "only global memory has an address", "= address a`");
}

TEST(Verifier, RefusesWhatTheTargetsWarpsCannotDo) {
  const Body far_shuffle = [](Sketch& s) { shuffle_xor(s.f, 32); };
  EXPECT_NO_THROW(verify(build(far_shuffle, 64), Target::parse("hip:gfx90a")));
  expect_refused(build(far_shuffle, 64), "the mask must stay", "= shuffle_xor lane 32");
  expect_refused(build(far_shuffle, 48), "the block must consist", "= shuffle_xor");
  expect_refused(build(far_shuffle, 1), "the block must consist", "= shuffle_xor", "x86");

  const Kernel multiply = build([](Sketch& s) {
    matrix_multiply(kM16N8K16, s.b.constant({F16, 8}, 1), s.b.constant({F16, 4}, 1),
                    s.x.load(0, 4));
  });
  EXPECT_NO_THROW(verify(multiply, Target::parse("cuda:sm_80")));
  expect_refused(multiply, "the target has no matrix", "= matrix_multiply", "cuda:sm_75");
}

TEST(Verifier, GuardsTheWaitOfOverlap) {
  using Use = std::function<void(Builder&, Array weights, Array x, Array y)>;
  const auto verification = [](const Use& body) {
    return [body] {
      Builder b("early", 32);
      const Array weights = b.constant_input("w", F32);
      const Array x = b.input("x", F32);
      body(b, weights, x, b.output("y", F32));
      b.await_dependencies();
      verify(std::move(b).finish(), Target::parse("h100"));
    };
  };
  EXPECT_NO_THROW(verification([](auto&, auto w, auto, auto) { w.load(0); })());
  EXPECT_THAT(verification([](auto&, auto, auto x, auto) { x.load(0); }),
              refused("before the wait"));
  EXPECT_THAT(verification([](auto&, auto w, auto, auto y) { y.store(0, w.load(0)); }),
              refused("before the wait"));
  EXPECT_THAT(verification([](auto& b, auto, auto, auto) {
                b.when(b.thread_index() < 1, [&] { b.await_dependencies(); });
              }),
              refused("in neither or both ways of a branch"));
  EXPECT_THAT(verification([](auto& b, auto, auto, auto) {
                b.loop(2, [&](Value) { b.await_dependencies(); });
              }),
              refused("outside loops"));
  EXPECT_THAT(verification([](auto& b, auto, auto, auto) {
                const auto wait = [&] { b.await_dependencies(); };
                b.when(b.thread_index() < 1, wait, wait);
              }),
              refused("waits once"));
}

}  // namespace
}  // namespace kiln::ir
