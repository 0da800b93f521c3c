#include "lib/checkpoint/gguf/layers.h"

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "lib/checkpoint/names.h"
#include "lib/support/error.h"
#include "lib/weights/type.h"

namespace kiln::checkpoint {
namespace {

constexpr std::string_view kFp8 = "F8_E4M3";

// llama.cpp multiplies a matrix of any type by "<layer>.scale". It is the only scale that fp8 has.
const io::StoredTensor* factor_of(const io::StoredTensor& tensor,
                                  const io::StoredTensors& tensors) {
  if (leaf_of(tensor.name) != "weight" || tensor.shape.size() < 2) return nullptr;
  return tensors.find(fmt::format("{}.scale", parent_of(tensor.name)));
}

bool is_layer(const io::StoredTensor& tensor, const io::StoredTensors& tensors) {
  return !io::element_size(tensor.dtype) || (tensor.dtype == kFp8 && tensor.shape.size() >= 2) ||
         factor_of(tensor, tensors) != nullptr;
}

bool is_stack(const io::StoredTensor& tensor, const io::StoredTensors& tensors) {
  return tensor.shape.size() == 3 && !tensor.location.empty() && is_layer(tensor, tensors) &&
         io::is_known_ggml_type(tensor.dtype);
}

struct GgufMatrix {
  io::StoredTensor tensor;
  std::optional<io::StoredTensor> factor;
};

WeightFormat format_of(const io::StoredTensor& tensor) {
  if (tensor.holds_floats()) return dense_format(tensor.read_dtype());
  if (tensor.dtype != kFp8) return format_of_blocks(tensor.dtype);
  return {.bits = 8,
          .group = kPerChannel,
          .scale_dtype = DType::F32,
          .encoding = Encoding::F8E4M3,
          .scale_channels = kAllChannels};
}

PendingWeights open_matrix(const GgufMatrix& matrix) {
  const io::StoredTensor& tensor = matrix.tensor;
  const WeightFormat format = format_of(tensor);
  if (tensor.shape.size() != 2) {
    fail(ErrorCode::Unsupported, "its shape is {}, but Kiln reads matrices and stacks of them",
         io::format_shape(tensor.shape));
  }
  const WeightType bare{tensor.shape[0], tensor.shape[1], format};
  validate(bare);
  const float factor = matrix.factor ? read_number(*matrix.factor) : 1;
  WeightType type = bare;
  if (matrix.factor && tensor.dtype != kFp8) type.format.factor_channels = kAllChannels;
  return {type, [=] {
            WeightStorage storage;
            if (io::element_size(tensor.dtype)) {
              storage.planes[Plane::Codes] = copy_of(tensor.read());
            } else {
              storage = import_blocks(tensor.dtype, bare, tensor.read_bytes().bytes());
            }
            storage.type = type;
            if (tensor.dtype == kFp8) storage.planes[Plane::Scales] = std::vector{factor};
            if (type.format.factor_channels) storage.planes[Plane::Factors] = std::vector{factor};
            return make_weights(std::move(storage));
          }};
}

void add_matrix(const std::string& name, GgufMatrix given, Catalog& catalog) {
  const auto matrix = std::make_shared<const GgufMatrix>(std::move(given));
  catalog.add(name, Layer{.format = matrix->tensor.dtype,
                          .shape = [matrix] { return matrix->tensor.shape; },
                          .open = [matrix] { return open_matrix(*matrix); },
                          .bytes = matrix->tensor.location.size()});
}

void add_layer(const io::StoredTensor& tensor, const io::StoredTensors& tensors, Catalog& catalog) {
  std::optional<io::StoredTensor> factor;
  if (const io::StoredTensor* const found = factor_of(tensor, tensors))
    catalog.keep(factor.emplace(*found));
  if (tensor.dtype == kFp8) catalog.keep(tensor);
  if (!is_stack(tensor, tensors)) return add_matrix(tensor.name, {tensor, factor}, catalog);
  const std::int64_t count = tensor.shape[0];
  catalog.count_experts(count);
  const bool one_for_each = factor && factor->shape == io::Shape{count};
  for (std::int64_t expert = 0; expert < count; ++expert) {
    add_matrix(fmt::format("{}.{}", tensor.name, expert),
               {expert_of(tensor, expert), one_for_each ? expert_of(*factor, expert) : factor},
               catalog);
  }
}

// Refuses the tensors that the keys of a rotation list, or every matrix if they list none.
void refuse_rotated(const io::GgufModel& model, Catalog& catalog) {
  std::optional<std::string_view> rotation;
  std::map<const io::StoredTensor*, std::string_view> rotated;
  for (const auto& [key, value] : model.keys) {
    if (!is_rotation(key) || value.is_off()) continue;
    rotation = key;
    for (const std::string_view name : value.strings()) {
      if (const io::StoredTensor* const tensor = model.tensors.find(name)) rotated[tensor] = key;
    }
  }
  if (rotation && rotated.empty()) {
    for (const auto& [name, tensor] : model.tensors.by_name()) {
      if (tensor.shape.size() >= 2) rotated[&tensor] = *rotation;
    }
  }
  for (const auto& [tensor, key] : rotated) {
    std::vector<std::string> layers = catalog.experts_of(tensor->name);
    if (catalog.entries().contains(tensor->name)) layers = {tensor->name};
    for (const std::string& layer : layers)
      catalog.refuse(
          layer, fmt::format("the key {} rotates it, which Kiln does not undo", io::quote(key)));
  }
}

}  // namespace

void add_gguf_layers(const io::GgufModel& model, Catalog& catalog) {
  catalog.add_files(model.paths);
  catalog.may_hold_ggml_types = true;
  catalog.metadata = [keys = io::GgufModel{{}, model.keys}] { return keys.keys_as_json(); };
  std::set<const io::StoredTensor*> factors;
  for (const auto& [name, tensor] : model.tensors.by_name())
    factors.insert(factor_of(tensor, model.tensors));
  for (const auto& [name, tensor] : model.tensors.by_name()) {
    if (factors.contains(&tensor)) continue;
    if (is_layer(tensor, model.tensors)) {
      add_layer(tensor, model.tensors, catalog);
    } else {
      catalog.add(name, tensor);
    }
  }
  refuse_rotated(model, catalog);
  refuse_layers_with_unknown_parts(catalog);
  refuse_unknown_formats(catalog, [] { return ""; });
}

}  // namespace kiln::checkpoint
