#pragma once

// What the parts of the module `kiln._core` share.

#include <cstdint>
#include <memory>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "kiln/dlpack.h"

namespace kiln::python {

namespace nb = nanobind;
using namespace nb::literals;

/// For every call that may take long or block.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

using Input = nb::ndarray<nb::ro>;
using Output = nb::ndarray<>;
/// What `numpy.from_dlpack` and `torch.from_dlpack` take. Unlike NumPy's own, it can hold bf16.
using AnyArray = nb::ndarray<nb::array_api>;

/// It is valid while `array` is.
template <typename... Traits>
DLTensor view_of(const nb::ndarray<Traits...>& array) {
  const auto [code, bits, lanes] = array.dtype();
  return {.data = const_cast<void*>(static_cast<const void*>(array.data())),
          .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
          .ndim = static_cast<int>(array.ndim()),
          .dtype = {code, bits, lanes},
          .shape = const_cast<std::int64_t*>(array.shape_ptr()),
          .strides = const_cast<std::int64_t*>(array.stride_ptr()),
          .byte_offset = 0};
}

/// Gives `owner`, which holds an array's memory, to Python.
template <typename Owner>
nb::capsule hand_over(Owner owner) {
  auto held = std::make_unique<Owner>(std::move(owner));
  nb::capsule capsule(held.get(), [](void* raw) noexcept { delete static_cast<Owner*>(raw); });
  static_cast<void>(held.release());
  return capsule;
}

/// `kiln.Operation`.
struct AnyOperation {
  Operation op;
};

/// The first three have classes of their own.
using OperationArgument = std::variant<Activation, Gemv, Dequantize, AnyOperation>;
Operation operation_of(const OperationArgument& given);

/// Lets `copy.deepcopy` share an object that never changes.
struct Immutable : nb::def_visitor<Immutable> {
  template <typename Class>
  void execute(Class& binding) {
    binding.def(
        "__deepcopy__", [](nb::handle self, nb::handle /*memo*/) { return nb::borrow(self); },
        nb::sig("def __deepcopy__(self, memo: object, /) -> typing.Self"));
  }
};

/// Makes `==` compare values.
struct Equality : nb::def_visitor<Equality> {
  template <typename Class>
  void execute(Class& binding) {
    using Type = typename Class::Type;
    binding.def(
        "__eq__", [](const Type& a, const Type& b) { return a == b; }, nb::is_operator(),
        nb::sig("def __eq__(self, other: object, /) -> bool"));
    binding.attr("__hash__") = nb::none();
  }
};

// In the order in which they use each other's classes.
void bind_errors(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_weights(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_by_name(nb::module_& module);
void bind_experts(nb::module_& module);
void bind_compiling(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_decoder(nb::module_& module);

}  // namespace kiln::python
