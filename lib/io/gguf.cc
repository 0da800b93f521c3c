#include "lib/io/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include <nlohmann/json.hpp>

#include "lib/io/diagnostics.h"
#include "lib/io/file.h"
#include "lib/support/error.h"
#include "lib/support/math.h"

namespace kiln::io {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxCount = 65536;  // Of keys, and of tensors.
constexpr std::size_t kMaxNameSize = 255;
constexpr std::uint64_t kMaxAxes = 4;
constexpr int kMaxNesting = 32;  // Of arrays.

struct TensorType {
  std::uint32_t id;
  std::string_view name;
  std::int64_t block_elements;
  std::size_t block_size;
};

constexpr auto kTensorTypes = std::to_array<TensorType>({
    {0, "F32", 1, 4},         {1, "F16", 1, 2},         {2, "Q4_0", 32, 18},
    {3, "Q4_1", 32, 20},      {6, "Q5_0", 32, 22},      {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34},      {9, "Q8_1", 32, 36},      {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},   {12, "Q4_K", 256, 144},   {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},   {15, "Q8_K", 256, 292},   {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},  {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},   {21, "IQ3_S", 256, 110},  {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136}, {24, "I8", 1, 1},         {25, "I16", 1, 2},
    {26, "I32", 1, 4},        {27, "I64", 1, 8},        {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56},   {30, "BF16", 1, 2},       {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},   {39, "MXFP4", 32, 17},    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},    {42, "Q2_0", 64, 18},     {43, "F8_E4M3", 1, 1},
});

// The types of a key's value, and the size of each that has one.
constexpr std::uint64_t kU16 = 2;
constexpr std::uint64_t kU32 = 4;
constexpr std::uint64_t kString = 8;
constexpr std::uint64_t kArray = 9;
constexpr std::array<std::size_t, 13> kValueSizes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
constexpr std::string_view kValueKinds = "uiuiuifb--uif";  // Unsigned, signed, float or boolean.

// Reads the header from front to back. It allocates nothing, whatever a count claims.
class Cursor {
 public:
  explicit Cursor(std::string_view contents) : rest_(contents) {}

  std::size_t bytes_left() const { return rest_.size(); }

