#pragma once

#include <span>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/ir/ir.h"

namespace kiln::ir {

/// Copies a kernel through a builder. A pass overrides what it wants to change.
class Rewriter {
 public:
  explicit Rewriter(const Kernel& source) : Rewriter(source, source) {}
  /// For a pass that changes what the kernel declares.
  Rewriter(const Kernel& source, const Declarations& declarations);
  virtual ~Rewriter() = default;

  Kernel run() &&;

 protected:
  /// Writes what replaces `instruction` and returns its result. `operands` are already replaced.
  virtual Value rewrite(const Instruction& instruction, std::span<const Value> operands);
  /// Rewrites the region of a loop or a branch.
  virtual void rewrite_nested(const Region& region) { rewrite_region(region); }

  /// Rewrites `region` into the one being written.
  void rewrite_region(const Region& region);
  void replace(ValueId original, Value value) { replacements_[original] = value; }

  const Kernel& source() const { return source_; }
  Builder& builder() { return builder_; }

 private:
  const Kernel& source_;
  Builder builder_;
  std::vector<Value> replacements_;
};

}  // namespace kiln::ir
