#include "lib/weights/file.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "lib/io/diagnostics.h"
#include "lib/support/error.h"
#include "lib/support/text.h"
#include "lib/weights/codes/code.h"
#include "lib/weights/planes.h"
#include "lib/weights/type.h"

namespace kiln {
namespace {

constexpr std::int64_t kVersion = 2;
constexpr std::string_view kVersionKey = "kiln_version";
constexpr std::string_view kDefaultLayer = "weight";
constexpr std::string_view kWholeRow = "channel";

constexpr std::string_view kAll = "all";
constexpr std::string_view kSourceKey = "kiln_source";
constexpr std::string_view kGgufKey = "kiln_from_gguf";

constexpr auto kFields =
    std::to_array<std::string_view>({"encoding", "bits", "k", "group", "zero_point", "zero",
                                     "super_group", "scale_channels", "factor_channels"});
constexpr std::string_view kTable = "table";  // The one tensor of a layer that is no plane.

// Fields and tensors alike are named "<layer>.<part>".
std::string key_of(std::string_view layer, std::string_view part) {
  return fmt::format("{}.{}", layer, part);
}

std::pair<std::string_view, std::string_view> layer_and_part(std::string_view key) {
  const std::size_t dot = key.rfind('.');
  if (dot == std::string_view::npos) return {key, ""};
  return {key.substr(0, dot), key.substr(dot + 1)};
}

template <typename Integer>
Integer parse_integer(std::string_view key, std::string_view text) {
  const std::optional<Integer> value = parse_number<Integer>(text);
  require(value.has_value(), "{} is {}, but must be an integer in range", io::quote(key),
          io::quote(text));
  return *value;
}

void check_version(const io::Metadata& metadata) {
  const auto found = metadata.find(kVersionKey);
  require(found != metadata.end(),
          "it is not a Kiln weights file, as its metadata have no '{}'; make one from a tensor "
          "with 'kiln quantize'",
          kVersionKey);
  const auto version = parse_integer<std::int64_t>(kVersionKey, found->second);
  require(version >= 1, "its version is {}, but versions begin at 1", version);
  if (version > kVersion) {
    fail(ErrorCode::Unsupported, "its version is {}, but this Kiln reads up to {}; upgrade Kiln",
         version, kVersion);
  }
}

std::vector<std::string_view> tensor_names() {
  std::vector names = {kTable};
  for (const Plane& plane : planes_of({})) names.push_back(plane.name);
  return names;
}

class LayerReader {
 public:
  LayerReader(const io::SafetensorsFile& file, std::string_view layer)
      : file_(file), layer_(layer) {}

  PendingWeights open() const {
    WeightType type = declared_type();
    validate(type);
    const auto expect = [&](std::string_view name, bool present) {
      require(present || !has(name), "it has {}, but the layer's format takes no {}",
              io::quote(key_of(layer_, name)), name);
      return present;
    };
    std::map<Plane::Id, io::Tensor> planes;
    for (const Plane& plane : planes_of(type)) {
      if (!expect(plane.name, plane.present)) continue;
      planes.emplace(plane.id, tensor(plane.name).read(plane.dtype, plane.shape(type)));
    }
    if (auto& table = type.format.table; expect(kTable, is_looked_up(type.format))) {
      std::ranges::copy(tensor(kTable).read(DType::F32, {std::ssize(table)}).to_floats(),
                        table.begin());
    }
    validate(type);
    return {type, [type, planes] {
              return make_weights(type, [&](const Plane& plane, std::span<std::byte> bytes) {
                std::ranges::copy(planes.at(plane.id).bytes(), bytes.begin());
              });
            }};
  }

