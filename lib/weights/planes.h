#pragma once

// The arrays that hold a quantised matrix. Checking, slicing, the file and packing all go by this
// list.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "kiln/weights.h"

namespace kiln {

/// A row-major array with an entry for each block of `channels` output channels by `inputs` inputs.
/// A stack has the rows of one expert after those of another.
struct Plane {
  enum Id { Codes, Scales, Zeros, Offsets, Order, SuperScales, SuperOffsets, Factors, Peaks };
  static constexpr int kCount = Peaks + 1;  ///< Only packed weights have the last.

  Id id;
  std::string_view name;  ///< In files, and among a kernel's parameters.
  bool present;
  DType dtype;            ///< Of its elements, each of which holds one entry or several.
  int bits;               ///< Of an entry.
  std::int64_t channels;  ///< Or `kAllChannels`.
  std::int64_t inputs;

  /// Of one expert.
  std::int64_t rows(const WeightType& type) const;
  std::int64_t row_of(std::int64_t channel) const {
    return channels == kAllChannels ? 0 : channel / channels;
  }
  std::int64_t row_bytes(const WeightType& type) const;
  /// 0 if it is absent.
  std::int64_t bytes(const WeightType& type) const;
  /// In elements. The order has no axis for its one row, nor a single matrix for its one expert.
  std::vector<std::int64_t> shape(const WeightType& type) const;
};

/// In the order of their ids.
std::array<Plane, Plane::kCount> planes_of(const WeightType& type);

/// The contents of a plane, in a vector of any element.
struct PlaneBytes {
  PlaneBytes() = default;
  template <typename Element>
  PlaneBytes(std::vector<Element> elements) {
    const auto held = std::make_shared<const std::vector<Element>>(std::move(elements));
    bytes = std::as_bytes(std::span(*held));
    owner = held;
  }

  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

struct WeightStorage {
  WeightType type;
  std::array<PlaneBytes, Plane::kCount> planes{};
};

/// Checks the type and every value.
Weights make_weights(WeightStorage storage);
/// Calls `fill` with each plane that is present, and with zeroed room for it.
Weights make_weights(const WeightType& type,
                     const std::function<void(const Plane&, std::span<std::byte>)>& fill);

std::span<const std::byte> bytes_of(const Weights& weights, const Plane& plane);
/// The row that serves an output channel of an expert.
std::span<const std::byte> row_for(const Weights& weights, const Plane& plane, std::int64_t expert,
                                   std::int64_t channel);

/// The scale and the offset of each group of a channel, times those of its super-group.
struct GroupValues {
  GroupValues(const Weights& weights, std::int64_t expert, std::int64_t channel);

  std::vector<float> scales;
  std::vector<float> offsets;
};

}  // namespace kiln
