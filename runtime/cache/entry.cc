#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include <fmt/core.h>
// Compiled in, so that the library needs no libxxhash and cannot clash with a host's.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/cache/cache.h"
#include "runtime/cache/disk.h"

namespace kiln::runtime {
namespace {

constexpr std::size_t kKeyDigits = 32;
constexpr std::string_view kKeySuffix = ".kiln";

// The last character is the version of the format.
constexpr std::array kMagic = {'K', 'I', 'L', 'N', 'B', 'I', 'N', '1'};

// The description follows, and the code takes the rest of the file.
struct Header {
  std::array<char, kMagic.size()> magic;
  std::uint64_t checksum;
  std::uint64_t description_size;
};

// Covers all that follows it. The key is the seed, so an entry under another's name is damaged.
std::uint64_t checksum_of(std::string_view key, std::span<const std::byte> entry) {
  const auto covered = entry.subspan(offsetof(Header, description_size));
  return checksum(covered, checksum(std::as_bytes(std::span(key))));
}

}  // namespace

std::string cache_key(const CacheRequest& request) {
  // The length keeps ("ab", "c") apart from ("a", "bc").
  const std::string text =
      fmt::format("{}:{}{}", request.description.size(), request.description, request.toolchain);
  return digest(text).append(kKeySuffix);
}

bool is_cache_key(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kKeyDigits &&
         name.substr(kKeyDigits) == kKeySuffix;
}

std::vector<std::byte> encode_entry(std::string_view key, std::string_view description,
                                    std::span<const std::byte> code) {
  std::vector<std::byte> bytes(sizeof(Header) + description.size() + code.size());
  std::byte* const body = bytes.data() + sizeof(Header);
  std::ranges::copy(std::as_bytes(std::span(description)), body);
  std::ranges::copy(code, body + description.size());

  Header header{.magic = kMagic, .checksum = 0, .description_size = description.size()};
  std::memcpy(bytes.data(), &header, sizeof header);
  header.checksum = checksum_of(key, bytes);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

std::optional<CacheEntry> decode_entry(std::string_view key, std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(Header)) return std::nullopt;
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  const auto body = bytes.subspan(sizeof header);
  if (header.magic != kMagic || header.description_size > body.size() ||
      header.checksum != checksum_of(key, bytes)) {
    return std::nullopt;
  }
  const auto code = body.subspan(header.description_size);
  return CacheEntry{
      .description = {reinterpret_cast<const char*>(body.data()), header.description_size},
      .code = {code.begin(), code.end()},
  };
}

std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace kiln::runtime
