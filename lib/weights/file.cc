// The Kiln weights file, which docs/weights.md specifies.

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include "kiln/weights.h"

#include "lib/io/diagnostics.h"
#include "lib/io/safetensors.h"
#include "lib/support/error.h"
#include "lib/weights/type.h"

namespace kiln {
namespace {

constexpr std::int64_t kVersion = 1;
constexpr std::string_view kVersionKey = "kiln_version";
constexpr std::string_view kDefaultLayer = "weight";
constexpr std::string_view kLinear = "linear";
constexpr std::string_view kF8E4M3 = "f8e4m3";
constexpr std::string_view kWholeRow = "channel";

constexpr std::array<std::string_view, 5> kFields = {"encoding", "bits", "k", "group",
                                                     "zero_point"};
constexpr std::array<std::string_view, 5> kTensors = {"codes", "scales", "zeros", "offsets",
                                                      "order"};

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
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size(),
          "{} is {}, but must be an integer in range", io::quote(key), io::quote(text));
  return value;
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

std::string only_layer(const io::Metadata& metadata) {
  std::vector<std::string> layers;
  for (const auto& [key, value] : metadata) {
    const auto [layer, part] = layer_and_part(key);
    if (part == "encoding") layers.emplace_back(layer);
  }
  require(!layers.empty(), "it holds no layer");
  if (layers.size() > 1) {
    fail(ErrorCode::Unsupported, "it holds the layers {}, but this Kiln reads files of one layer",
         io::quote_some(layers));
  }
  return layers.front();
}

class LayerReader {
 public:
  LayerReader(const io::SafetensorsFile& file, std::string layer)
      : file_(file), layer_(std::move(layer)) {}

  Weights read() const {
    const Encoding encoding = known_encoding();
    refuse_unknown_parts();
    const io::Tensor scales = tensor("scales");
    const WeightType type{.n = scales.shape().empty() ? 0 : scales.shape().front(),
                          .k = integer<std::int64_t>("k"),
                          .format = {.bits = integer<int>("bits"),
                                     .group = group(),
                                     .zero_point = flag("zero_point"),
                                     .scale_dtype = scales.dtype(),
                                     .encoding = encoding,
                                     .offset_dtype = offset_dtype(),
                                     .ordered = has("order")}};
    validate(type);
    const WeightFormat& format = type.format;
    const io::Shape per_group = {type.n, type.groups()};
    return {type,
            array<std::uint8_t>("codes", DType::U8, {type.n, type.row_bytes()}),
            array<std::byte>("scales", scales.dtype(), per_group),
            format.zero_point || has("zeros") ? array<std::uint8_t>("zeros", DType::U8, per_group)
                                              : std::vector<std::uint8_t>(),
            format.offset_dtype ? array<std::byte>("offsets", *format.offset_dtype, per_group)
                                : std::vector<std::byte>(),
            format.ordered ? array<std::int32_t>("order", DType::I32, {type.k})
                           : std::vector<std::int32_t>()};
  }

 private:
  Encoding known_encoding() const {
    const std::string& name = field("encoding");
    if (name == kLinear) return Encoding::Linear;
    if (name == kF8E4M3) return Encoding::F8E4M3;
    fail(ErrorCode::Unsupported,
         "its encoding is {}, but this Kiln reads '{}' and '{}'; upgrade Kiln", io::quote(name),
         kLinear, kF8E4M3);
  }

  // A part from a later release changes what the codes mean, so ignoring it would misread them.
  void refuse_unknown_parts() const {
    for (const auto& [key, value] : file_.metadata()) refuse_unless_among(kFields, key);
    for (const std::string& name : file_.names()) refuse_unless_among(kTensors, name);
  }

  void refuse_unless_among(std::span<const std::string_view> known, std::string_view key) const {
    const auto [layer, part] = layer_and_part(key);
    if (layer == layer_ && std::ranges::find(known, part) == known.end()) {
      fail(ErrorCode::Unsupported, "it has {}, which this Kiln does not know; upgrade Kiln",
           io::quote(key));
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

  std::int64_t group() const {
    return field("group") == kWholeRow ? kPerChannel : integer<std::int64_t>("group");
  }

  std::optional<DType> offset_dtype() const {
    return has("offsets") ? std::optional(tensor("offsets").dtype()) : std::nullopt;
  }

  bool has(std::string_view part) const { return file_.contains(key_of(layer_, part)); }

  io::Tensor tensor(std::string_view part) const { return file_.tensor(key_of(layer_, part)); }

  template <typename Element>
  std::vector<Element> array(std::string_view part, DType dtype, const io::Shape& shape) const {
    const io::Tensor stored = tensor(part);
    require(stored.dtype() == dtype && stored.shape() == shape,
            "tensor {} is {} {}, but must be {} {}", io::quote(key_of(layer_, part)),
            to_string(stored.dtype()), io::format_shape(stored.shape()), to_string(dtype),
            io::format_shape(shape));
    std::vector<Element> elements(stored.bytes().size() / sizeof(Element));
    std::memcpy(elements.data(), stored.bytes().data(), stored.bytes().size());
    return elements;
  }

  const io::SafetensorsFile& file_;
  std::string layer_;
};

}  // namespace

Weights Weights::load(const std::filesystem::path& file) {
  const io::SafetensorsFile contents(file);
  return io::naming_file(file, [&] {
    check_version(contents.metadata());
    return LayerReader(contents, only_layer(contents.metadata())).read();
  });
}

void Weights::save(const std::filesystem::path& file) const {
  const auto& [n, k, format] = type();
  const auto key = [](std::string_view part) { return key_of(kDefaultLayer, part); };
  const io::Metadata metadata = {
      {std::string(kVersionKey), std::to_string(kVersion)},
      {key("encoding"), std::string(format.encoding == Encoding::Linear ? kLinear : kF8E4M3)},
      {key("bits"), std::to_string(format.bits)},
      {key("k"), std::to_string(k)},
      {key("group"),
       format.group == kPerChannel ? std::string(kWholeRow) : std::to_string(format.group)},
      {key("zero_point"), format.zero_point ? "true" : "false"},
  };

  const io::Shape per_group = {n, type().groups()};
  std::map<std::string, io::Tensor> tensors;
  const auto add = [&](std::string_view part, DType dtype, const io::Shape& shape, auto elements) {
    tensors.emplace(key(part), io::Tensor(dtype, shape, std::as_bytes(elements), storage_));
  };
  add("codes", DType::U8, {n, type().row_bytes()}, codes());
  add("scales", format.scale_dtype, per_group, scales());
  if (format.zero_point) add("zeros", DType::U8, per_group, zeros());
  if (format.offset_dtype) add("offsets", *format.offset_dtype, per_group, offsets());
  if (format.ordered) add("order", DType::I32, {k}, order());
  io::write_safetensors(file, tensors, metadata);
}

}  // namespace kiln
