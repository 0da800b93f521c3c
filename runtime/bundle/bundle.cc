#include <array>
#include <set>
#include <utility>

#include "kiln/offline.h"

#include "lib/io/diagnostics.h"
#include "lib/io/file.h"
#include "lib/ops/definition.h"
#include "lib/support/inside.h"
#include "lib/target/target.h"
#include "runtime/bundle/contents.h"
#include "runtime/jit/parallel.h"

namespace kiln {
namespace {

runtime::BundledOperation compile_classes(const Operation& op, const Target& target,
                                          const CompileOptions& options) {
  runtime::BundledOperation bundled{
      runtime::plan_and_warn(op, target, options), {}, options.overlap};
  runtime::ParallelCompilation compilation(bundled.plan, target);
  for (ops::SizeClass& each : bundled.plan.classes) {
    each.space = {};
    for (ops::Program& program : each.stages) {
      program.bundled_code = compilation.get(program).code;
      program.build = nullptr;
      program.tuning = Tuning::None;
    }
  }
  for (WeightLayout& layout : bundled.plan.layouts)
    bundled.weights.push_back(to_string(std::exchange(layout.type, {})));
  return bundled;
}

}  // namespace

Bundle runtime::bundle_of(BundleContents contents) {
  return Inside::make<Bundle>(std::make_shared<BundleContents>(std::move(contents)));
}

Bundle Bundle::load(const std::filesystem::path& file) {
  const io::MappedFile mapped(file);
  return io::naming_file(
      file, [&] { return runtime::bundle_of(runtime::decode_bundle(mapped.bytes())); });
}

void Bundle::save(const std::filesystem::path& file) const {
  const std::vector<std::byte> bytes = runtime::encode_bundle(*contents_);
  io::write_atomically(file, std::array{std::span(bytes)});
}

const Target& Bundle::target() const { return contents_->target; }

std::vector<std::string> Bundle::operations() const {
  std::vector<std::string> names;
  names.reserve(contents_->operations.size());
  for (const runtime::BundledOperation& each : contents_->operations)
    names.push_back(each.plan.name);
  return names;
}

Bundle compile_bundle(std::span<const Operation> ops, const Target& target,
                      const CompileOptions& options) {
  require_compilable(target);
  if (std::holds_alternative<SyclArch>(target.arch) ||
      std::holds_alternative<CustomArch>(target.arch)) {
    fail(ErrorCode::Unsupported,
         "a bundle cannot hold kernels for {}, whose binaries suit only the device and the driver "
         "that made them",
         target.arch_name());
  }
  runtime::BundleContents contents{target, {}};
  std::set<std::string> done;
  for (const Operation& op : ops) {
    if (done.insert(to_string(op)).second)
      contents.operations.push_back(compile_classes(op, target, options));
  }
  return runtime::bundle_of(std::move(contents));
}

}  // namespace kiln
