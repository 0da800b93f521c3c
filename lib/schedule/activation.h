#pragma once

#include <cstdint>
#include <string>

#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/target.h"

namespace kiln {

/// How an activation is mapped to a device. A block computes `cols` outputs in each of `rows` rows.
struct ActivationSchedule {
  Family family = Family::Portable;
  int lanes = 1;  ///< Outputs that a thread computes at once.
  int threads_per_row = 1;
  int rows = 1;
  int cols = 1;
  std::int64_t blocks = 1;  ///< Along a row.

  int threads() const { return threads_per_row * rows; }
};

ActivationSchedule schedule_activation(const Activation& op, const Target& target);

std::string to_string(const ActivationSchedule& schedule);

}  // namespace kiln
