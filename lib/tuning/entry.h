#pragma once

// The entries of a tuning table, and their effect on a schedule.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/ops.h"
#include "kiln/schedule.h"
#include "kiln/tuning.h"

#include "lib/ops/plan.h"

namespace kiln {
namespace tuning {

/// The kernel that an entry is for.
struct Key {
  std::string device_name;
  Operation op;
  Family family = Family::Portable;
  bool overlap = false;
  std::int64_t size_class = 1;

  /// Operations are equal if they share a kernel, whatever the values of a formula's parameters.
  bool operator==(const Key& other) const;
};

struct Entry {
  Key key;
  Choices choices;  ///< As stored: they may be another release's, and mean nothing to this one.
};

/// Of several with one key, the last that can be applied counts.
using Entries = std::vector<Entry>;

/// Changes the default schedule of the size class `key` as the choices or the table in `options`
/// say.
void apply(const Key& key, const CompileOptions& options, ops::SizeClass& size_class);

/// Puts the outcome of a search of `space` in place of those of earlier searches; there is no
/// `winner` if the default was best. An entry that this release cannot apply was not in the search,
/// so it stays.
void record(Entries& entries, const Key& key, const ops::ScheduleSpace& space,
            const std::optional<Choices>& winner);

// The stored form of a table, which docs/files.md specifies.
Entries from_json(std::string_view text);
std::string to_json(const Entries& entries);

}  // namespace tuning

struct TuningTable::Contents {
  std::multimap<std::string, tuning::Entry> by_operation;  ///< In the order of the file.
};

}  // namespace kiln
