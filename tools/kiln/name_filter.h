#pragma once

#include <set>
#include <string>
#include <vector>

namespace kiln::cli {

/// Patterns as in a shell. Each matches a whole name, or one without its ".weight".
struct NameFilter {
  std::vector<std::string> include;  ///< If it is empty, every name is included.
  std::vector<std::string> exclude;

  bool empty() const { return include.empty() && exclude.empty(); }
  /// Throws for a pattern that matches none of `names`, since that is a slip.
  std::set<std::string> select(const std::vector<std::string>& names) const;
};

}  // namespace kiln::cli
