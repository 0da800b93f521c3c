#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "kiln/detail.h"
#include "kiln/export.h"

namespace kiln {

/// Values for the fields of a schedule, by name. A field that is left out keeps its default.
using Choices = std::map<std::string, std::int64_t, std::less<>>;

/// The schedules that `kiln tune` found to be faster than the default ones, by device name. A table
/// changes the speed of kernels, but never a `Gemv`'s results or the layout of packed weights. It
/// is immutable, and copies share their storage.
class KILN_API TuningTable {
 public:
  /// A table with no entries.
  TuningTable() = default;

  static TuningTable from_json(std::string_view json);
  static TuningTable load(const std::filesystem::path& file);

 private:
  friend detail::Inside;
  struct Contents;

  detail::Shared<const Contents> contents_;
};

/// What a tuning table did to the schedule of a kernel.
enum class Tuning {
  None,     ///< It has no entry for the kernel.
  Applied,  ///< The schedule is that of an entry.
  Ignored,  ///< Its entry does not suit this release or target. A warning in the log says why.
};

/// "none", "applied" or "ignored".
KILN_API std::string_view to_string(Tuning tuning);

}  // namespace kiln
