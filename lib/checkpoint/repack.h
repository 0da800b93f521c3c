#pragma once

// From matrices of codes packed in 32-bit words to the rows of `Weights`. With P codes in a word,
// which need not be whole, the shapes below count words. The caller has checked them.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kiln/weights.h"

#include "lib/support/large_vector.h"
#include "lib/support/vectors.h"

namespace kiln::checkpoint {

constexpr int codes_per_word(int bits) { return 32 / bits; }

/// Code `index` of a word, counted from the lowest bits.
constexpr std::uint8_t field(std::uint32_t word, std::int64_t index, int bits) {
  return word >> (index * bits) & ((1U << bits) - 1);
}

/// Where code `index` goes in a word of `count` that has the even codes before the odd ones.
constexpr std::int64_t even_first(std::int64_t index, int count) {
  return index / 2 + index % 2 * (count / 2);
}

inline std::uint32_t word_at(std::span<const std::byte> words, std::int64_t index) {
  return simd::load<std::uint32_t>(&words[index * sizeof(std::uint32_t)]);
}

/// Makes code j of each row what code `order[j]` was, unless `order` is empty.
void reorder_rows(const WeightType& type, std::span<const std::int32_t> order,
                  std::span<std::uint8_t> codes);

/// From `[K / P, N]`. `order` is as in `Weights`.
std::vector<std::uint8_t> repack_columns(const WeightType& type, std::span<const std::byte> words,
                                         std::span<const std::int32_t> order);

/// From `[N, ceil(K / P)]`.
std::vector<std::uint8_t> repack_rows(const WeightType& type, std::span<const std::byte> words,
                                      std::span<const std::int32_t> order);

/// From `[K, N / P]`, where each word has its even channels first.
std::vector<std::uint8_t> repack_across_channels(const WeightType& type,
                                                 std::span<const std::byte> words);

/// The `[n, groups]` array of `value(group, channel)`, as bytes. It visits a few channels at a
/// time, so that a source of `[groups, n]` stays in the cache.
template <typename Byte, typename Value>
std::vector<Byte> by_channel(std::int64_t n, std::int64_t groups, const Value& value) {
  constexpr std::int64_t kChannels = 32;
  constexpr std::size_t kSize = sizeof value(0, 0);
  std::vector<Byte> bytes = large_vector<Byte>(n * groups * kSize);
  Byte* const array = bytes.data();
  for (std::int64_t first = 0; first < n; first += kChannels) {
    const std::int64_t end = std::min(first + kChannels, n);
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t channel = first; channel < end; ++channel) {
        simd::store(array + (channel * groups + group) * kSize, value(group, channel));
      }
    }
  }
  return bytes;
}

/// From the `[groups, N]` scales or offsets of `type`, of a float dtype, to `[N, groups]`.
std::vector<std::byte> transpose_floats(const WeightType& type, DType dtype,
                                        std::span<const std::byte> floats);

}  // namespace kiln::checkpoint
