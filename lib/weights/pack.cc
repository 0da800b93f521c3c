#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "lib/support/error.h"
#include "lib/support/math.h"
#include "lib/support/vectors.h"
#include "lib/weights/bits.h"
#include "lib/weights/layout.h"
#include "lib/weights/type.h"

namespace kiln {
namespace {

constexpr int kVectorWords = sizeof(simd::Words) / sizeof(std::uint32_t);

// One matrix of some weights.
struct Expert {
  const Weights& weights;
  std::int64_t index;
  const WeightLayout& layout;

  std::span<const std::byte> row(const Plane& plane, std::int64_t packed_channel) const {
    return row_for(weights, plane, index, layout.source_channel(packed_channel));
  }
};

// Packs the codes of one tile. A `Unit` is a pair of fields, or a single f32. It stays together
// until its word is complete, so a word takes a few loads and no unpacking.
template <typename Unit>
class TilePacker {
 public:
  explicit TilePacker(const WeightLayout& layout) : layout_(layout) {
    for (int channel = 0; channel < layout.tile_channels; ++channel) {
      for (int k = 0; k < layout.step; k += unit_codes_) {
        const auto [word, field] = layout.locate(channel, k);
        const int unit = field / layout.field_of(1, 0);
        sources_[word * kUnitsPerWord + unit] = channel * pitch_ + k / unit_codes_;
      }
    }
    for (int word = bits_; word < field_bits_; ++word) scraps_.push_back(layout.scraps_of(word));
    for (int word = 0; word < layout.step_words() / layout.holders(); ++word)
      places_.push_back(layout.stored_word(0, word));
  }

  void pack(const Expert& expert, std::int64_t tile, std::byte* packed) {
    for (std::int64_t first = 0; first < layout_.steps(); first += steps_) {
      copy_rows(expert, tile, first);
      for (std::int64_t step = first; step < std::min(first + steps_, layout_.steps()); ++step) {
        make_words(&rows_[(step - first) * layout_.step / unit_codes_]);
        std::byte* const out = packed + 4 * layout_.first_word(tile, layout_.place_step(step));
        if (layout_.has_packets()) {
          store_packets(out);
        } else {
          std::memcpy(out, words_.data(), 4 * layout_.step_words());
        }
      }
    }
  }

 private:
  static constexpr int kUnitsPerWord = 4 / sizeof(Unit);

  void copy_rows(const Expert& expert, std::int64_t tile, std::int64_t first_step) {
    const std::int64_t first = first_step * layout_.step;
    const std::int64_t count =
        std::min<std::int64_t>(steps_ * layout_.step, layout_.type.k - first);
    std::ranges::fill(rows_, 0);
    for (int i = 0; i < layout_.tile_channels; ++i) {
      const std::int64_t channel = tile * layout_.tile_channels + i;
      if (channel >= layout_.type.n) break;
      const std::byte* const from = &expert.row(plane_, channel)[first * bits_ / 8];
      if (bits_ < field_bits_) {
        spread_bits(from, count, bits_, field_bits_, &rows_[i * pitch_]);
      } else {
        std::memcpy(&rows_[i * pitch_], from, ceil_div(count * bits_, 8));
      }
    }
  }

  void make_words(const Unit* units) {
    std::uint32_t* next = words_.data();
    for (auto source = sources_.begin(); source != sources_.end();) {
      std::uint32_t word = 0;
#pragma GCC unroll 4
      for (int i = 0; i < kUnitsPerWord; ++i) {
        word |= std::uint32_t{units[*source++]} << (8 * sizeof(Unit) * i);
      }
      *next++ = word;
    }
    if (kUnitsPerWord == 1 || !layout_.splits_pairs()) return;
    for (std::uint32_t* at = words_.data(); at < next; at += kVectorWords) {
      auto bytes = simd::load<simd::Bytes>(at);
      if (sizeof(Unit) == 1) bytes = simd::swap_bits(bytes, 0x00f000f0, 4);
      simd::store(at, simd::swap_bits(bytes, 0x0000ff00, 8));
    }
  }

