#pragma once

// Fixtures for tests that run on each device, and skip those that are absent.

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>

#include <gtest/gtest.h>

#include "kiln/device.h"
#include "kiln/error.h"

namespace kiln::conformance {

/// `text` in a form that can be part of a test's name.
inline std::string identifier(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return text;
}

class DeviceTest : public testing::Test {
 protected:
  void open_or_skip(const std::string& name) {
    try {
      device_ = Device::open(name);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unavailable) throw;
      GTEST_SKIP() << error.what();
    }
  }

  const Device& device() const { return *device_; }

 private:
  std::optional<Device> device_;
};

/// Its parameter is the name of the device.
class EachDevice : public DeviceTest, public testing::WithParamInterface<std::string> {
 public:
  static std::string name(const testing::TestParamInfo<std::string>& instance) {
    return identifier(instance.param);
  }

 protected:
  bool on_cuda() const { return device().name().starts_with("cuda"); }

 private:
  void SetUp() override { open_or_skip(GetParam()); }
};

}  // namespace kiln::conformance
