#include "runtime/kernel/arguments.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "lib/io/diagnostics.h"
#include "lib/support/error.h"

namespace kiln::runtime {
namespace {

using Role = ops::Signature::Role;

// The most that a tensor may span. It keeps every index of a kernel within 64 bits.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 51;

template <typename T>
T member_of(const void* args, std::size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const std::byte*>(args) + offset,
              sizeof value);
  return value;
}

bool spans_too_much(std::int64_t stride, std::int64_t count) {
  std::int64_t elements = 0;
  return __builtin_mul_overflow(stride, count, &elements) || elements > kMaxElements;
}

}  // namespace

void check_pointer(std::string_view name, const void* data, std::size_t alignment) {
  non_null(name, data);
  require((reinterpret_cast<std::uintptr_t>(data) & (alignment - 1)) == 0,
          "{} is at {}, but must be aligned to {} bytes", name, data, alignment);
}

ArgumentReader::ArgumentReader(ops::Signature signature, std::span<const WeightLayout> layouts)
    : signature_(std::move(signature)), tensors_(signature_.operands().size()) {
  const std::vector<OperandInfo>& operands = signature_.operands();
  for (const WeightLayout& layout : layouts)
    std::ranges::copy(layout.planes(), std::back_inserter(planes_));
  for (const auto& [name, role, member, operand, plane] : signature_.parameters()) {
    if (role == Role::Tensor)
      tensors_[operand] = {static_cast<std::int64_t>(size_of(operands[operand].dtype)), member};
    if (role == Role::Stride) tensors_[operand].stride = member;
    if (role == Role::ColumnStride) tensors_[operand].column_stride = member;
    if (role == Role::Rows) rows_ = member;
  }
  const auto has_rows = [&](int i) { return operands[i].present && operands[i].rows == kEachRow; };
  for (int output = 0; output < std::ssize(operands); ++output) {
    if (operands[output].kind != OperandKind::Output || !has_rows(output)) continue;
    for (int other = 0; other < std::ssize(operands); ++other) {
      if (!has_rows(other) || (operands[other].kind == OperandKind::Output && other >= output))
        continue;
      pairs_.push_back(
          {output, other,
           std::ranges::count(operands[output].may_replace, operands[other].name) > 0});
    }
  }
}

std::vector<int> ArgumentReader::slots_of(const std::vector<std::string>& parameters,
                                          std::span<const ops::Scratch> workspace) const {
  std::vector<std::string_view> owners;
  for (const ops::Signature::Parameter& each : signature_.parameters()) {
    owners.insert(owners.end(),
                  each.role == Role::Formula ? signature_.formula_defaults().size() : 1, each.name);
  }
  for (const ops::Scratch& array : workspace) owners.emplace_back(array.name);
  require(owners.size() <= Slots().size(), "an operation has more than {} parameters",
          Slots().size());

  std::vector<int> slots;
  for (const std::string& name : parameters) {
    // A formula may have no parameter.
    bool found =
        std::ranges::count(signature_.parameters(), name, &ops::Signature::Parameter::name) > 0;
    for (int slot = 0; slot < std::ssize(owners); ++slot) {
      if (owners[slot] != name) continue;
      slots.push_back(slot);
      found = true;
    }
    if (!found)
      fail(ErrorCode::Unsupported, "a kernel takes {}, which this Kiln does not know",
           io::quote(name));
  }
  require(slots.size() <= kMaxArguments, "a kernel takes more than {} parameters", kMaxArguments);
  return slots;
}

std::optional<std::int64_t> ArgumentReader::rows_of(const void* args) const {
  return rows_ ? std::optional(member_of<std::int64_t>(args, *rows_)) : std::nullopt;
}

