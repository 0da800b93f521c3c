#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/formula.h"

#include "lib/ir/builder.h"
#include "lib/ops/signature.h"
#include "lib/weights/layout.h"

namespace kiln::ops {

/// Declares a kernel's parameters as its operation's signature lists them, whether it uses them or
/// not, and finds them by name.
class Parameters {
 public:
  /// `layout` is for a kernel that reads weights. `settled` names the inputs that an earlier stage
  /// has waited for, which this one may therefore read before it waits.
  Parameters(ir::Builder& builder, const Signature& signature, const WeightLayout* layout = nullptr,
             std::span<const std::string_view> settled = {});

  /// A plane goes by its own name, whichever weights it is of.
  ir::Array array(std::string_view name) const { return arrays_.at(std::string(name)); }
  bool has_array(std::string_view name) const { return arrays_.contains(std::string(name)); }
  ir::Value scalar(std::string_view name) const { return scalars_.at(std::string(name)); }
  const std::vector<ir::Value>& of_formula() const { return of_formula_; }

  // For code that was written for another signature.
  void bind(const std::string& name, ir::Array array) { arrays_[name] = array; }
  void bind(const std::string& name, ir::Value scalar) { scalars_[name] = scalar; }

 private:
  std::map<std::string, ir::Array> arrays_;
  std::map<std::string, ir::Value> scalars_;
  std::vector<ir::Value> of_formula_;
};

// Where a kernel finds the inputs of a formula.

/// Of the two columns that feed a gated output, 0 if `input` is the earlier one, else 1.
int side_of(const Formula& formula, int input);

/// Loads the formula's inputs for outputs `[col, col + lanes)` of `width`, as f32, from the row
/// that starts at `row`.
std::vector<ir::Value> load_inputs(const Formula& formula, const ir::Array& array,
                                   const ir::Operand& row, ir::Value col, std::int64_t width,
                                   int lanes);

}  // namespace kiln::ops