  void store_packets(std::byte* out) {
    const int holders = layout_.holders();
    const int pitch = 4 * layout_.load_words;
    const std::uint32_t ones = ~0U / ((1U << field_bits_) - 1);
    std::uint32_t* packet = words_.data();
    for (auto place = places_.begin(); place != places_.end(); packet += field_bits_ * holders) {
      const std::uint32_t* spare = packet + bits_ * holders;
      for (const std::vector<Scrap>& scraps : scraps_) {
        for (const auto [word, from, to, bits] : scraps) {
          for (int i = 0; i < holders; i += kVectorWords) {
            const simd::Words scrap =
                simd::load<simd::Words>(spare + i) >> to & ones * ((1U << bits) - 1);
            std::uint32_t* const home = packet + word * holders + i;
            simd::store(home, simd::load<simd::Words>(home) | scrap << from);
          }
        }
        spare += holders;
      }
      for (int word = 0; word < bits_; ++word) {
        std::byte* const first = out + 4 * *place++;
        for (int i = 0; i < holders; ++i)
          simd::store(first + i * pitch, packet[word * holders + i]);
      }
    }
  }

  const WeightLayout& layout_;
  Plane plane_ = planes_of(layout_.type)[Plane::Codes];
  int bits_ = plane_.bits;
  int field_bits_ = field_bits(layout_.type.format);
  int unit_codes_ = 8 * int{sizeof(Unit)} / field_bits_;
  // The steps that are copied at once: few enough for the cache, and odd to spread over its sets.
  int steps_ = 2000 / layout_.step | 1;
  int pitch_ = steps_ * layout_.step / unit_codes_;
  std::vector<Unit> rows_ = std::vector<Unit>(layout_.tile_channels * pitch_);
  // For each unit of a step's words, its place in `rows_`.
  std::vector<int> sources_ = std::vector<int>(rows_.size() / steps_);
  std::vector<std::uint32_t> words_ =
      std::vector<std::uint32_t>(sources_.size() / kUnitsPerWord + kVectorWords);
  std::vector<std::vector<Scrap>> scraps_;
  std::vector<int> places_;  // Of the stored words of the first holder.
};

template <typename Unit>
void pack_codes(const Expert& expert, std::byte* packed) {
  TilePacker<Unit> packer(expert.layout);
  for (std::int64_t tile = 0; tile < expert.layout.tiles(); ++tile)
    packer.pack(expert, tile, packed);
}

// Transposes `[channel][entry]` values of `Size` bytes to `[tile][entry][channel]`.
template <std::size_t Size>
void pack_entries(const Expert& expert, const Plane& plane, const PackedPlane& shape,
                  std::byte* packed) {
  const WeightLayout& layout = expert.layout;
  const std::int64_t pitch = shape.width * Size;
  for (std::int64_t channel = 0; channel < layout.type.n; ++channel) {
    const std::int64_t lane = channel % layout.tile_channels;
    if (lane >= shape.width) continue;
    std::byte* to = packed + channel / layout.tile_channels * shape.entries * pitch + lane * Size;
    const std::span<const std::byte> row = expert.row(plane, channel);
    for (std::size_t at = 0; at < row.size(); at += Size, to += pitch)
      std::memcpy(to, &row[at], Size);
  }
}

// See `WeightLayout::is_recentred`. It goes a channel at a time, so that its floats stay in the
// cache.
void pack_recentred(const Expert& expert, std::byte* packed_zeros, std::byte* packed_offsets) {
  const WeightLayout& layout = expert.layout;
  const WeightFormat& format = layout.type.format;
  const Plane zeros = planes_of(layout.type)[Plane::Zeros];
  const double largest_code = (1 << format.bits) - 1;
  const std::int64_t width = layout.tile_channels;
  for (std::int64_t channel = 0; channel < layout.type.n; ++channel) {
    const auto [scales, offsets] =
        GroupValues(expert.weights, expert.index, layout.source_channel(channel));
    const std::byte* const own = format.zero_point ? expert.row(zeros, channel).data() : nullptr;
    std::int64_t place = channel / width * layout.groups() * width + channel % width;
    for (std::size_t i = 0; i < scales.size(); ++i, place += width) {
      const double zero = own != nullptr ? std::to_integer<int>(own[i]) : middle_code(format);
      const double root = zero - double{offsets[i]} / scales[i];
      const double within = std::isnan(root) ? zero : std::clamp(root, 0.0, largest_code);
      const int moved = (static_cast<int>(2 * within) + 1) / 2;  // The nearest, without a call.
      const auto offset = static_cast<float>(offsets[i] + scales[i] * (moved - zero));
      packed_zeros[place] = static_cast<std::byte>(moved);
      std::memcpy(packed_offsets + place * sizeof offset, &offset, sizeof offset);
    }
  }
}

// No code has a value of larger magnitude. It is at least 1, so that a peak bounds the scales too.
double bound_of_values(const WeightFormat& format) {
  const WeightCode& code = code_of(format);
  if (code.is_integer) return 1 << format.bits;
  double bound = 1;
  for (int bits = 0; bits < 1 << format.bits; ++bits)
    bound = std::fmax(bound, std::abs(code.value(format, bits, 0)));
  return bound;
}

// See `WeightLayout::has_peaks`.
void pack_peaks(const Expert& expert, std::byte* packed) {
  const WeightLayout& layout = expert.layout;
  const double bound = bound_of_values(layout.type.format);
  for (std::int64_t channel = 0; channel < layout.type.n; ++channel) {
    const auto [scales, offsets] =
        GroupValues(expert.weights, expert.index, layout.source_channel(channel));
    double peak = 0x1p-112;
    for (std::size_t i = 0; i < scales.size(); ++i)
      peak = std::max(peak, bound * std::abs(scales[i]) + std::abs(offsets[i]));
    packed[channel] = static_cast<std::byte>(std::min(std::ilogb(peak) - 14, 126) + 127);
  }
}

void pack_expert(const Expert& expert, std::byte* packed) {
  const WeightLayout& layout = expert.layout;
  const auto shapes = layout.planes();
  const auto bytes_in = [&](Plane::Id id) { return shapes[id].bytes / layout.type.experts; };
  const auto start_of = [&](Plane::Id id) {
    return packed + shapes[id].offset + expert.index * bytes_in(id);
  };
  for (const Plane& plane : planes_of(layout.type)) {
    std::byte* const start = start_of(plane.id);
    const std::int64_t filled =
        plane.id == Plane::Codes ? layout.tiles() * layout.steps() * layout.step_words() * 4 : 0;
    std::memset(start + filled, 0, bytes_in(plane.id) - filled);
    if (!plane.present ||
        (layout.is_recentred() && (plane.id == Plane::Zeros || plane.id == Plane::Offsets)))
      continue;
    if (plane.id == Plane::Codes) {
      (plane.bits <= 4   ? pack_codes<std::uint8_t>
       : plane.bits <= 8 ? pack_codes<std::uint16_t>
                         : pack_codes<std::uint32_t>)(expert, start);
    } else if (plane.id == Plane::Order) {
      std::ranges::copy(expert.row(plane, 0), start);
    } else {
      (plane.bits == 8    ? pack_entries<1>
       : plane.bits == 16 ? pack_entries<2>
                          : pack_entries<4>)(expert, plane, shapes[plane.id], start);
    }
  }
  if (layout.is_recentred())
    pack_recentred(expert, start_of(Plane::Zeros), start_of(Plane::Offsets));
  if (layout.has_peaks()) pack_peaks(expert, start_of(Plane::Peaks));
}

}  // namespace

void pack(const Weights& weights, const WeightLayout& layout, std::span<std::byte> packed) {
  if (widened(weights.type()) == layout.type) return pack(widen(weights), layout, packed);
  const std::int64_t size = layout.bytes();
  require(weights.type() == layout.type, "the weights are {}, but the kernel was compiled for {}",
          to_string(weights.type()), to_string(layout.type));
  require(std::ssize(packed) >= size, "the buffer has {} bytes, but packed weights take {}",
          packed.size(), size);
  for (std::int64_t expert = 0; expert < layout.type.experts; ++expert)
    pack_expert({weights, expert, layout}, packed.data());
}

}  // namespace kiln