Argument* ArgumentReader::read(const void* args, const Slice& slice, Slots& slots) const {
  Argument* next = slots.data();
  for (const auto& [name, role, member, operand, plane] : signature_.parameters()) {
    switch (role) {
      case Role::Tensor: *next++ = read_tensor(args, operand, slice); break;
      case Role::Stride: *next++ = scalar_argument(stride_of(args, operand)); break;
      case Role::Index:
      case Role::ColumnStride:
        *next++ = scalar_argument(member_of<std::int64_t>(args, member));
        break;
      case Role::Rows: *next++ = scalar_argument(slice.count); break;
      case Role::Number: *next++ = float_argument(member_of<float>(args, member)); break;
      case Role::OptionalNumber:
        *next++ = float_argument(member_of<std::optional<float>>(args, member)
                                     .value_or(signature_.operands()[operand].value));
        break;
      case Role::Plane: {
        const auto* const weights = member_of<const void*>(args, member);
        if (plane % Plane::kCount == 0)
          check_pointer(signature_.operands()[operand].name, weights, 16);
        *next++ = pointer_argument(weights, planes_[plane].offset, planes_[plane].bytes);
        break;
      }
      case Role::Formula: {
        const auto given = member_of<std::span<const float>>(args, member);
        const std::span<const float> defaults = signature_.formula_defaults();
        require(given.empty() || given.size() == defaults.size(),
                "{} parameters are given, but the formula has {}", given.size(), defaults.size());
        next = std::ranges::transform(given.empty() ? defaults : given, next, float_argument).out;
      }
    }
  }
  for (const Pair& pair : pairs_) check_pair(args, pair);
  signature_.check(args);
  return next;
}

std::int64_t ArgumentReader::stride_of(const void* args, int operand) const {
  const std::optional<std::size_t> member = tensors_[operand].stride;
  const std::int64_t given = member ? member_of<std::int64_t>(args, *member) : 0;
  return given != 0 ? given : signature_.operands()[operand].cols;
}

Argument ArgumentReader::read_tensor(const void* args, int operand, const Slice& slice) const {
  const OperandInfo& info = signature_.operands()[operand];
  const Tensor& tensor = tensors_[operand];
  const auto* const data = member_of<const void*>(args, tensor.data);
  if (!info.present) {
    require(data == nullptr, "{0} is given, but the kernel was compiled without {0}", info.name);
    return {};
  }
  check_pointer(info.name, data, info.is_cache ? 16 : tensor.element_size);
  const bool sliced = info.rows == kEachRow;
  const std::int64_t rows = sliced ? slice.rows : info.rows;
  const std::int64_t stride = stride_of(args, operand);
  std::int64_t step = 1;
  if (tensor.column_stride) {
    step = member_of<std::int64_t>(args, *tensor.column_stride);
    require(stride >= 1 && step >= 1 && !spans_too_much(stride, rows) &&
                !spans_too_much(step, info.cols) &&
                (stride > (info.cols - 1) * step || step > (rows - 1) * stride),
            "the strides {} and {} do not lay out {} x {} distinct {}", stride, step, rows,
            info.cols, info.name);
  } else {
    require(stride >= info.cols,
            "{}_stride is {}, but must be at least the row's {} elements, or 0", info.name, stride,
            info.cols);
    require(!spans_too_much(stride, rows), "{} rows with {}_stride {} exceed any address space",
            rows, info.name, stride);
  }
  const std::int64_t last = ((sliced ? slice.count : rows) - 1) * stride + (info.cols - 1) * step;
  return pointer_argument(data, (sliced ? slice.first : 0) * stride * tensor.element_size,
                          (last + 1) * tensor.element_size);
}

// Only equal pointers are caught: tensors whose ranges overlap may just have interleaved rows.
void ArgumentReader::check_pair(const void* args, const Pair& pair) const {
  const Tensor& a = tensors_[pair.output];
  const Tensor& b = tensors_[pair.other];
  if (member_of<const void*>(args, a.data) != member_of<const void*>(args, b.data)) return;
  const OperandInfo& output = signature_.operands()[pair.output];
  const OperandInfo& other = signature_.operands()[pair.other];
  require(pair.may_replace, "{} is the same buffer as {}, but may not overlap it", output.name,
          other.name);
  require(output.cols == other.cols && a.element_size == b.element_size &&
              stride_of(args, pair.output) == stride_of(args, pair.other),
          "{} is the same buffer as {}, so it must have the same shape, dtype and stride",
          output.name, other.name);
}

}  // namespace kiln::runtime
