#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kiln/kernel.h"

#include "lib/ops/plan.h"
#include "runtime/kernel/arguments.h"

namespace kiln::runtime {

/// A plan, loaded on a device.
class Launcher {
 public:
  Launcher(const Device& device, ops::Signature signature, const ops::Plan& plan,
           const CompileOptions& options);

  const Device& device() const { return device_; }
  const ops::Signature& signature() const { return reader_.signature(); }
  const std::vector<KernelInfo>& info() const { return info_; }
  /// Enough for any number of rows up to `rows`.
  std::int64_t workspace_size(std::int64_t rows) const;

  /// `args` points to the `Args` that the signature was declared with.
  void launch(const void* args, const LaunchOptions& options) const;

 private:
  struct LoadedStage {
    std::shared_ptr<const Module> module;
    Geometry geometry;
    ops::GridRule grid;
    std::vector<int> slots;
    bool in_order;  // Whether `slots` is 0, 1, 2, ..., so that a launch need not reorder them.
  };
  struct LoadedClass {
    std::int64_t size_class;
    std::int64_t slice_rows;  // The most that every stage's grid holds.
    std::vector<ops::Scratch> workspace;
    std::vector<LoadedStage> stages{};

    std::int64_t workspace_size(std::int64_t rows) const;
  };

  void check_rows(std::int64_t rows) const;

  Device device_;
  ArgumentReader reader_;
  std::int64_t max_rows_;
  bool overlap_;
  std::vector<LoadedClass> classes_;
  std::vector<KernelInfo> info_;
};

}  // namespace kiln::runtime
