// Opening devices and their libraries, and the bounds of a buffer.

#include "kiln/device.h"

#include <cstdint>
#include <vector>

#include <gmock/gmock.h>

#include "runtime/os/shared_library.h"
#include "test/support/environment.h"
#include "test/support/matchers.h"

namespace kiln::test {
namespace {

TEST(Buffer, CopiesRangesThatLieWithinIt) {
  using Bytes = std::vector<std::byte>;
  const Bytes ones(2, std::byte{1});
  const Buffer buffer(Device::open("sim"), Bytes(4));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 256, 0);
  buffer.write(ones, 2);
  Bytes two(2);
  buffer.read(two, 1);
  EXPECT_EQ(two, (Bytes{std::byte{0}, std::byte{1}}));

  EXPECT_NO_THROW(buffer.write({}, 4));
  EXPECT_THAT([&] { buffer.write({}, 5); }, refused("0 bytes at offset 5"));
  EXPECT_THAT([&] { buffer.write(ones, 3); }, refused("a buffer of 4 bytes"));
  EXPECT_THAT([&] { buffer.read(two, 3); }, refused("2 bytes at offset 3"));
  EXPECT_THAT([&] { buffer.read(two, SIZE_MAX); }, refused("do not lie within"));
  EXPECT_EQ(Buffer(Device::open("sim"), 0).data(), nullptr);
}

TEST(Device, OpensByName) {
  EXPECT_EQ(Device::open("sim").name(), "sim:h100");
  const Device device = Device::open(" SIM:hip:GFX90A\n");
  EXPECT_EQ(device.name(), "sim:hip:gfx90a");
  EXPECT_EQ(device.target(), Target::parse("hip:gfx90a"));
}

TEST(Device, NamesWhatItCannotOpen) {
  const auto opening = [](const char* name, int threads = 0) {
    return [=] { Device::open(name, {.threads = threads}); };
  };
  EXPECT_THAT(opening(""), refused("unknown device ''"));
  EXPECT_THAT(opening("tpu:0"), refused("unknown device 'tpu:0'"));
  EXPECT_THAT(opening("cuda:-1"), refused("'cuda:-1'"));
  EXPECT_THAT(opening("cuda:0x"), refused("'cuda:0x'"));
  EXPECT_THAT(opening("cpu:7"), refused("'cpu:7'"));
  EXPECT_THAT(opening("cpu", -1), refused("threads is -1"));
  EXPECT_THAT(opening("sim:x86"), refused("GPU targets"));
  EXPECT_THAT(opening("sim:h1000"), refused("unknown target 'h1000'"));
  // Whether it is the driver that is absent or only the device.
  EXPECT_THAT(opening("cuda:999"), ThrowsError(ErrorCode::Unavailable, "driver"));
  EXPECT_THAT(opening(Target::host().arch_name() == "arm" ? "cpu:x86" : "cpu:arm"),
              ThrowsError(ErrorCode::Unavailable, "cannot run code for"));
}

TEST(Device, OpensWhatItListsAsAvailableAndNothingElse) {
  const std::vector<DeviceInfo> list = Device::list();
  ASSERT_FALSE(list.empty());
  for (const DeviceInfo& info : list) {
    if (info.available) {
      EXPECT_EQ(Device::open(info.name).target().device_name, info.detail);
    } else {
      EXPECT_THAT([&] { Device::open(info.name); },
                  ThrowsError(ErrorCode::Unavailable, info.detail));
    }
  }
}

TEST(SharedLibrary, AVariableNamesTheOnlyFileToTry) {
  const runtime::SharedLibrary::Search search{
      .what = "libm", .variable = "KILN_TEST_LIBM", .names = {"libm.so.6"}};
  const runtime::SharedLibrary library(search);
  double (*const root)(double) = library["sqrt"];
  EXPECT_EQ(root(9), 3);
  EXPECT_THAT([&] { library["absent"]; }, ThrowsError(ErrorCode::Unavailable, "lacks absent"));

  const TempDir folder;
  const ScopedEnv variable(search.variable, (folder / "absent.so").string());
  EXPECT_THAT([&] { runtime::SharedLibrary{search}; },
              ThrowsError(ErrorCode::Unavailable, "set KILN_TEST_LIBM"));
}

}  // namespace
}  // namespace kiln::test
