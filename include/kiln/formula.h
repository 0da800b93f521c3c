#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/export.h"

namespace kiln {

/// An activation function.
class KILN_API Formula {
 public:
  /// A built-in activation: one of `names()`.
  static Formula named(std::string_view name);
  static std::vector<std::string> names();

  const std::string& name() const { return name_; }
  /// A gated formula combines the first half of a row, the gate, with the second.
  bool gated() const;

  bool operator==(const Formula&) const = default;

 private:
  explicit Formula(std::string name) : name_(std::move(name)) {}

  std::string name_;
};

}  // namespace kiln
