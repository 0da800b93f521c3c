#pragma once

// A caller's pointers, checked and turned into a kernel's arguments.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ops/plan.h"
#include "lib/ops/signature.h"
#include "lib/weights/layout.h"
#include "runtime/device/backend.h"

namespace kiln::runtime {

inline Argument scalar_argument(std::int64_t value) {
  return {static_cast<std::uint64_t>(value), 0};
}

inline Argument float_argument(float value) { return {std::bit_cast<std::uint32_t>(value), 0}; }

inline Argument pointer_argument(const void* data, std::int64_t offset, std::int64_t bytes) {
  return {reinterpret_cast<std::uintptr_t>(data) + offset, static_cast<std::uint64_t>(bytes)};
}

/// Throws if `data` is null or not a multiple of `alignment`, a power of two.
void check_pointer(std::string_view name, const void* data, std::size_t alignment);

using Arguments = std::array<Argument, kMaxArguments>;
/// An operation of several stages may have more parameters than one kernel.
using Slots = std::array<Argument, 3 * kMaxArguments>;

/// Reads the `Args` of an operation. It has a slot for each parameter of the signature, and so
/// looks up no name and allocates nothing unless it throws.
class ArgumentReader {
 public:
  ArgumentReader(ops::Signature signature, std::span<const WeightLayout> layouts);

  const ops::Signature& signature() const { return signature_; }
  /// The slots that a kernel with these parameters takes. Those of the workspace follow the
  /// signature's. Throws if a parameter is unknown.
  std::vector<int> slots_of(const std::vector<std::string>& parameters,
                            std::span<const ops::Scratch> workspace) const;

  /// Nothing if the operation has no such argument.
  std::optional<std::int64_t> rows_of(const void* args) const;

  /// The part of a launch that one grid holds.
  struct Slice {
    std::int64_t rows;  ///< Of the whole launch.
    std::int64_t first;
    std::int64_t count;
  };
  /// Checks the whole launch, fills the signature's slots for `slice`, and returns their end.
  Argument* read(const void* args, const Slice& slice, Slots& slots) const;

 private:
  // What is worked out once for each operand. A member is an offset in `Args`.
  struct Tensor {
    std::int64_t element_size = 0;
    std::size_t data = 0;
    std::optional<std::size_t> stride{};
    std::optional<std::size_t> column_stride{};
  };
  // An output and another tensor, which may share a buffer only if `may_replace`.
  struct Pair {
    int output;
    int other;
    bool may_replace;
  };

  std::int64_t stride_of(const void* args, int operand) const;
  Argument read_tensor(const void* args, int operand, const Slice& slice) const;
  void check_pair(const void* args, const Pair& pair) const;

  ops::Signature signature_;
  std::vector<Tensor> tensors_;
  std::vector<Pair> pairs_;
  std::optional<std::size_t> rows_;
  std::vector<PackedPlane> planes_;
};

}  // namespace kiln::runtime
