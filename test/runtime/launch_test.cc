// What launching and packing check of their arguments.

#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include <gmock/gmock.h>

#include "test/runtime/host_gemv.h"
#include "test/support/matchers.h"

namespace kiln::test {
namespace {

constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();

template <typename T>
T* advanced(T* pointer, int bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(pointer) + bytes);
}

// Spoils `valid`, whose rows are the most allowed, in each way that both operations share.
template <typename Kernel, typename Args>
void check_rows_are_validated(const Kernel& kernel, const Args& valid) {
  const auto with = [&](const std::function<void(Args&)>& edit) {
    Args args = valid;
    edit(args);
    return [&kernel, args] { kernel.launch(args); };
  };
  EXPECT_NO_THROW(kernel.launch(valid));
  EXPECT_THAT(with([](Args& a) { a.rows = -1; }), refused("rows is -1"));
  EXPECT_THAT(with([](Args& a) { ++a.rows; }), refused("max_rows"));
  EXPECT_THAT(with([](Args& a) { a.x = nullptr; }), refused("x is null"));
  EXPECT_THAT(with([](Args& a) { a.y = nullptr; }), refused("y is null"));
  EXPECT_THAT(with([](Args& a) { a.x = advanced(a.x, 2); }), refused("x is at 0x"));
  EXPECT_THAT(with([](Args& a) { a.y = advanced(a.y, 1); }), refused("aligned to 4 bytes"));
  EXPECT_THAT(with([](Args& a) { a.x_stride = 7; }), refused("x_stride is 7"));
  EXPECT_THAT(with([](Args& a) { a.y_stride = -512; }), refused("y_stride is -512"));
  EXPECT_THAT(with([](Args& a) { a.x_stride = kHuge; }), refused("exceed any address space"));
  EXPECT_THAT(with([](Args& a) { a.y_stride = kHuge; }), refused("exceed any address space"));
}

TEST(Launch, ChecksTheArgumentsOfAnActivation) {
  const ActivationKernel kernel(Device::open("sim"), {.cols = 8, .dtype = DType::F32, .bias = true},
                                {.max_rows = 2});
  const Floats x(16);
  Floats y(16);
  ActivationArgs args{.rows = 2, .x = x.data(), .bias = x.data(), .y = y.data()};
  check_rows_are_validated(kernel, args);
  args.bias = advanced(args.bias, 2);
  EXPECT_THAT([&] { kernel.launch(args); }, refused("bias is at 0x"));
  args.bias = nullptr;
  EXPECT_THAT([&] { kernel.launch(args); }, refused("bias is null"));
}

TEST(Launch, ChecksTheArgumentsOfAGemv) {
  const HostGemv gemv(Device::open("sim"));
  Floats y;
  GemvArgs args = gemv.arguments(y);
  check_rows_are_validated(gemv.kernel, args);
  const auto launch = [&] { gemv.kernel.launch(args); };
  args.weights = advanced(args.weights, 8);
  EXPECT_THAT(launch, refused("aligned to 16 bytes"));
  args.weights = nullptr;
  EXPECT_THAT(launch, refused("weights is null"));
  args = gemv.arguments(y);
  args.bias = args.x;
  EXPECT_THAT(launch, refused("compiled without bias"));
}

TEST(Launch, ZeroRowsNeedNoPointers) {
  const Device device = Device::open("sim");
  EXPECT_NO_THROW(HostGemv(device).kernel.launch({.rows = 0}));
  EXPECT_NO_THROW(ActivationKernel(device, {.cols = 8}, {.max_rows = 0}).launch({.rows = 0}));
  EXPECT_THAT([&] { ActivationKernel(device, {.cols = 8}, {.max_rows = -1}); },
              refused("max_rows is -1"));
}

TEST(Pack, ChecksTheWeightsAndTheRoom) {
  const HostGemv gemv(Device::open("sim"));
  std::vector<std::byte> room(gemv.kernel.packed_size() - 1);
  EXPECT_THAT([&] { gemv.kernel.pack(gemv.weights, room); }, refused("packed weights take"));
  const Weights other = Weights::quantize(gemv.x.data(), DType::F32, 1, HostGemv::kK);
  EXPECT_THAT([&] { gemv.kernel.upload(other); }, refused("was compiled for"));
}

}  // namespace
}  // namespace kiln::test
