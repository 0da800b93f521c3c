#pragma once

// Seeded property tests.

#include <sstream>
#include <utility>
#include <vector>

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace kiln::test {

template <typename T>
T pick(std::vector<T> choices) {
  return *rc::gen::elementOf(std::move(choices));
}

/// Both ends are included, and even the first draws use the whole range.
inline int pick_between(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

struct Draws {
  int count = 300;
  bool shrink = true;
};

// `rc::check` would take a new seed in every run.
template <typename Property>
void expect_always(const Property& property, const Draws& draws = {}) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = draws.count;
  parameters.disableShrinking = !draws.shrink;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

}  // namespace kiln::test