  std::string_view take(std::uint64_t count, std::size_t size = 1) {
    require(count <= rest_.size() / size, "it is truncated inside its header");
    const std::string_view taken = rest_.substr(0, count * size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::uint64_t integer(std::size_t size) { return from_little_endian(take(size)); }
  std::string_view string() { return take(integer(8)); }

  std::uint64_t count_of(std::string_view things) {
    const std::uint64_t count = integer(8);
    require(count <= kMaxCount, "it claims {} {}, and the limit is {}", count, things, kMaxCount);
    return count;
  }

  std::string_view value(std::string_view key, std::uint64_t type) {
    const std::string_view start = rest_;
    skip_values(key, type, 1, 0);
    return start.substr(0, start.size() - rest_.size());
  }

 private:
  void skip_values(std::string_view key, std::uint64_t type, std::uint64_t count, int nesting) {
    require(type < kValueSizes.size(), "key {} has the unknown type {}", quote(key), type);
    require(nesting <= kMaxNesting, "key {} nests arrays more than {} deep", quote(key),
            kMaxNesting);
    if (type == kArray) {
      while (count-- > 0) {
        const std::uint64_t element = integer(4);
        skip_values(key, element, integer(8), nesting + 1);
      }
    } else if (type == kString) {
      while (count-- > 0) string();
    } else {
      take(count, kValueSizes[type]);
    }
  }

  std::string_view rest_;
};

// Of a value that `Cursor::value` has checked.
nlohmann::json read_json(Cursor& cursor, std::uint64_t type) {
  if (type == kString) return cursor.string();
  if (type == kArray) {
    const std::uint64_t element = cursor.integer(4);
    nlohmann::json list = nlohmann::json::array();
    for (std::uint64_t count = cursor.integer(8); count > 0; --count)
      list.push_back(read_json(cursor, element));
    return list;
  }
  const std::uint64_t bits = cursor.integer(kValueSizes[type]);
  const std::size_t unused = 64 - 8 * kValueSizes[type];
  switch (kValueKinds[type]) {
    case 'i': return static_cast<std::int64_t>(bits << unused) >> unused;
    case 'f':
      return unused == 0 ? std::bit_cast<double>(bits)
                         : std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case 'b': return bits != 0;
    default: return bits;
  }
}

void check_version(Cursor& cursor) {
  const std::uint64_t version = cursor.integer(4);
  if (version == 2 || version == 3) return;
  if (version != 0 && version % 0x10000 == 0) {
    fail(ErrorCode::Unsupported, "it is a big-endian GGUF file; use the little-endian one");
  }
  fail(ErrorCode::Unsupported, "its GGUF version is {}, but Kiln reads 2 and 3", version);
}

using Keys = decltype(GgufModel::keys);

Keys read_keys(const MappedFile& file, Cursor& cursor, std::uint64_t count) {
  Keys keys;
  while (count-- > 0) {
    const std::string_view key = cursor.string();
    const std::uint64_t type = cursor.integer(4);
    require(keys.emplace(key, GgufValue{file, type, cursor.value(key, type)}).second,
            "it has the key {} twice", quote(key));
  }
  return keys;
}

std::uint64_t alignment_of(const Keys& keys) {
  const auto found = keys.find("general.alignment");
  if (found == keys.end()) return 32;
  const GgufValue& value = found->second;
  const std::uint64_t alignment = value.type == kU32 ? from_little_endian(value.bytes) : 0;
  require(std::has_single_bit(alignment), "{} must be a u32 power of two", quote(found->first));
  return alignment;
}

std::uint64_t parts_of(const Keys& keys) {
  const auto found = keys.find("split.count");
  if (found == keys.end()) return 1;
  require(found->second.type == kU16, "{} must be a u16", quote(found->first));
  return from_little_endian(found->second.bytes);
}

struct Description {
  std::string_view name;
  std::string dtype;
  Shape shape;
  std::uint64_t offset;
  std::optional<std::size_t> size;  // Unknown if the type is.
};

Description read_description(Cursor& cursor) {
  const std::string_view name = cursor.string();
  require(name.size() <= kMaxNameSize, "the name of tensor {} has more than {} bytes", quote(name),
          kMaxNameSize);
  const std::uint64_t axes = cursor.integer(4);
  require(axes <= kMaxAxes, "tensor {} has {} axes, but may have at most {}", quote(name), axes,
          kMaxAxes);
  Shape shape(std::max<std::uint64_t>(axes, 1), 1);
  for (std::uint64_t axis = axes; axis-- > 0;) {
    shape[axis] = static_cast<std::int64_t>(cursor.integer(8));  // The fastest comes first.
  }
  const std::uint64_t id = cursor.integer(4);
  const auto* const type = std::ranges::find(kTensorTypes, id, &TensorType::id);
  if (type == kTensorTypes.end()) {
    byte_count(shape, 1);  // Checks the extents.
    return {name, fmt::format("ggml type {}", id), shape, cursor.integer(8), std::nullopt};
  }
  require(shape.back() % type->block_elements == 0,
          "tensor {} has rows of {}, but {} has blocks of {}", quote(name), shape.back(),
          type->name, type->block_elements);
  Shape blocks = shape;
  blocks.back() /= type->block_elements;
  return {name, std::string(type->name), shape, cursor.integer(8),
          byte_count(blocks, type->block_size)};
}

// Returns the number of parts that the file claims to be one of.
std::uint64_t add_tensors(const MappedFile& file, GgufModel& model) {
  Cursor cursor(file.text());
  if (!file.text().starts_with(kGgufMagic)) refuse_foreign_format(file.text());
  require(cursor.take(kGgufMagic.size()) == kGgufMagic, "it is not a GGUF file");
  check_version(cursor);
  const std::uint64_t count = cursor.count_of("tensors");
  Keys keys = read_keys(file, cursor, cursor.count_of("keys"));
  const auto alignment = static_cast<std::int64_t>(alignment_of(keys));
  std::vector<Description> descriptions;
  while (descriptions.size() < count) descriptions.push_back(read_description(cursor));

  const auto aligned = [&](std::size_t offset) -> std::size_t {
    return round_up(static_cast<std::int64_t>(offset), alignment);
  };
  const std::span<const std::byte> bytes = file.bytes();
  const std::size_t data = aligned(bytes.size() - cursor.bytes_left());
  std::size_t next = data;
  for (std::size_t i = 0; i < count; ++i) {
    auto& [name, dtype, shape, offset, known_size] = descriptions[i];
    require(offset == next - data, "it is inconsistent: tensor {} begins at byte {} rather than {}",
            quote(name), offset, next - data);
    // A tensor of an unknown type reaches to the next one.
    const std::size_t end =
        i + 1 < count ? data + std::min(descriptions[i + 1].offset, bytes.size()) : bytes.size();
    const std::size_t size = known_size.value_or(std::max(end, next) - next);
    require(next + size <= bytes.size(),
            "it is truncated: tensor {} ends at byte {}, but it has {}", quote(name), next + size,
            bytes.size());
    model.tensors.add(
        {std::string(name), dtype, std::move(shape), file, bytes.subspan(next, size)});
    next = aligned(next + size);
  }
  const std::uint64_t parts = parts_of(keys);
  model.keys.merge(keys);
  return parts;
}

std::uint64_t add_file(const fs::path& path, GgufModel& model) {
  const MappedFile file(model.paths.emplace_back(path));
  return naming_file(path, [&] { return add_tensors(file, model); });
}

}  // namespace

bool GgufValue::is_off() const {
  const std::size_t start = type == kArray ? 4 : 0;  // Past the type of an array's elements.
  return bytes.find_first_not_of('\0', start) == std::string_view::npos;
}

std::vector<std::string_view> GgufValue::strings() const {
  Cursor cursor(bytes);
  if (type == kString) return {cursor.string()};
  if (type != kArray || cursor.integer(4) != kString) return {};
  std::vector<std::string_view> strings(cursor.integer(8));
  for (std::string_view& string : strings) string = cursor.string();
  return strings;
}

std::string GgufModel::keys_as_json() const {
  nlohmann::json object = nlohmann::json::object();
  for (const auto& [key, value] : keys) {
    Cursor cursor(value.bytes);
    object[key] = read_json(cursor, value.type);
  }
  return object.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

GgufModel read_gguf(const fs::path& path) {
  GgufModel model;
  const std::uint64_t parts = add_file(path, model);
  if (parts <= 1) return model;

  const auto ending = [&](std::uint64_t part) {
    return fmt::format("-{:05}-of-{:05}.gguf", part, parts);
  };
  std::string stem = path.string();
  require(stem.ends_with(ending(1)),
          "'{}': it is one of {} parts; open the first, whose name must end in '{}'", stem, parts,
          ending(1));
  stem.resize(stem.size() - ending(1).size());
  for (std::uint64_t part = 2; part <= parts; ++part) add_file(stem + ending(part), model);
  return model;
}

bool is_known_ggml_type(std::string_view dtype) {
  return std::ranges::find(kTensorTypes, dtype, &TensorType::name) != kTensorTypes.end();
}

}  // namespace kiln::io
