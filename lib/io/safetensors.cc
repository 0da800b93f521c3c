#include "lib/io/safetensors.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "lib/io/diagnostics.h"
#include "lib/io/little_endian.h"
#include "lib/support/error.h"

namespace kiln::io {
namespace {

constexpr std::size_t kLengthSize = 8;
constexpr std::uint64_t kMaxHeaderSize = 100'000'000;  // The format's own limit.

struct Element {
  std::string_view name;
  DType dtype;
  std::size_t size;
};

constexpr std::array<Element, 8> kElements = {{
    {"F32", DType::F32, 4},
    {"I32", DType::I32, 4},
    {"F16", DType::F16, 2},
    {"BF16", DType::BF16, 2},
    {"F8_E4M3", DType::F8E4M3, 1},
    {"I8", DType::I8, 1},
    {"U8", DType::U8, 1},
    {"F64", DType::F32, 8},
}};

const Element* find_element(std::string_view name) {
  const auto* const element = std::ranges::find(kElements, name, &Element::name);
  return element == kElements.end() ? nullptr : element;
}

std::string_view header_text(std::string_view contents) {
  require(!contents.empty(), "it is empty");
  const std::uint64_t size = from_little_endian(contents.substr(0, kLengthSize));
  if (size > kMaxHeaderSize) {
    // Only now, because a valid length can begin with the same bytes as a pickle.
    refuse_foreign_format(contents);
    fail(ErrorCode::InvalidArgument,
         "it is not a safetensors file: its header would take {} bytes, and the limit is {}", size,
         kMaxHeaderSize);
  }
  require(kLengthSize + size <= contents.size(),
          "it is truncated: its header ends at byte {}, but it has {}", kLengthSize + size,
          contents.size());
  return contents.substr(kLengthSize, size);
}

// The tensors must cover the data exactly. Those of a dtype that Kiln lacks are only located.
void check_layout(const SafetensorsHeader& header, std::int64_t data_size) {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::string_view>> ranges;
  for (const auto& [name, entry] : header.tensors) {
    const std::int64_t size = entry.end - entry.begin;
    require(size >= 0, "tensor {} ends before it begins", quote(name));
    if (const Element* element = find_element(entry.dtype)) {
      const std::size_t needed = byte_count(entry.shape, element->size);
      require(static_cast<std::size_t>(size) == needed,
              "tensor {} has {} bytes, but the shape {} of {} takes {}", quote(name), size,
              format_shape(entry.shape), entry.dtype, needed);
    }
    ranges.emplace_back(entry.begin, entry.end, name);
  }
  std::ranges::sort(ranges);
  std::int64_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    require(begin == covered, "tensor {} {}: it begins at byte {} rather than {}", quote(name),
            begin < covered ? "overlaps another" : "follows a gap", begin, covered);
    covered = end;
  }
  require(covered == data_size, "it is {}: its tensors take {} bytes, but it has {}",
          covered > data_size ? "truncated" : "inconsistent", covered, data_size);
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : file_(std::make_shared<const MappedFile>(path)) {
  naming_file(path, [&] {
    const std::string_view text = header_text(file_->text());
    header_ = SafetensorsHeader::parse(text);
    data_ = file_->bytes().subspan(kLengthSize + text.size());
    check_layout(header_, std::ssize(data_));
  });
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> names;
  names.reserve(header_.tensors.size());
  for (const auto& [name, entry] : header_.tensors) names.push_back(name);
  return names;
}

Tensor SafetensorsFile::tensor(std::string_view name) const {
  const auto found = header_.tensors.find(name);
  if (found == header_.tensors.end()) {
    fail(ErrorCode::InvalidArgument, "it has no tensor {}; it holds {}", quote(name),
         header_.tensors.empty() ? "none" : quote_some(names()));
  }
  const SafetensorsHeader::Entry& entry = found->second;
  const Element* element = find_element(entry.dtype);
  if (element == nullptr) {
    fail(ErrorCode::Unsupported,
         "tensor {} has the dtype {}, but Kiln reads F16, BF16, F32, F64, F8_E4M3, I32, I8 and U8",
         quote(name), quote(entry.dtype));
  }
  const auto bytes = data_.subspan(entry.begin, entry.end - entry.begin);
  if (element->size == sizeof(double)) return narrow_doubles(entry.shape, bytes);
  return {element->dtype, entry.shape, bytes, file_};
}

void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, Tensor>& tensors, const Metadata& metadata) {
  SafetensorsHeader header{.tensors = {}, .metadata = metadata};
  std::vector<std::span<const std::byte>> parts(1);  // The first is for the header.
  std::int64_t offset = 0;
  // The format allows no gaps, so alignment comes from writing the widest elements first.
  for (const std::size_t size : {4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (size_of(tensor.dtype()) != size) continue;
      const Element& element = *std::ranges::find(kElements, tensor.dtype(), &Element::dtype);
      const std::int64_t end = offset + std::ssize(tensor.bytes());
      header.tensors[name] = {std::string(element.name), tensor.shape(), offset, end};
      parts.push_back(tensor.bytes());
      offset = end;
    }
  }
  std::string text = header.to_json();
  while (text.size() % kLengthSize != 0) text += ' ';
  text.insert(0, to_little_endian(text.size(), kLengthSize));
  parts.front() = std::as_bytes(std::span(text));
  write_atomically(path, parts);
}

}  // namespace kiln::io
