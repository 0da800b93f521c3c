#pragma once

// Packed weights are the planes that the format has, in one buffer. In a stack, each plane has the
// experts one after another.
//
//     codes       [band][tile][step][word]  32-bit words, in the order in which a kernel loads them
//     order       [step][k]
//     all others  [tile][entry][channel]    an entry for each group, super-group or whole row
//
// docs/gemv.md defines tiles, steps, bands and packets. Padding adds nothing to a sum: either its
// scale is 0, or the x that it meets.
//
// Bundles store layouts beside the code that reads them, so a layout may never change its meaning.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kiln/weights.h"

#include "lib/weights/codes/code.h"
#include "lib/weights/planes.h"

namespace kiln {

/// The order of the codes within one step of one tile.
enum class CodeOrder {
  /// `[load][channel][word]`: a lane or a thread holds consecutive codes of one channel.
  ByChannel,
  /// `[load][thread][word]`: a warp holds the A operands of its matrix multiplies.
  Fragments,
};

/// Where a code lies within one step of one tile.
template <typename Int>
struct CodePlace {
  Int word;
  Int field;
};

/// Where a step lies among the bands.
template <typename Int>
struct StepPlace {
  Int first;   ///< The first step of its band.
  Int within;  ///< How far it is from that.
  Int steps;   ///< In the band. The last one may be short.

  Int index() const { return first + within; }
};

struct PackedPlane {
  std::string_view name;
  ir::Scalar element;   ///< As a kernel loads it.
  std::int64_t offset;  ///< In bytes, as is its size.
  std::int64_t bytes;
  std::int64_t entries;  ///< Along K, those of the padding included.
  /// The channels of a tile, or 2 if its even ones share an entry, and so do its odd ones.
  int width;
};

/// Some bits of each field of a word that a packet does not store whole.
struct Scrap {
  int word;  ///< The stored word that has room for them.
  int from;  ///< Their place within its fields.
  int to;    ///< Their place within the code.
  int bits;
};

struct WeightLayout {
  WeightType type{};
  CodeOrder order = CodeOrder::ByChannel;
  int tile_channels = 1;
  int step = 16;       ///< In input channels.
  int load_words = 1;  ///< The words that one lane or thread loads at once.
  /// Channels `j` and `n / 2 + j` lie side by side, as the gate and the value that it gates.
  bool paired = false;
  std::int64_t band = 0;  ///< In steps; 0 for all of them.

  bool operator==(const WeightLayout&) const = default;

  /// For a layout from a file: whether packing by it would give each code a place of its own.
  bool is_sound() const;

  std::int64_t tiles() const;
  std::int64_t steps() const;
  /// In a word from which a kernel decodes.
  int codes_per_word() const { return 32 / field_bits(type.format); }
  /// The words that are stored for one step of one tile.
  int step_words() const { return tile_channels * step * type.format.bits / 32; }
  /// The threads or the lanes that hold a step of a tile.
  int holders() const { return order == CodeOrder::Fragments ? 32 : tile_channels; }

  /// Whether codes are narrower than their fields. Of each packet of 32 codes, the first `bits`
  /// words are then stored, and the others go in scraps into the bits that those leave free.
  bool has_packets() const { return type.format.bits < field_bits(type.format); }
  std::vector<Scrap> scraps_of(int word_of_packet) const;

  /// Whether a thread multiplies codes by their scales, which are small numbers, before the matrix
  /// instruction. The threads of a fragment need not then be in the same group.
  bool scales_codes() const;
  /// The longest stretch of K that divides a step and never spans two groups; with `scales_codes`,
  /// what one thread has of that.
  int run() const;
  /// Groups in a tile, those of the padding included.
  std::int64_t groups() const;
  /// For `Fragments`: how many consecutive k a thread holds.
  int fragment_span() const { return scales_codes() ? run() : run() % 32 == 0 ? 8 : 4; }

