// Uses every name that version 2 adds to the C++ API. Every later release must build and run it
// unchanged. The exit status 77 means that the bundle's device is absent.
//
// usage: program api TEST_DATA | run DEVICE BUNDLE | write TARGET BUNDLE

#include "test/data/cpp_api_v2/hosts.h"
#include "test/data/cpp_api_v2/structs.h"

// Each header keeps its name.
#include "kiln/by_name.h"
#include "kiln/graph.h"
#include "kiln/ops/activation.h"
#include "kiln/ops/argmax.h"
#include "kiln/ops/attention.h"
#include "kiln/ops/dequantize.h"
#include "kiln/ops/embedding.h"
#include "kiln/ops/experts.h"
#include "kiln/ops/gemv.h"
#include "kiln/ops/norm.h"
#include "kiln/ops/route.h"

namespace guard::v2 {
namespace {

int run(const std::vector<std::string>& arguments) {
  const std::string& part = arguments.at(0);
  Host host{Device::open("cpu")};
  if (part == "run") {
    const Bundle bundle = Bundle::load(arguments.at(2));
    EXPECT(bundle.operations().size() == 10);
    if (Device::count(bundle.target().device_kind()) == 0) return failures == 0 ? 77 : 1;
    host = {Device::open(arguments.at(1)), {.bundles = {bundle}, .allow_compiling = false}};
    if (host.device.target().arch != bundle.target().arch) return failures == 0 ? 77 : 1;
  }
  check_operations(host);
  if (part == "write") {
    compile_bundle(host.operations, Target::parse(arguments.at(1)), {.max_rows = kManyRows})
        .save(arguments.at(2));
  } else if (part == "api") {
    check_new_structs();
    check_grown_structs();
    check_by_name(host.device);
    check_formats(host.device);
    check_checkpoints(arguments.at(1));
    check_ir();
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace guard::v2

int main(int argc, char** argv) try {
  // With no cache, only a bundle can stand in for the compiler.
  for (const char* name : {"KILN_CACHE_DIR", "XDG_CACHE_HOME", "HOME"}) unsetenv(name);
  return guard::v2::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "failed: %s\n", error.what());
  return 1;
}