 private:
  // The entries of its table are left for `open` to read.
  WeightType declared_type() const {
    const WeightCode& code = code_named(field("encoding"));
    refuse_unknown_parts(file_.metadata(), kFields);
    refuse_unknown_parts(file_.tensors().by_name(), tensor_names());
    const io::Shape& shape = tensor("codes").shape;
    require(shape.size() == 2 || shape.size() == 3,
            "tensor {} has the shape {}, but must have 2 or 3 axes",
            io::quote(key_of(layer_, "codes")), io::format_shape(shape));
    WeightFormat format{.bits = integer<int>("bits"),
                        .group = count_or(kWholeRow, "group"),
                        .zero_point = flag("zero_point"),
                        .encoding = code.encoding,
                        .ordered = has("order")};
    if (!code.dense) format.scale_dtype = tensor("scales").read_dtype();
    if (has("offsets")) format.offset_dtype = tensor("offsets").read_dtype();
    if (format.scale_dtype == DType::U8) format.offset_dtype = DType::U8;
    if (has_field("zero")) format.zero = integer<int>("zero");
    if (has_field("super_group")) format.super_group = integer<std::int64_t>("super_group");
    if (has_field("scale_channels")) format.scale_channels = count_or(kAll, "scale_channels");
    if (has_field("factor_channels")) format.factor_channels = count_or(kAll, "factor_channels");
    return {shape[shape.size() - 2], integer<std::int64_t>("k"), format,
            shape.size() == 3 ? shape[0] : 1};
  }

  // A part from a later release changes what the codes mean, so ignoring it would misread them.
  void refuse_unknown_parts(const auto& by_key, std::span<const std::string_view> known) const {
    const std::string prefix = key_of(layer_, "");
    for (auto entry = by_key.lower_bound(prefix);
         entry != by_key.end() && entry->first.starts_with(prefix); ++entry) {
      const auto [layer, part] = layer_and_part(entry->first);
      if (layer == layer_ && std::ranges::find(known, part) == known.end()) {
        fail(ErrorCode::Unsupported, "it has {}, which this Kiln does not know; upgrade Kiln",
             io::quote(entry->first));
      }
    }
  }

  const std::string& field(std::string_view part) const {
    const std::string key = key_of(layer_, part);
    const auto found = file_.metadata().find(key);
    require(found != file_.metadata().end(), "its metadata lack {}", io::quote(key));
    return found->second;
  }

  template <typename Integer>
  Integer integer(std::string_view part) const {
    return parse_integer<Integer>(key_of(layer_, part), field(part));
  }

  bool flag(std::string_view part) const {
    const std::string& text = field(part);
    require(text == "true" || text == "false", "{} is {}, but must be true or false",
            io::quote(key_of(layer_, part)), io::quote(text));
    return text == "true";
  }

  // `word` stands for 0, which is `kPerChannel` or `kAllChannels`.
  std::int64_t count_or(std::string_view word, std::string_view part) const {
    return field(part) == word ? 0 : integer<std::int64_t>(part);
  }

  bool has_field(std::string_view part) const {
    return file_.metadata().contains(key_of(layer_, part));
  }

  bool has(std::string_view part) const {
    return file_.tensors().find(key_of(layer_, part)) != nullptr;
  }

  const io::StoredTensor& tensor(std::string_view part) const {
    return file_.tensors().at(key_of(layer_, part));
  }

