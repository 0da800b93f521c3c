// Copies and multiplies in the background. Each fault is planted in a kernel that passes without
// it.

#include <cstdint>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "lib/ir/instructions.h"
#include "lib/ir/passes.h"
#include "lib/support/floats.h"
#include "test/support/kernels.h"
#include "test/support/matchers.h"

namespace kiln::ir {
namespace {

constexpr int kColumns = 32;
constexpr int kSlab = kColumns * kSquareDepth;

enum class Slip {
  None,
  SignalUnprepared,
  SignalUnannounced,
  SignalPreparedDuringCopy,
  LoadBeforeLanding,
  MultiplyBeforeLanding,
  WrongRound,
  SumsBeforeTheWait,
  CopyDuringMultiply,
  CopyWithoutBarrier,
  CopyLeftRunning,
  CopyBySomeThreads,
};

// Adds up the first 16 elements of each column of two slabs, which pass through one buffer.
Kernel summing_kernel(Slip slip, bool bulk = true, int alignment = kSquareBytes) {
  Builder b("summing", 128);
  const Array x = b.input("x", Scalar::F16);
  const Array y = b.output("y", Scalar::F32);
  const Array buffer = b.dynamic_array("buffer", Scalar::U16, kSlab, alignment);
  const Array sums = b.private_array("sums", Scalar::F32, kColumns / 2);
  const Copy copy{buffer.memory, x.memory, b.shared_array("signals", Scalar::I64, 1).memory, bulk};
  const Multiply multiply{*shared_instruction(kColumns, Target::parse("h100")), buffer.memory,
                          sums.memory, kSquareSize};
  const Value zero = b.constant(Scalar::I32, 0);
  const auto start = [&](int slab) {
    start_copy(copy, zero, b.constant(Scalar::I64, slab * kSlab), kSlab, zero);
  };

  for (int i = 0; i < kColumns / 2; ++i) sums.store(i, b.constant(Scalar::F32, 0));
  if (slip != Slip::SignalUnprepared) prepare_signals(b, copy);
  if (slip != Slip::SignalUnannounced) b.barrier();
  for (int slab = 0; slab < 2; ++slab) {
    b.when(b.thread_index() < (slip == Slip::CopyBySomeThreads ? 32 : 128), [&] { start(slab); });
    if (slip == Slip::LoadBeforeLanding) y.store(0, bitcast(buffer.load(0, 2), Scalar::F32));
    if (slip != Slip::MultiplyBeforeLanding)
      await_copy(copy, zero, slip == Slip::WrongRound ? 0 : slab);
    if (slip == Slip::CopyWithoutBarrier) b.barrier();
    start_multiply(multiply, b.constant({Scalar::F16, 8}, 1), 0, 0);
    const bool waits =
        slab == 0 ? slip != Slip::CopyDuringMultiply : slip != Slip::SumsBeforeTheWait;
    await_multiplies(b, waits ? 0 : 1);
    if (slip != Slip::CopyWithoutBarrier) b.barrier();
  }
  y.store(b.thread_index(), sums.load(0));
  if (slip == Slip::CopyLeftRunning || slip == Slip::SignalPreparedDuringCopy) start(0);
  if (slip == Slip::SignalPreparedDuringCopy) prepare_signals(b, copy);
  return std::move(b).finish();
}

// Column c has c in the first slab and 100 in the second, but beyond k = 16 it has 1000.
std::vector<float> run_summing(Slip slip, bool bulk = true) {
  std::vector<std::uint16_t> x(2 * kSlab, f32_to_f16(1000));
  for (int column = 0; column < kColumns; ++column) {
    for (int k = 0; k < 16; ++k) {
      const int place = column * 64 + (k / 8 ^ column % 8) * 8 + k % 8;
      x[place] = f32_to_f16(static_cast<float>(column));
      x[kSlab + place] = f32_to_f16(100);
    }
  }
  std::vector<float> y(128);
  test::run(Device::open("sim:h100"), summing_kernel(slip, bulk),
            {test::pointer_to(x), test::pointer_to(y)});
  return y;
}

TEST(SimBackground, CopiesAndMultiplies) {
  for (const bool bulk : {false, true}) {
    const std::vector<float> y = run_summing(Slip::None, bulk);
    for (int thread = 0; thread < 128; ++thread) EXPECT_EQ(y[thread], 16 * (thread % 4 * 2 + 100));
  }
}

TEST(SimBackground, FindsEachSlip) {
  for (const auto& [slip, message] : std::vector<std::pair<Slip, std::string>>{
           {Slip::SignalUnprepared, "not prepared"},
           {Slip::SignalUnannounced, "before a wait and a barrier"},
           {Slip::SignalPreparedDuringCopy, "prepares signal 0 during its copy"},
           {Slip::LoadBeforeLanding, "reads buffer[0] before what is on its way there has landed"},
           {Slip::MultiplyBeforeLanding, "read buffer[0], before what is on its way"},
           {Slip::WrongRound, "waits for round 0"},
           {Slip::SumsBeforeTheWait, "reads sums[0] before"},
           {Slip::CopyDuringMultiply, "in use in the background"},
           {Slip::CopyWithoutBarrier, "with no barrier between"},
           {Slip::CopyLeftRunning, "ends with work in the background"},
           {Slip::CopyBySomeThreads, "without the rest of its block"}}) {
    EXPECT_THAT([slip = slip] { run_summing(slip); },
                test::ThrowsError(ErrorCode::Device, message));
  }
}

TEST(Verifier, RefusesBackgroundWorkThatTheTargetLacks) {
  const auto refuses = [](const Kernel& kernel, const char* spec, const std::string& message) {
    EXPECT_THAT([&] { verify(kernel, Target::parse(spec)); },
                test::ThrowsError(ErrorCode::InvalidArgument, message));
  };
  refuses(summing_kernel(Slip::None, false), "t4", "no such instruction, in `prepare_signals");
  refuses(summing_kernel(Slip::None, true), "a100",
          "no such instruction, in `prepare_signals bulk");
  refuses(summing_kernel(Slip::None, true), "b200", "no matrix instruction, in `start_multiply");
  refuses(summing_kernel(Slip::None, true, 16), "h100", "whole, aligned squares");
}

}  // namespace
}  // namespace kiln::ir
