#include "lib/checkpoint/hugging_face/method.h"

#include <algorithm>
#include <utility>

#include "lib/io/diagnostics.h"
#include "lib/support/error.h"
#include "lib/weights/type.h"

namespace kiln::checkpoint {

std::string Module::name_of(std::string_view part) const {
  return fmt::format("{}{}{}", name, separator, part);
}

const io::StoredTensor* Module::find(std::string_view part) const {
  return tensors.find(name_of(part));
}

const io::StoredTensor& Module::at(std::string_view part) const {
  return tensors.at(name_of(part));
}

const io::StoredTensor& Module::matrix(std::string_view part) const {
  const io::StoredTensor& tensor = at(part);
  const auto fits = [](std::int64_t extent) { return extent >= 1 && extent <= kMaxExtent; };
  require(tensor.shape.size() == 2 && std::ranges::all_of(tensor.shape, fits),
          "tensor {} has the shape {}, but must have two axes of 1 to {}", io::quote(tensor.name),
          io::format_shape(tensor.shape), kMaxExtent);
  return tensor;
}

DType Module::float_dtype(std::string_view part) const {
  const io::StoredTensor& tensor = at(part);
  for (const DType dtype : {DType::F16, DType::BF16, DType::F32}) {
    if (tensor.dtype == io::stored_name(dtype)) return dtype;
  }
  fail(ErrorCode::InvalidArgument, "tensor {} is {}, but must be F16, BF16 or F32",
       io::quote(tensor.name), io::quote(tensor.dtype));
}

int supported_bits(std::string_view method, std::int64_t bits) {
  if (bits >= 1 && bits <= 8) return static_cast<int>(bits);
  fail(ErrorCode::Unsupported, "it is {}-bit {}, but Kiln reads codes of 1 to 8 bits", bits,
       method);
}

WeightType grouped_type(const io::Shape& shape, int bits, std::int64_t group, DType scale_dtype) {
  require(group == -1 || group > 0, "its group size is {}, but must be positive or -1", group);
  if (group == -1 || group >= shape[1]) group = kPerChannel;
  if (group % 16 != 0) {
    fail(ErrorCode::Unsupported, "its group size is {}, but Kiln reads multiples of 16", group);
  }
  const WeightType type{
      shape[0], shape[1], {.bits = bits, .group = group, .scale_dtype = scale_dtype}};
  validate(type);
  return type;
}

std::vector<std::int32_t> order_of_groups(const WeightType& type, const io::StoredTensor& g_idx) {
  const std::vector<std::int64_t> group_of = g_idx.read_integers(type.k);
  const std::int64_t groups = type.groups();
  const std::int64_t size = type.format.group == kPerChannel ? type.k : type.format.group;
  std::vector<std::int32_t> order(type.k);
  std::vector<std::int64_t> filled(groups);
  for (std::int32_t channel = 0; channel < type.k; ++channel) {
    const std::int64_t group = group_of[channel];
    if (group < 0 || group >= groups) {
      fail(ErrorCode::InvalidArgument, "element {} of {} is {}, but there are {} groups", channel,
           io::quote(g_idx.name), group, groups);
    }
    const std::int64_t room = std::min(size, type.k - group * size);
    if (filled[group] == room) {
      fail(ErrorCode::Unsupported,
           "its activation order has groups of unequal size: {} puts more than {} channels in "
           "group {}",
           io::quote(g_idx.name), room, group);
    }
    order[group * size + filled[group]++] = channel;
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

PendingWeights to_pending(GroupedLayer layer) {
  WeightFormat& format = layer.type.format;
  const int middle = 1 << (format.bits - 1);
  if (std::ranges::all_of(layer.zeros, [&](int zero) { return zero == middle; })) {
    layer.zeros.clear();
  }
  format.zero_point = !layer.zeros.empty();
  format.ordered = !layer.order.empty();
  const WeightType type = layer.type;
  return {type, [layer = std::move(layer)] {
            return Weights(layer.type, layer.read_codes(layer.order), layer.read_scales(),
                           layer.zeros, {}, layer.order);
          }};
}

}  // namespace kiln::checkpoint
