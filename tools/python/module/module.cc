#include "tools/python/module/module.h"

NB_MODULE(_core, module) {
  using namespace kiln::python;
  // A kernel that a host keeps until it exits is no leak.
  nb::set_leak_warnings(false);
  module.attr("__version__") = KILN_VERSION;
  bind_errors(module);
  bind_devices(module);
  bind_weights(module);
  bind_operations(module);
  bind_by_name(module);
  bind_experts(module);
  bind_compiling(module);
  bind_kernels(module);
  bind_decoder(module);
}
