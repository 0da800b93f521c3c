#pragma once

// Any operation, through the names of its fields and operands. docs/files.md has the JSON.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/dtype.h"
#include "kiln/export.h"
#include "kiln/ops.h"

namespace kiln {

/// From an object with a "kind", such as "gemv". A field that is left out has its default.
KILN_API Operation operation_from_json(std::string_view json);

KILN_API std::string to_json(const Operation& op);
// The values of fields.
KILN_API std::string to_json(const WeightType& type);
KILN_API std::string to_json(const Formula& formula);

enum class OperandKind { Input, Output, Weights, Number };

/// The `OperandInfo::rows` of a tensor that has as many as the launch.
inline constexpr std::int64_t kEachRow = -1;

/// Something that a launch is given. Its texts last as long as the library.
struct OperandInfo {
  std::string_view name;
  std::string_view summary;
  DType dtype = DType::F32;
  std::int64_t rows = 1;
  std::int64_t cols = 1;  ///< Of packed weights, only a kernel knows them: they are its bytes.
  bool present = true;    ///< If not, the operation as it is described takes no such tensor.
  /// The inputs that an output may be written over, if both have the same shape, dtype and stride.
  std::vector<std::string_view> may_replace{};
  OperandKind kind = OperandKind::Input;
  float value = 0;  ///< The default of a number.
  /// An output that a launch also reads, and writes only a part of. It is aligned to 16 bytes.
  bool is_cache = false;
};

KILN_API std::vector<OperandInfo> operands_of(const Operation& op);

/// A tensor in a device's memory. Strides are in elements.
struct TensorArgument {
  const void* data = nullptr;
  std::int64_t stride = 0;  ///< Between rows; 0 if they are dense.
  std::int64_t column_stride = 1;
};

struct NamedArgument {
  std::string_view name;
  std::variant<TensorArgument, float> value;
};

}  // namespace kiln