  const io::SafetensorsFile& file_;
  std::string_view layer_;
};

// The version is the lowest that holds the layers, so that an older Kiln reads what it can.
io::Metadata metadata_of(const WeightsFileWriter::Layers& layers, const WeightsOrigin& origin) {
  const bool old =
      !origin.is_model && std::ranges::all_of(std::views::values(layers), is_in_version_1);
  io::Metadata metadata = {{std::string(kVersionKey), std::to_string(old ? 1 : kVersion)}};
  if (origin.is_model) metadata.emplace("format", "pt");
  if (origin.metadata != kNoMetadata) metadata.emplace(kSourceKey, origin.metadata);
  if (origin.is_gguf) metadata.emplace(kGgufKey, "true");
  for (const auto& [layer, type] : layers) {
    const WeightFormat& format = type.format;
    const auto set = [&, &layer = layer](std::string_view part, const auto& value) {
      metadata[key_of(layer, part)] = fmt::to_string(value);
    };
    const auto set_count = [&](std::string_view part, std::int64_t count, std::string_view for_0) {
      count == 0 ? set(part, for_0) : set(part, count);
    };
    set("encoding", code_of(format).name);
    set("bits", format.bits);
    set("k", type.k);
    set_count("group", format.group, kWholeRow);
    set("zero_point", format.zero_point);
    if (format.zero) set("zero", *format.zero);
    if (format.super_group != 0) set("super_group", format.super_group);
    if (format.scale_channels != 1) set_count("scale_channels", format.scale_channels, kAll);
    if (format.factor_channels) set_count("factor_channels", *format.factor_channels, kAll);
  }
  return metadata;
}

std::vector<io::PlannedTensor> with_parts_of(const WeightsFileWriter::Layers& layers,
                                             std::vector<io::PlannedTensor> tensors,
                                             bool placeholders) {
  for (const io::PlannedTensor& tensor : tensors) {
    const std::string_view owner = layer_and_part(tensor.name).first;
    require(!layers.contains(owner), "tensor {} would be taken for a part of the layer {}",
            io::quote(tensor.name), io::quote(owner));
  }
  for (const auto& [layer, type] : layers) {
    const auto add = [&, &layer = layer](std::string_view name, DType dtype,
                                         const io::Shape& shape) {
      tensors.push_back({key_of(layer, name), io::stored_name(dtype), shape,
                         io::byte_count(shape, size_of(dtype))});
    };
    if (placeholders) tensors.push_back({layer, io::stored_name(DType::F32), {0}, 0});
    for (const auto& [name, dtype, shape] : type.arrays()) add(name, dtype, shape);
    if (is_looked_up(type.format)) add(kTable, DType::F32, {std::ssize(type.format.table)});
  }
  return tensors;
}

}  // namespace

bool is_weights_file(const io::SafetensorsFile& file) {
  return file.metadata().contains(kVersionKey);
}

WeightsFile::WeightsFile(io::SafetensorsFile file) : file_(std::move(file)) {
  check_version(file_.metadata());
  for (const auto& [key, value] : file_.metadata()) {
    const auto [layer, part] = layer_and_part(key);
    if (part == "encoding") layers_.emplace_back(layer);
  }
  std::ranges::sort(layers_);
}

PendingWeights WeightsFile::open(std::string_view layer) const {
  return LayerReader(file_, layer).open();
}

WeightsOrigin WeightsFile::origin() const {
  const auto found = file_.metadata().find(kSourceKey);
  return {found != file_.metadata().end() ? found->second : kNoMetadata,
          file_.metadata().contains(kGgufKey)};
}

std::vector<io::StoredTensor> WeightsFile::other_tensors() const {
  std::vector<io::StoredTensor> tensors;
  for (const auto& [name, tensor] : file_.tensors().by_name()) {
    const bool is_placeholder =
        tensor.location.empty() && std::ranges::binary_search(layers_, name);
    if (!is_placeholder && !std::ranges::binary_search(layers_, layer_and_part(name).first))
      tensors.push_back(tensor);
  }
  return tensors;
}

WeightsFileWriter::WeightsFileWriter(const std::filesystem::path& path, const Layers& layers,
                                     std::vector<io::PlannedTensor> other_tensors,
                                     const WeightsOrigin& origin)
    : writer_(path, with_parts_of(layers, std::move(other_tensors), origin.is_model),
              metadata_of(layers, origin)) {
  if (!origin.is_model) return;
  for (const std::string& layer : std::views::keys(layers)) writer_.write(layer, {});
}

void WeightsFileWriter::write(std::string_view layer, const Weights& weights) {
  for (const Plane& plane : planes_of(weights.type())) {
    if (plane.present) writer_.write(key_of(layer, plane.name), bytes_of(weights, plane));
  }
  const WeightFormat& format = weights.type().format;
  if (is_looked_up(format))
    writer_.write(key_of(layer, kTable), std::as_bytes(std::span(format.table)));
}

void WeightsFileWriter::write(const io::StoredTensor& other_tensor) {
  writer_.write(other_tensor.name, other_tensor.read_bytes().bytes());
}

Weights Weights::load(const std::filesystem::path& file) {
  io::SafetensorsFile contents(file);
  return io::naming_file(file, [&] {
    const WeightsFile weights(std::move(contents));
    require(!weights.layers().empty(), "it holds no layer");
    require(weights.layers().size() == 1, "it holds the layers {}; open it as a Checkpoint",
            io::quote_some(weights.layers()));
    return weights.open(weights.layers().front()).read();
  });
}

void Weights::save(const std::filesystem::path& file) const {
  WeightsFileWriter writer(file, {{std::string(kDefaultLayer), type()}});
  writer.write(kDefaultLayer, *this);
  writer.commit();
}

}  // namespace kiln
