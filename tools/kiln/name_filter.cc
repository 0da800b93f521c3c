#include "tools/kiln/name_filter.h"

#include <fnmatch.h>

#include "lib/io/diagnostics.h"
#include "lib/support/error.h"

namespace kiln::cli {
namespace {

std::set<std::string> matching(std::string_view option, const std::vector<std::string>& patterns,
                               const std::vector<std::string>& names) {
  std::set<std::string> found;
  for (const std::string& pattern : patterns) {
    bool matched = false;
    for (const std::string& name : names) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
          fnmatch((pattern + ".weight").c_str(), name.c_str(), 0) == 0) {
        found.insert(name);
        matched = true;
      }
    }
    require(matched, "{} '{}' matches none of {}; a pattern must match a whole name", option,
            pattern, io::quote_some(names));
  }
  return found;
}

}  // namespace

std::set<std::string> NameFilter::select(const std::vector<std::string>& names) const {
  std::set<std::string> selected = include.empty() ? std::set(names.begin(), names.end())
                                                   : matching("--include", include, names);
  for (const std::string& name : matching("--exclude", exclude, names)) selected.erase(name);
  return selected;
}

}  // namespace kiln::cli