  bool has_offsets() const { return type.format.offset_dtype.has_value(); }
  /// Whether packing moves each zero to the code whose weight is nearest 0, and adjusts the offset,
  /// which becomes an f32. It then cannot cancel the scaled code, and spoil the accuracy of their
  /// sums. That takes more memory, which a format declines by fixing its zero.
  bool is_recentred() const {
    return has_offsets() && !type.format.zero && type.format.super_group == 0;
  }
  bool has_zeros() const { return type.format.zero_point || is_recentred(); }
  /// Whether each channel has a power of two, over which all its weights are below 2^15, and the
  /// largest that its scales allow is 2^14 or more. So they can be rounded to f16 at any scale.
  bool has_peaks() const {
    return order == CodeOrder::Fragments && (groups() > 1 || has_offsets());
  }

  /// In the order of the planes' ids, which is that of the buffer. An absent one has no bytes.
  std::array<PackedPlane, Plane::kCount> planes() const;
  /// The size of the buffer.
  std::int64_t bytes() const;

  // `Int` is an integer on the host or an IR value in a kernel.

  /// The channel of the matrix that is packed as `channel`.
  template <typename Int>
  Int source_channel(Int channel) const {
    return paired ? channel / 2 + channel % 2 * (type.n / 2) : channel;
  }

  template <typename Int>
  StepPlace<Int> place_step(Int step) const {
    using std::min;
    const Int zero = step * 0;
    if (band == 0) return {zero, step, zero + steps()};
    const Int first = step / band * band;
    return {first, step % band, steps() % band == 0 ? zero + band : min(steps() - first, band)};
  }

  /// The index in the codes at which a step of a tile begins. `tile` has 64 bits.
  template <typename Int>
  Int first_word(Int tile, const StepPlace<Int>& step) const {
    const Int all_tiles = tile * 0 + tiles();
    return (all_tiles * step.first + tile * step.steps + step.within) * step_words();
  }

  /// A channel's codes at 2i and 2i + 1 are a pair, and share a word. Arithmetic turns them
  /// into two 16-bit floats at once if they lie a half apart; a table wants them side by side.
  bool splits_pairs() const { return !is_looked_up(type.format); }
  /// The field of a word that holds the first or the second code of one of its pairs.
  template <typename Int>
  Int field_of(Int pair, Int second) const {
    return splits_pairs() ? pair + second * (codes_per_word() / 2) : pair * 2 + second;
  }

  /// For `ByChannel`: which of a word's consecutive codes a field holds.
  int code_in(int field) const {
    const int half = std::max(codes_per_word() / 2, 1);
    return splits_pairs() ? field % half * 2 + field / half : field;
  }

  /// The place within a step of one of the words that are stored for a holder.
  template <typename Int>
  Int stored_word(Int holder, Int word) const {
    return (word / load_words * holders() + holder) * load_words + word % load_words;
  }

  /// It only rearranges the bits of `channel` and `k`. So if k1 and k2 have no bit in common, the
  /// place of k1 + k2 is the sum of their places, and a kernel can compute one part in advance.
  /// With packets, the place is in an array `[word][holder]` of the words before they are stored.
  template <typename Int>
  CodePlace<Int> locate(Int channel, Int k) const {
    const auto word = [&](Int holder, Int own) {
      return has_packets() ? own * holders() + holder : stored_word(holder, own);
    };
    const int pairs_per_word = std::max(codes_per_word() / 2, 1);
    if (order == CodeOrder::ByChannel) {
      return {word(channel, k / codes_per_word()), field_of(k / 2 % pairs_per_word, k % 2)};
    }
    // A sum does not care which k meets which column of the matrix instruction, nor which channel
    // which row. So thread 4g + q gets channels 2g and 2g + 1, whose scales it loads together, and
    // consecutive k, whose x it loads together. A word's pairs of codes decode to the pairs of
    // 16-bit floats that the instruction takes.
    const int span = fragment_span();
    const Int k_of_thread = k / (4 * span) * span + k % span;
    const Int pair = k_of_thread / 2 * 2 + channel % 2;
    return {word(channel / 2 * 4 + k / span % 4, pair / pairs_per_word),
            field_of(pair % pairs_per_word, k_of_thread % 2)};
  }
};

/// Throws unless `weights` have the layout's type or widen to it, and `packed` has room for them.
void pack(const Weights& weights, const WeightLayout& layout, std::span<std::byte> packed);
/// The layout must not be recentred, since that loses the weights' own zeros and offsets.
Weights unpack(std::span<const std::byte> packed, const WeightLayout& layout);

}  // namespace kiln
