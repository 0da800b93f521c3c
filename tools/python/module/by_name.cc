#include "tools/python/module/module.h"

namespace kiln::python {
namespace {

// For the values of fields that JSON lacks.
nb::object as_json_value(nb::handle value) {
  const nb::object loads = nb::module_::import_("json").attr("loads");
  if (nb::isinstance<WeightType>(value)) return loads(to_json(nb::cast<WeightType>(value)));
  if (nb::isinstance<Formula>(value)) return loads(to_json(nb::cast<Formula>(value)));
  if (OperationArgument op; nb::try_cast(value, op)) return loads(to_json(operation_of(op)));
  if (nb::isinstance(value, nb::module_::import_("enum").attr("Enum")))
    return value.attr("name").attr("lower")();
  if (nb::hasattr(value, "__index__")) return value.attr("__index__")();
  throw nb::type_error(nb::str("{!r} is not the value of any field").format(value).c_str());
}

AnyOperation operation_from(const nb::dict& fields) {
  const nb::object json = nb::module_::import_("json").attr("dumps")(
      fields, "default"_a = nb::cpp_function(as_json_value));
  return {operation_from_json(nb::cast<std::string>(json))};
}

void construct_operation(AnyOperation* self, const std::string& kind, const nb::kwargs& fields) {
  fields["kind"] = kind;
  new (self) AnyOperation(operation_from(fields));
}

AnyOperation replace_fields(const AnyOperation& self, const nb::kwargs& changes) {
  auto fields = nb::cast<nb::dict>(as_json_value(nb::cast(self)));
  // An output that had no dtype of its own follows a new one.
  if (fields.contains("output_dtype") && nb::object(fields["output_dtype"]).equal(fields["dtype"]))
    nb::del(fields["output_dtype"]);
  fields.update(changes);
  return operation_from(fields);
}

}  // namespace

Operation operation_of(const OperationArgument& given) {
  const auto convert = []<typename Op>(const Op& op) -> Operation {
    if constexpr (std::is_same_v<Op, AnyOperation>) {
      return op.op;
    } else {
      return op;
    }
  };
  return std::visit(convert, given);
}

void bind_by_name(nb::module_& module) {
  nb::enum_<OperandKind>(module, "OperandKind")
      .value("INPUT", OperandKind::Input)
      .value("OUTPUT", OperandKind::Output)
      .value("WEIGHTS", OperandKind::Weights)
      .value("NUMBER", OperandKind::Number);
  nb::class_<OperandInfo>(module, "OperandInfo", "Something that a launch is given.")
      .def_ro("name", &OperandInfo::name)
      .def_ro("kind", &OperandInfo::kind)
      .def_ro("summary", &OperandInfo::summary)
      .def_ro("dtype", &OperandInfo::dtype)
      .def_ro("rows", &OperandInfo::rows, "-1 if it has as many as the launch.")
      .def_ro("cols", &OperandInfo::cols)
      .def_ro("present", &OperandInfo::present);
  const auto json = [](const AnyOperation& self) { return to_json(self.op); };
  nb::class_<AnyOperation>(module, "Operation",
                           "Any operation, by its kind and the names of its fields.")
      .def("__init__", construct_operation,
           nb::sig("def __init__(self, kind: str, **fields: object) -> None"), "kind"_a, "fields"_a)
      .def(Immutable())
      .def_static(
          "from_json",
          [](std::string_view text) { return AnyOperation{operation_from_json(text)}; }, "text"_a)
      .def_static(
          "gemm", [](const Gemv& op) { return AnyOperation{Gemm{op}}; }, "op"_a,
          "The same product for any number of rows, on the same packed weights.")
      .def("replace", replace_fields, nb::sig("def replace(self, **fields: object) -> Operation"),
           "fields"_a, "A copy with other values in some fields.")
      .def("to_json", json)
      .def("__repr__", json)
      .def_prop_ro("operands", [](const AnyOperation& self) { return operands_of(self.op); });
}

}  // namespace kiln::python
