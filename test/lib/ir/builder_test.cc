// What a builder makes, as the printer shows it.

#include <gmock/gmock.h>

#include "test/lib/ir/sketch.h"
#include "test/support/matchers.h"

namespace kiln::ir {
namespace {

using enum Scalar;
using test::ThrowsError;

TEST(Printer, ShowsDeclarationsAttributesAndRegions) {
  const Kernel kernel = build([](Sketch& s) {
    const Array tile = s.b.shared_array("tile", U32, 8);
    const Var sum = s.b.variable("sum", s.f);
    s.b.loop(0, 4, {.step = 2, .unroll = true},
             [&](Value i) { sum.set(s.x.load_streaming(i, 2)[1] * -0.5); });
    const Value block = s.b.block_index(Axis::Y);
    s.b.when(
        block < s.n, [&] { tile.store(s.n, s.b.constant(U32, 0xff00)); }, [&] { s.b.barrier(); });
  });
  EXPECT_EQ(to_string(kernel),
            R"(kernel k(input x: f32[], output y: f32[], n: i32, f: f32) threads 32 {
  shared tile: u32[8]
  %0: i32 = parameter 2
  %1: f32 = parameter 3
  write sum.0, %1
  %2: i32 = constant 0
  %3: i32 = constant 4
  %4: i32 = for unrolled step 2, %2, %3 {
    %5: f32x2 = load streaming x, %4
    %6: f32 = extract lane 1, %5
    %7: f32 = constant -0.5
    %8: f32 = mul %6, %7
    write sum.0, %8
  }
  %9: i32 = block_index y
  %10: bool = less %9, %0
  if %10 {
    %11: u32 = constant 0xff00
    store tile, %0, %11
  } else {
    barrier
  }
}
)");
}

TEST(Builder, RefusesAConstantThatDoesNotFit) {
  Sketch s;
  EXPECT_THAT([&] { s.b.constant(U8, 256); }, ThrowsError(ErrorCode::InvalidArgument, "256"));
  EXPECT_THAT([&] { s.b.constant(U32, -1); }, ThrowsError(ErrorCode::InvalidArgument, "-1"));
  EXPECT_THAT([&] { s.n * 0.5; }, ThrowsError(ErrorCode::InvalidArgument, "not an integer"));
}

}  // namespace
}  // namespace kiln::ir
