#include "runtime/arguments.h"

#include <bit>

#include "lib/support/error.h"

namespace kiln::runtime {

Argument scalar_argument(std::int64_t value) { return {static_cast<std::uint64_t>(value)}; }

Argument float_argument(float value) { return {std::bit_cast<std::uint32_t>(value)}; }

Argument pointer_argument(const void* data, std::int64_t offset, std::int64_t bytes) {
  return {reinterpret_cast<std::uintptr_t>(data) + offset, static_cast<std::uint64_t>(bytes)};
}

void check_pointer(std::string_view name, const void* data, std::size_t alignment) {
  require(data != nullptr, "{} is null", name);
  require(reinterpret_cast<std::uintptr_t>(data) % alignment == 0,
          "{} is at {}, but must be aligned to {} bytes", name, data, alignment);
}

Rows::Rows(const Operand& operand, std::int64_t rows)
    : name_(operand.name),
      data_(operand.data),
      cols_(operand.cols),
      stride_(operand.stride == 0 ? operand.cols : operand.stride),
      element_size_(static_cast<std::int64_t>(operand.element_size)) {
  if (!operand.expected) {
    require(data_ == nullptr, "{0} is given, but the kernel was compiled without {0}", name_);
    return;
  }
  check_pointer(name_, data_, operand.element_size);
  require(stride_ >= cols_, "{}_stride is {}, but must be at least the row's {} elements, or 0",
          name_, stride_, cols_);
  require(stride_ <= kMaxElements / rows, "{} rows with {}_stride {} exceed any address space",
          rows, name_, stride_);
}

Argument Rows::slice(std::int64_t first, std::int64_t count) const {
  if (data_ == nullptr) return {};
  return pointer_argument(data_, first * stride_ * element_size_,
                          ((count - 1) * stride_ + cols_) * element_size_);
}

void Rows::check_alias(const Rows& input, bool in_place) const {
  if (data_ == nullptr || data_ != input.data_) return;
  require(in_place, "{} is the same buffer as {}, but may not overlap it", name_, input.name_);
  require(cols_ == input.cols_ && stride_ == input.stride_ && element_size_ == input.element_size_,
          "{} is the same buffer as {}, so it must have the same shape, dtype and stride", name_,
          input.name_);
}

Argument vector_argument(std::string_view name, const void* data, bool expected,
                         std::int64_t length, std::size_t element_size) {
  return Rows({name, data, 0, length, element_size, expected}, 1).slice(0, 1);
}

ArgumentList& ArgumentList::add(std::span<const Argument> arguments) {
  for (const Argument& argument : arguments) arguments_.at(size_++) = argument;
  return *this;
}

ArgumentList& ArgumentList::add_parameters(const Formula* formula, std::span<const float> values) {
  const std::size_t count = formula != nullptr ? formula->parameters().size() : 0;
  require(values.empty() || values.size() == count,
          "{} parameters are given, but the formula has {}", values.size(), count);
  for (std::size_t i = 0; i < count; ++i) {
    add({float_argument(values.empty() ? formula->parameters()[i].value : values[i])});
  }
  return *this;
}

std::array<Argument, WeightLayout::kArrays> PackedArguments::at(const void* weights) const {
  check_pointer("weights", weights, 16);
  std::array<Argument, WeightLayout::kArrays> arrays;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = pointer_argument(weights, bounds_[i], bounds_[i + 1] - bounds_[i]);
  }
  return arrays;
}

}  // namespace kiln::runtime
