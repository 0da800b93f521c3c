#include "lib/weights/layout.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "lib/support/math.h"

namespace kiln {
namespace {

constexpr std::int64_t kCacheLine = 128;

// A place within one step of one tile.
struct Position {
  int channel;
  int k;
};

Position by_channel_position(const WeightLayout& layout, int word, int field) {
  const int load = word / (layout.load_words * layout.tile_channels);
  const int word_of_channel = load * layout.load_words + word % layout.load_words;
  return {word / layout.load_words % layout.tile_channels,
          word_of_channel * layout.codes_per_word() + field};
}

// A sum does not care which k meets which column of the matrix instruction, nor which channel
// which row. So thread 4g + q gets channels 2g and 2g + 1, whose scales it loads together, and
// consecutive k, whose x it loads together. A word holds pairs of codes, one in each half, which
// decode to the pairs of 16-bit floats that the instruction takes.
Position fragment_position(const WeightLayout& layout, int word, int field) {
  const int thread = word / layout.load_words % 32;
  const int word_of_thread =
      word / (layout.load_words * 32) * layout.load_words + word % layout.load_words;
  const int pairs_per_word = layout.codes_per_word() / 2;
  const int pair = word_of_thread * pairs_per_word + field % pairs_per_word;
  const int k_of_thread = pair / 2 * 2 + field / pairs_per_word;
  const int span = layout.fragment_span();
  return {thread / 4 * 2 + pair % 2,
          k_of_thread / span * 4 * span + thread % 4 * span + k_of_thread % span};
}

// For each packed code of a step, its index in the step's `[channel][k]` codes.
std::vector<std::uint16_t> gather_indices(const WeightLayout& layout) {
  const auto position =
      layout.order == CodeOrder::Fragments ? fragment_position : by_channel_position;
  std::vector<std::uint16_t> indices;
  for (int word = 0; word < layout.step_words(); ++word) {
    for (int field = 0; field < layout.codes_per_word(); ++field) {
      const auto [channel, k] = position(layout, word, field);
      indices.push_back(static_cast<std::uint16_t>(channel * layout.step + k));
    }
  }
  return indices;
}

std::int64_t source_channel(const WeightLayout& layout, std::int64_t packed_channel) {
  if (!layout.paired) return packed_channel;
  return packed_channel / 2 + packed_channel % 2 * (layout.type.n / 2);
}

// Writes a byte for each code in `bytes`.
void unpack(std::span<const std::uint8_t> bytes, int bits, std::uint8_t* codes) {
  if (bits == 8) {
    std::ranges::copy(bytes, codes);
    return;
  }
  for (const std::uint8_t byte : bytes) {
    *codes++ = byte & 0xf;
    *codes++ = byte >> 4;
  }
}

void pack_codes(const Weights& weights, const WeightLayout& layout, std::byte* packed) {
  const int bits = layout.type.format.bits;
  const std::int64_t row_bytes = layout.type.row_bytes();
  const std::int64_t step_bytes = layout.step * bits / 8;
  const std::vector<std::uint16_t> indices = gather_indices(layout);
  std::vector<std::uint8_t> codes(indices.size());

  for (std::int64_t first = 0; first < layout.type.n; first += layout.tile_channels) {
    for (std::int64_t start = 0; start < row_bytes; start += step_bytes) {
      std::ranges::fill(codes, 0);
      for (int i = 0; i < layout.tile_channels && first + i < layout.type.n; ++i) {
        unpack(weights.codes().subspan(source_channel(layout, first + i) * row_bytes + start,
                                       std::min(step_bytes, row_bytes - start)),
               bits, &codes[i * layout.step]);
      }
      if (bits == 8) {
        for (const std::uint16_t index : indices) *packed++ = std::byte{codes[index]};
      } else {
        for (std::size_t i = 0; i < indices.size(); i += 2) {
          *packed++ = static_cast<std::byte>(codes[indices[i]] | codes[indices[i + 1]] << 4);
        }
      }
    }
  }
}

// Transposes `[n][group]` values of `size` bytes to `[tile][group][channel]`.
void pack_per_group(const std::byte* values, std::size_t size, const WeightLayout& layout,
                    std::byte* packed) {
  const std::int64_t groups = layout.type.groups();
  const std::int64_t width = layout.tile_channels;
  for (std::int64_t channel = 0; channel < layout.type.n; ++channel) {
    const std::byte* from = values + source_channel(layout, channel) * groups * size;
    std::byte* to = packed + (channel / width * layout.groups() * width + channel % width) * size;
    for (std::int64_t group = 0; group < groups; ++group) {
      std::memcpy(to + group * width * size, from + group * size, size);
    }
  }
}

std::int64_t per_group_bytes(const WeightLayout& layout, std::size_t size) {
  return layout.tiles() * layout.groups() * layout.tile_channels * static_cast<std::int64_t>(size);
}

}  // namespace

std::int64_t WeightLayout::tiles() const { return ceil_div(type.n, tile_channels); }

std::int64_t WeightLayout::steps() const { return ceil_div(type.k, step); }

int WeightLayout::run() const {
  return type.groups() == 1 ? step : static_cast<int>(std::gcd(type.format.group, step));
}

std::int64_t WeightLayout::groups() const {
  return type.groups() == 1 ? 1 : ceil_div(steps() * step, type.format.group);
}

std::int64_t WeightLayout::scales_offset() const {
  return round_up(tiles() * steps() * step_words() * 4, kCacheLine);
}

std::int64_t WeightLayout::zeros_offset() const {
  return round_up(scales_offset() + per_group_bytes(*this, size_of(type.format.scale_dtype)),
                  kCacheLine);
}

std::int64_t WeightLayout::size() const {
  return zeros_offset() + (type.format.zero_point ? per_group_bytes(*this, 1) : 0);
}

void pack(const Weights& weights, const WeightLayout& layout, std::span<std::byte> packed) {
  std::memset(packed.data(), 0, layout.size());
  pack_codes(weights, layout, packed.data());
  pack_per_group(weights.scales().data(), size_of(layout.type.format.scale_dtype), layout,
                 &packed[layout.scales_offset()]);
  if (layout.type.format.zero_point) {
    pack_per_group(std::as_bytes(weights.zeros()).data(), 1, layout,
                   &packed[layout.zeros_offset()]);
  }
}

}  // namespace kiln
