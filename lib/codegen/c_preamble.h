#pragma once

#include <set>
#include <string>
#include <string_view>

#include "lib/codegen/dialect.h"
#include "lib/ir/type.h"

namespace kiln::codegen {

/// The types and intrinsics that a kernel's source uses, which stand in for any header.
class Preamble {
 public:
  explicit Preamble(const Dialect& dialect) : dialect_(dialect) {}

  /// The name of `type`, which is declared from now on.
  std::string type(ir::Type type);

  bool has_intrinsic(std::string_view name) const { return find(name) != nullptr; }
  /// Throws if the dialect lacks it.
  void use_intrinsic(std::string_view name);

  std::string text() const;

 private:
  const Intrinsic* find(std::string_view name) const;

  const Dialect& dialect_;
  std::set<ir::Type> aliases_;
  std::set<const Intrinsic*> intrinsics_;
};

}  // namespace kiln::codegen
