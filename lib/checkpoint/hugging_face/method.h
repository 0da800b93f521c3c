#pragma once

// The quantisation methods that a config may name.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/checkpoint/catalog.h"
#include "lib/checkpoint/hugging_face/config.h"
#include "lib/io/stored_tensor.h"
#include "lib/weights/file.h"

namespace kiln::checkpoint {

/// The tensors of one quantised layer. Each is named "<module><separator><part>".
struct Module {
  std::string name;
  char separator = '.';
  io::StoredTensors tensors{};

  std::string name_of(std::string_view part) const;
  /// Null if there is none.
  const io::StoredTensor* find(std::string_view part) const;
  const io::StoredTensor& at(std::string_view part) const;
  /// Throws unless it has two axes, each within the limits of weights.
  const io::StoredTensor& matrix(std::string_view part) const;
  /// Throws unless it is F16, BF16 or F32.
  DType float_dtype(std::string_view part) const;
};

/// A method as a config sets it up. Its functions are those of `Layer`.
struct Method {
  std::string format;
  std::vector<std::string_view> marks;  ///< A module is quantised if it has any of these parts.
  std::vector<std::string_view> other_parts;
  std::function<io::Shape(const Module&)> shape;  ///< If it is empty, only opening tells.
  std::function<PendingWeights(const Module&)> open;
  /// For marks that other modules have too: whether this one is quantised.
  bool (*claims)(const Module&) = nullptr;
  /// If the first mark has so many axes, the module is a stack of experts.
  std::optional<std::size_t> stack_axes{};
  char separator = '.';
};

// These throw if the config asks for a layout that Kiln lacks.
Method gptq(const Config& config);
Method awq(const Config& config);
Method compressed_tensors(const Config& config);
Method bitsandbytes(const Config& config);
Method auto_round(const Config& config);
Method fp8(const Config& config);
Method model_opt(const Config& config);
Method gpt_oss(const Config& config);
Method mlx(const Config& config);

// What the methods with floats of 4, 6 and 8 bits have in common.

/// A way in which a config allows such a layer to be stored.
struct FloatScheme {
  int bits;
  std::int64_t channels;              ///< That share a scale, or `kAllChannels`.
  std::int64_t inputs;                ///< That share a scale, or `kPerChannel`.
  DType byte_scales = DType::F8E8M0;  ///< What scales that are stored as U8 are.
};

/// Whether its "weight" is a matrix of bytes. A layer that is not quantised has larger floats.
bool has_small_codes(const Module& module);

/// The rows of `codes` are strings of bits. The shape of `scales` must fit just one of `schemes`.
PendingWeights open_small_floats(const io::StoredTensor& codes, const io::StoredTensor& scales,
                                 std::span<const FloatScheme> schemes,
                                 std::optional<float> factor = {});

// What the integer methods have in common.

/// Throws unless Kiln has codes of so many bits.
int supported_bits(std::string_view method, std::int64_t bits);

/// A valid type without zero points or an order. A `group` of -1 is the whole row.
WeightType grouped_type(const io::Shape& shape, int bits, std::int64_t group, DType scale_dtype);

/// The order that brings together the channels of each group, given the group of each channel.
/// Empty if they are together already.
std::vector<std::int32_t> order_of_groups(const WeightType& type, const io::StoredTensor& g_idx);

/// A layer whose zero points and order are read, since they decide its type.
struct GroupedLayer {
  WeightType type;  ///< From `grouped_type`.
  std::vector<std::uint8_t> zeros;
  std::vector<std::int32_t> order;
  std::function<std::vector<std::uint8_t>(std::span<const std::int32_t> order)> read_codes;
  std::function<std::vector<std::byte>()> read_scales;
};

/// Leaves out zero points that are all 2^(bits - 1), which makes the kernels faster.
PendingWeights to_pending(GroupedLayer layer);

}  // namespace kiln::checkpoint
