#pragma once

// Packed weights are three arrays in one buffer:
//
//     codes   [tile][step][word]        32-bit words, in the order in which a kernel loads them
//     scales  [tile][group][channel]
//     zeros   [tile][group][channel]    one byte each, if the format has zero points
//
// A tile is a few output channels and a step is a stretch of K, so a kernel that walks along K
// reads each array front to back. Padding has a scale of 0 or meets an x of 0.

#include <cstddef>
#include <cstdint>
#include <span>

#include "kiln/weights.h"

namespace kiln {

/// The order of the codes within one step of one tile.
enum class CodeOrder {
  /// `[load][channel][word]`: a lane or a thread holds consecutive codes of one channel.
  ByChannel,
  /// `[load][thread][word]`: a warp holds the A operands of its matrix multiplies.
  Fragments,
};

struct WeightLayout {
  WeightType type{};
  CodeOrder order = CodeOrder::ByChannel;
  int tile_channels = 1;
  int step = 16;       ///< In input channels.
  int load_words = 1;  ///< The words that one lane or thread loads at once.
  /// Channels `j` and `n / 2 + j` lie side by side, as the gate and the value that it gates.
  bool paired = false;

  std::int64_t tiles() const;
  std::int64_t steps() const;
  int codes_per_word() const { return 32 / type.format.bits; }
  int step_words() const { return tile_channels * step / codes_per_word(); }

  /// The longest stretch of K that divides a step and never spans two groups.
  int run() const;
  /// Groups in a tile, those of the padding included.
  std::int64_t groups() const;
  /// For `Fragments`: how many consecutive k a thread holds, and so loads from x at once.
  int fragment_span() const { return run() % 32 == 0 ? 8 : 4; }

  // In bytes from the start of the buffer.
  std::int64_t scales_offset() const;
  std::int64_t zeros_offset() const;
  std::int64_t size() const;
};

/// Fills all `layout.size()` bytes of `packed`.
void pack(const Weights& weights, const WeightLayout& layout, std::span<std::byte> packed);

}  // namespace kiln
