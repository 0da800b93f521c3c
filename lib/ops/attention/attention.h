#pragma once

// Attention is three kernels. The first appends the new keys and values, and prepares the queries.
// The second attends: the positions fall into chunks, which are dealt out in turn to a fixed number
// of splits, and each split has a softmax of its own. The third merges those. So the order of a
// row's sums follows from its position alone.

#include <cstdint>
#include <functional>

#include "kiln/ops.h"
#include "kiln/target.h"

#include "lib/ops/parts/stage.h"
#include "lib/ops/program.h"

namespace kiln::ops::attention {

inline constexpr int kChunk = 64;
/// The peak of a split that has met no position. Scores are in units of log2.
inline constexpr double kNoPeak = -0x1p127;

/// What the stages agree on.
struct Shape {
  Attention op;
  int splits = 1;

  std::int64_t group() const { return op.heads / op.kv_heads; }
  /// The most heads, up to `most`, into which a group falls evenly.
  int heads_up_to(std::int64_t most) const {
    while (group() % most != 0) --most;
    return static_cast<int>(most);
  }
  std::int64_t page_size() const { return op.page_size.value_or(op.context); }
  std::int64_t pages() const { return op.pages.value_or(op.sequences); }
  std::int64_t pages_of_sequence() const { return ceil_div(op.context, page_size()); }
  DType cache_dtype() const { return op.cache_dtype.value_or(op.dtype); }

  WorkArray queries() const { return {"queries", op.dtype, op.heads * op.head_size}; }
  /// For each head and split, the weighted sum of the values; the peak and the sum of the weights.
  WorkArray partials() const { return {"partials", DType::F32, op.heads * splits * op.head_size}; }
  WorkArray statistics() const { return {"statistics", DType::F32, op.heads * splits * 2}; }
  /// The signature of the second kernel, which may read the positions and the pages before it
  /// waits.
  StageSignature attending() const;
  ir::Value partial_of(ir::Value row, ir::Value head, ir::Value split) const {
    return (row * op.heads + head) * splits + split;
  }
};

/// A row's place in its sequence.
struct Token {
  /// Reads it, and brings it into range.
  Token(const Shape& shape, const Parameters& parameters, ir::Value row);

  ir::Value is_valid;
  ir::Value sequence;
  ir::Value position;
  ir::Value oldest;  ///< The first position that it attends.
};

/// The part of the cache that has one head of one sequence.
class Cache {
 public:
  Cache(const Shape& shape, const Parameters& parameters, ir::Value sequence, ir::Value kv_head)
      : shape_(shape), parameters_(parameters), sequence_(sequence), kv_head_(kv_head) {}

  /// Calls `body` with the index at which `position` starts, unless its page is out of range.
  void at(ir::Value position, const std::function<void(ir::Value start)>& body) const;

 private:
  const Shape& shape_;
  const Parameters& parameters_;
  ir::Value sequence_;
  ir::Value kv_head_;
};

/// From a product of a query and a stored key to a score in units of log2.
ir::Value score_of(const Attention& op, const Parameters& parameters, ir::Value product);
/// `2^x`, for x of at most 0.
ir::Value weight_of(ir::Value x, bool on_gpu);
/// The first chunk of `split` that is not before that of the position `oldest`.
ir::Value first_chunk(const Shape& shape, ir::Value split, ir::Value oldest);

Program appending_program(const Shape& shape, const Target& target);
/// A block of the second kernel takes every `split_blocks`th split.
Program portable_program(const Shape& shape, int split_blocks, const Target& target);
Program tensor_core_program(const Shape& shape, int split_blocks, bool many_rows);
std::string_view why_not_tensor_core(const Shape& shape, const Target& target);
Program merging_program(const Shape& shape, const Target& target);

}  // namespace kiln::ops::attention
