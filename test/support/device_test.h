#pragma once

// Fixtures for tests that run on each device, and skip those that are absent.

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>

#include <gtest/gtest.h>

#include "kiln/device.h"
#include "kiln/error.h"

namespace kiln::test {

/// `text` in a form that can be part of a test's name.
inline std::string identifier(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return text;
}

/// Names an instance of a test after its parameter, a device or a target.
inline std::string spec_name(const testing::TestParamInfo<std::string>& instance) {
  return identifier(instance.param);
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
class OnDevice : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  bool on_cuda() const { return device().name().starts_with("cuda"); }

 private:
  void SetUp() override { open_or_skip(GetParam()); }
};

}  // namespace kiln::test
