#include "lib/checkpoint/catalog.h"

#include <algorithm>
#include <cmath>

#include "lib/checkpoint/names.h"
#include "lib/support/error.h"
#include "lib/support/large_vector.h"
#include "lib/weights/planes.h"
#include "lib/weights/type.h"

namespace kiln::checkpoint {
namespace {

std::string explain(const Part& part) {
  return fmt::format("it is a part of {}, which Kiln cannot read", io::quote(part.layer));
}

PendingWeights open_dense(const io::StoredTensor& tensor) {
  const io::Shape& shape = tensor.shape;
  require(tensor.holds_floats() && (shape.size() == 2 || shape.size() == 3),
          "it is a plain {:.20} tensor of the shape {}, but weights are matrices of floats or "
          "quantised layers",
          io::printable(tensor.dtype), io::format_shape(shape));
  const WeightType type{shape[shape.size() - 2], shape.back(), dense_format(tensor.read_dtype()),
                        shape.size() == 3 ? shape[0] : 1};
  validate(type);
  return {type, [=] { return make_weights({type, {copy_of(tensor.read())}}); }};
}

PendingWeights open_layer(const Entry& entry) {
  if (const auto* const layer = std::get_if<Layer>(&entry)) return layer->open();
  if (const auto* const part = std::get_if<Part>(&entry)) {
    throw Error(ErrorCode::Unsupported, explain(*part));
  }
  return open_dense(std::get<io::StoredTensor>(entry));
}

}  // namespace

PendingWeights open_stack(const std::vector<PendingWeights>& experts) {
  WeightType type = experts.front().type;
  for (const PendingWeights& expert : experts) {
    if (expert.type == type) continue;
    fail(ErrorCode::Unsupported, "its experts differ, as {} and {}; read them one by one",
         to_string(type), to_string(expert.type));
  }
  type.experts = std::ssize(experts);
  validate(type);
  return {type, [type, experts] {
            std::array<std::vector<std::byte>, Plane::kCount> planes;
            for (const PendingWeights& expert : experts) {
              const Weights weights = expert.read();
              for (const Plane& plane : planes_of(type)) {
                const std::span<const std::byte> bytes = bytes_of(weights, plane);
                planes[plane.id].reserve(plane.bytes(type));
                planes[plane.id].insert(planes[plane.id].end(), bytes.begin(), bytes.end());
              }
            }
            WeightStorage storage{type};
            std::ranges::move(planes, storage.planes.begin());
            return make_weights(std::move(storage));
          }};
}

Layer layer_of(std::string format, const std::function<PendingWeights()>& open) {
  const auto shape = [open] {
    const WeightType type = open().type;
    return type.experts > 1 ? io::Shape{type.experts, type.n, type.k} : io::Shape{type.n, type.k};
  };
  return {std::move(format), shape, open};
}

io::StoredTensor expert_of(const io::StoredTensor& stack, std::int64_t index) {
  const std::size_t size = stack.location.size() / stack.shape[0];
  return {stack.name,
          stack.dtype,
          {stack.shape.begin() + 1, stack.shape.end()},
          stack.file,
          stack.location.subspan(index * size, size)};
}

float read_number(const io::StoredTensor& tensor) {
  if (!tensor.holds_floats() || std::ranges::count(tensor.shape, 1) != std::ssize(tensor.shape)) {
    fail(ErrorCode::Unsupported, "tensor {} is {:.20} {}, but must be one float for the matrix",
         io::quote(tensor.name), io::printable(tensor.dtype), io::format_shape(tensor.shape));
  }
  const float number = tensor.read().to_floats().front();
  require(std::isfinite(number), "tensor {} is {}, but must be finite", io::quote(tensor.name),
          number);
  return number;
}

std::vector<std::byte> copy_of(const io::Tensor& tensor) {
  auto bytes = large_vector<std::byte>(tensor.bytes().size());
  std::ranges::copy(tensor.bytes(), bytes.begin());
  return bytes;
}

void Catalog::count_experts(std::int64_t experts) {
  require(experts <= kMaxExperts - experts_,
          "'{}': it has more matrices of experts than the limit of {}", path_.string(),
          kMaxExperts);
  experts_ += experts;
}

void Catalog::add(const std::string& name, Entry entry) {
  require(entries_.emplace(name, std::move(entry)).second, "'{}': it has two layers named {}",
          path_.string(), io::quote(name));
}

void Catalog::refuse(const std::string& name, const std::string& reason) {
  Entry& entry = entries_.at(name);
  if (const auto* const tensor = std::get_if<io::StoredTensor>(&entry)) {
    if (!tensor->holds_floats()) keep(*tensor);
    entry = Layer{
        tensor->dtype, [shape = tensor->shape] { return shape; }, {}, tensor->location.size()};
  }
  std::get<Layer>(entry).open = [reason]() -> PendingWeights {
    throw Error(ErrorCode::Unsupported, reason);
  };
}

void Catalog::mark_as_part(const std::string& name, const std::string& layer) {
  Entry& entry = entries_.at(name);
  entry = Part{std::get<io::StoredTensor>(entry), layer};
}

void Catalog::add_files(const std::vector<std::filesystem::path>& files) {
  files_.insert(files_.end(), files.begin(), files.end());
}

std::vector<std::string> Catalog::names() const { return io::keys_of(entries_); }

const Entry* Catalog::find_entry(std::string_view name) const {
  auto found = entries_.find(name);
  if (found == entries_.end()) found = entries_.find(fmt::format("{}.weight", name));
  if (found == entries_.end() && ends_in_index(name))
    found = entries_.find(fmt::format("{}.weight.{}", parent_of(name), leaf_of(name)));
  return found == entries_.end() ? nullptr : &found->second;
}

std::vector<std::string> Catalog::experts_of(std::string_view name) const {
  std::vector<std::string> experts;
  if (find_entry(name) != nullptr) return experts;
  // "experts.0.weight" is a module of its own, and no part of a stack.
  const std::string stem = fmt::format(
      "{}{}", name,
      leaf_of(name) == "weight" || entries_.contains(fmt::format("{}.0", name)) ? "" : ".weight");
  for (std::string next; entries_.contains(next = fmt::format("{}.{}", stem, experts.size()));)
    experts.push_back(next);
  return experts;
}

PendingWeights Catalog::open(std::string_view name) const {
  std::vector<PendingWeights> experts;
  for (const std::string& expert : experts_of(name)) experts.push_back(open(expert));
  if (!experts.empty()) return naming_layer(name, [&] { return open_stack(experts); });
  const Entry& entry = find(name);
  return naming_layer(name, [&] { return open_layer(entry); });
}

const Entry& Catalog::find(std::string_view name) const {
  if (const Entry* const entry = find_entry(name)) return *entry;
  fail(ErrorCode::InvalidArgument, "'{}': it has no layer {}; it holds {}", path_.string(),
       io::quote(name), entries_.empty() ? "none" : io::quote_some(names()));
}

LayerInfo Catalog::info(std::string_view name) const {
  const std::vector<std::string> experts = experts_of(name);
  const Entry& entry = find(experts.empty() ? name : experts.front());
  LayerInfo info;
  try {
    if (const auto* const layer = std::get_if<Layer>(&entry)) {
      info.format = layer->format;
      info.shape = layer->shape();
      info.type = experts.empty() ? layer->open().type : type(name);
    } else if (const auto* const part = std::get_if<Part>(&entry)) {
      info = {.format = part->tensor.dtype, .shape = part->tensor.shape, .reason = explain(*part)};
    } else {
      const auto& tensor = std::get<io::StoredTensor>(entry);
      info.format = tensor.dtype;
      info.shape = tensor.shape;
      info.dtype = tensor.read_dtype();
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Internal) throw;
    info.reason = error.what();
  }
  if (!experts.empty() && !info.shape.empty())
    info.shape.insert(info.shape.begin(), std::ssize(experts));
  return info;
}

WeightType Catalog::type(std::string_view name) const { return open(name).type; }

Weights Catalog::weights(std::string_view name) const {
  return naming_layer(name, open(name).read);
}

const io::StoredTensor& Catalog::stored(std::string_view name) const {
  const bool is_exact = kept_.contains(name) || entries_.contains(name);
  const auto kept = kept_.find(fmt::format("{}{}", name, is_exact ? "" : ".weight"));
  if (kept != kept_.end()) return kept->second;
  const Entry& entry = find(name);
  if (const auto* const part = std::get_if<Part>(&entry)) return part->tensor;
  if (const auto* const tensor = std::get_if<io::StoredTensor>(&entry)) return *tensor;
  return *naming_layer(name, [&]() -> const io::StoredTensor* {
    std::get<Layer>(entry).open();  // Its own refusal says more.
    fail(ErrorCode::InvalidArgument, "it is quantised; read it as weights");
  });
}

io::Tensor Catalog::tensor(std::string_view name) const {
  const io::StoredTensor& tensor = stored(name);
  return naming_layer(name, [&] { return tensor.read(); });
}

void convert(const Catalog& catalog, const std::filesystem::path& output,
             const std::function<void(std::size_t done)>& progress, bool is_model) {
  WeightsFileWriter::Layers layers;
  std::vector<io::PlannedTensor> tensors;
  for (const auto& [name, entry] : catalog.entries()) {
    if (const auto* const tensor = std::get_if<io::StoredTensor>(&entry)) {
      tensors.push_back({name, tensor->dtype, tensor->shape, tensor->location.size()});
    } else {
      layers.emplace(name, catalog.type(name));
    }
  }

  WeightsFileWriter writer(output, layers, std::move(tensors),
                           {catalog.metadata(), catalog.may_hold_ggml_types, is_model});
  std::size_t done = 0;
  for (const auto& [name, entry] : catalog.entries()) {
    if (const auto* const tensor = std::get_if<io::StoredTensor>(&entry)) {
      writer.write(*tensor);
    } else {
      writer.write(name, catalog.weights(name));
    }
    if (progress) progress(++done);
  }
  writer.commit();
}

}  // namespace kiln::checkpoint
