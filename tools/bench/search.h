#pragma once

// Finding the fastest of several schedules for one kernel.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/device.h"
#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/tuning.h"

namespace kiln::benchmark {

struct Search {
  Gemv op;
  bool gemm = false;
  Family family = Family::Portable;
  bool overlap = false;
  std::int64_t timed_rows = 1;
  std::int64_t checked_rows = 1;  ///< In the same size class.
  /// Each gives the kernel of that class another schedule.
  std::vector<TuningTable> candidates{};
};

struct Rejection {
  std::size_t candidate;
  std::string reason;
};

struct SearchResult {
  std::optional<std::size_t> winner{};  ///< None unless a candidate clearly beats the default.
  double default_microseconds = 0;
  double microseconds = 0;  ///< Of the winner, or else the default.
  std::vector<Rejection> uncompiled{};
  std::vector<Rejection> wrong{};  ///< Any of these is a fault in Kiln.
};

/// Is told of each stage when it starts and after each step, on the caller's thread.
using Progress = std::function<void(std::string_view stage, std::size_t done, std::size_t total)>;

/// Compiles the candidates in parallel, drops those whose results are not the default schedule's,
/// and times the rest. Throws if the default itself is wrong.
SearchResult find_fastest(const Device& device, const Search& search, const Progress& progress);

/// Whether a candidate is faster beyond noise, given its time over the default's in each round.
bool is_clear_win(std::span<const double> ratios);

}  // namespace kiln::benchmark
