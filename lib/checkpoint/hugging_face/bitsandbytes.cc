// NF4 and FP4. The codes and the blocks that share a scale run over the flattened matrix, and each
// layer has its own settings, as JSON in a tensor.

#include <algorithm>
#include <numeric>

#include "lib/checkpoint/hugging_face/method.h"
#include "lib/io/diagnostics.h"
#include "lib/support/error.h"
#include "lib/support/large_vector.h"
#include "lib/support/math.h"
#include "lib/support/vectors.h"
#include "lib/weights/type.h"

namespace kiln::checkpoint {
namespace {

constexpr std::string_view kNf4State = "weight.quant_state.bitsandbytes__nf4";
constexpr std::string_view kFp4State = "weight.quant_state.bitsandbytes__fp4";

Config read_state(const Module& module) {
  const io::StoredTensor& stored =
      module.at(module.find(kFp4State) != nullptr ? kFp4State : kNf4State);
  const io::Tensor text = stored.read_bytes();
  return Config::parse(io::printable(stored.name),
                       {reinterpret_cast<const char*>(text.bytes().data()), text.bytes().size()});
}

io::Shape four_bit_shape(const Config& state) {
  const io::Shape shape = state.integers({"shape"}).value_or(io::Shape());
  require(shape.size() == 2, "its state must have a 'shape' of two axes");
  validate(WeightType{shape[0], shape[1]});
  return shape;
}

std::int64_t block_size(const Config& state, std::string_view key) {
  const std::int64_t size = state.integer({key}).value_or(0);
  require(size > 0, "its state must have a positive '{}'", key);
  return size;
}

// The scale of each block. Nested scales are themselves codes, in blocks, for a table of 256.
std::function<std::vector<float>()> open_scales(const Module& module, const Config& state,
                                                std::int64_t blocks) {
  const io::StoredTensor& absmax = module.at("weight.absmax");
  if (absmax.dtype != "U8") {
    return [scales = absmax.read(DType::F32, {blocks})] { return scales.to_floats(); };
  }
  const std::int64_t size = block_size(state, "nested_blocksize");
  const std::optional<double> offset = state.number({"nested_offset"});
  require(offset.has_value(), "its scales are nested, but its state has no 'nested_offset'");
  return
      [codes = absmax.read(DType::U8, {blocks}),
       table = module.at("weight.nested_quant_map").read(DType::F32, {256}).to_floats(),
       outer =
           module.at("weight.nested_absmax").read(DType::F32, {ceil_div(blocks, size)}).to_floats(),
       offset = static_cast<float>(*offset), size, blocks] {
        std::vector<float> scales(blocks);
        for (std::int64_t first = 0; first < blocks; first += size) {
          const float factor = outer[first / size];
          for (std::int64_t i = first; i < std::min(first + size, blocks); ++i) {
            scales[i] = table[std::to_integer<int>(codes.bytes()[i])] * factor + offset;
          }
        }
        return scales;
      };
}

// Gives each of the `count` groups the scale of its block.
std::vector<std::byte> repeat_scales(std::span<const float> scales, std::size_t groups_per_block,
                                     std::size_t count) {
  auto bytes = large_vector<std::byte>(count * sizeof(float));
  std::size_t group = 0;
  for (const float scale : scales) {
    for (const std::size_t end = std::min(group + groups_per_block, count); group < end; ++group) {
      simd::store(&bytes[group * sizeof scale], scale);
    }
  }
  return bytes;
}

// Their first code is in the high half of a byte. A group has at least 8 bytes.
std::vector<std::uint8_t> swap_nibbles(std::span<const std::byte> stored) {
  constexpr std::uint64_t kLow = 0x0f0f0f0f0f0f0f0f;
  auto codes = large_vector<std::uint8_t>(stored.size());
  std::uint8_t* const swapped = codes.data();
  for (std::size_t at = 0; at < stored.size(); at += sizeof kLow) {
    const auto word = simd::load<std::uint64_t>(&stored[at]);
    simd::store(swapped + at, (word & kLow) << 4 | (word >> 4 & kLow));
  }
  return codes;
}

// For blocks that no groups can stand for.
Weights multiply_out(const WeightType& type, std::span<const std::byte> codes,
                     std::span<const float> scales, std::int64_t block) {
  std::vector<float> matrix(type.n * type.k);
  for (std::int64_t i = 0; i < std::ssize(matrix); ++i)
    matrix[i] = type.format.table[std::to_integer<int>(codes[i / 2]) >> (i % 2 == 0 ? 4 : 0) & 15] *
                scales[i / block];
  return Weights::dense(matrix.data(), DType::F32, type.n, type.k);
}

PendingWeights open_four_bit_layer(const Module& module) {
  const Config state = read_state(module);
  const std::string kind = state.word({"quant_type"}).value_or("");
  if (kind != "nf4" && kind != "fp4") {
    fail(ErrorCode::Unsupported, "it is bitsandbytes {}, but Kiln reads NF4 and FP4",
         io::quote(kind));
  }
  const io::Shape shape = four_bit_shape(state);
  const std::int64_t block = block_size(state, "blocksize");
  // No group of this size straddles either a block or a row.
  const std::int64_t group = std::gcd(block, shape[1]);
  const bool straddles = group % 16 != 0;
  WeightType type{shape[0],
                  shape[1],
                  {.group = straddles ? kPerChannel : group,
                   .scale_dtype = DType::F32,
                   .encoding = Encoding::Table}};
  std::ranges::copy(module.at("weight.quant_map").read(DType::F32, {16}).to_floats(),
                    type.format.table.begin());
  validate(type);

  const std::int64_t count = type.n * type.k;
  const io::Tensor codes = module.at("weight").read_bytes();  // Its dtype is only a label.
  require(std::ssize(codes.bytes()) == ceil_div(count, 2),
          "tensor {} has {} bytes, but {} codes take {}", io::quote(module.at("weight").name),
          codes.bytes().size(), io::format_shape(shape), ceil_div(count, 2));
  const auto scales = open_scales(module, state, ceil_div(count, block));
  if (straddles) {
    return {{type.n, type.k, dense_format(DType::F32)},
            [=] { return multiply_out(type, codes.bytes(), scales(), block); }};
  }
  return {type, [=] {
            return Weights(type, swap_nibbles(codes.bytes()),
                           repeat_scales(scales(), block / group, count / group));
          }};
}

}  // namespace

Method bitsandbytes(const Config& config) {
  if (config.flag({"load_in_8bit", "_load_in_8bit"}).value_or(false)) {
    fail(ErrorCode::Unsupported, "it is 8-bit bitsandbytes (LLM.int8), but Kiln reads NF4 and FP4");
  }
  return {.format = "bitsandbytes",
          .marks = {kNf4State, kFp4State, "weight.absmax"},
          .other_parts = {"weight", "weight.quant_map", "weight.nested_absmax",
                          "weight.nested_quant_map"},
          .shape = [](const Module& module) { return four_bit_shape(read_state(module)); },
          .open = open_four_bit_layer};
}

}  // namespace kiln::checkpoint
