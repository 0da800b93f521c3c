#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "kiln/bundle.h"

#include "lib/ops/plan.h"
#include "runtime/device/backend.h"

namespace kiln::runtime {

struct BundledOperation {
  ops::Plan plan;                    ///< Each program has its code, and the layouts have no types.
  std::vector<std::string> weights;  ///< The texts of those types.
  bool overlap = false;

  const ops::Program& first() const { return plan.first(); }
};

struct BundleContents {
  Target target;
  std::vector<BundledOperation> operations;
};

Bundle bundle_of(BundleContents contents);

// The stored form of a bundle, which docs/files.md specifies.

std::vector<std::byte> encode_bundle(const BundleContents& contents);
BundleContents decode_bundle(std::span<const std::byte> bytes);

/// The bundles of `$KILN_BUNDLE_PATH`, then those imported into the cache, the latest first. A
/// process reads each place once, so that its kernels go on agreeing on how weights are packed.
std::vector<Bundle> installed_bundles();

struct DevicePlan {
  Operation op;  ///< The one asked for, unless an old bundle holds it with wider weights.
  ops::Plan plan;
  /// Why a bundle that holds the operation is not used, if there is such a bundle.
  std::string passed_over{};
};

/// The plan of the first bundle that holds `op` for the device, or else that of `ops::plan`.
/// Either way it expects weights to be packed as that bundle's other kernels do.
DevicePlan plan_for_device(const Operation& op, const Driver& driver,
                           const CompileOptions& options);

}  // namespace kiln::runtime
