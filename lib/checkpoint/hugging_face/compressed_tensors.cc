// A layer has weight_scale, and codes in weight_packed or, if they are bytes, in weight. Packed
// integers are [N, ceil(K * bits / 32)], beside weight_shape [2], and perhaps weight_zero_point
// [ceil(N * bits / 32), groups] and weight_g_idx [K].

#include <algorithm>

#include <fmt/format.h>

#include "lib/checkpoint/hugging_face/method.h"
#include "lib/checkpoint/repack.h"
#include "lib/io/diagnostics.h"
#include "lib/support/error.h"
#include "lib/support/math.h"
#include "lib/weights/bits.h"
#include "lib/weights/type.h"

namespace kiln::checkpoint {
namespace {

constexpr std::string_view kName = "compressed-tensors";
constexpr auto kFormats = std::to_array<std::string_view>(
    {"pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
     "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp6-pack-quantized", "mxfp8-quantized",
     "mixed-precision"});

// One of the config's groups of layers of integers.
struct Scheme {
  std::int64_t bits;
  std::int64_t group;
  bool symmetric;
  bool ordered;
};

struct Schemes {
  std::vector<Scheme> integers;
  std::vector<FloatScheme> floats;
};

void refuse_unless(bool supported, std::string_view key, std::string_view value,
                   std::string_view known) {
  if (supported) return;
  fail(ErrorCode::Unsupported, "it is {} of the {} {}, but Kiln reads {}", kName, key,
       io::quote(value), known);
}

Scheme read_scheme(const Config& weights) {
  const std::string strategy = weights.word({"strategy"}).value_or("group");
  refuse_unless(strategy == "group" || strategy == "channel" || strategy == "tensor", "strategy",
                strategy, "'group', 'channel' and 'tensor'");
  const std::string order = weights.word({"actorder"}).value_or("");
  const std::int64_t bits = weights.integer({"num_bits"}).value_or(8);
  require(bits >= 1 && bits <= 32, "its 'num_bits' is {}, but must be from 1 to 32", bits);
  return {.bits = bits,
          .group = strategy == "group" ? weights.integer({"group_size"}).value_or(-1) : -1,
          .symmetric = weights.flag({"symmetric"}).value_or(true),
          .ordered = order == "group" || order == "dynamic" || order == "true"};
}

FloatScheme read_float_scheme(const Config& weights) {
  const std::int64_t bits = weights.integer({"num_bits"}).value_or(8);
  refuse_unless(bits == 4 || bits == 6 || bits == 8, "float width", std::to_string(bits),
                "4, 6 and 8");
  const std::string strategy = weights.word({"strategy"}).value_or("tensor");
  const std::int64_t group =
      std::max<std::int64_t>(weights.integer({"group_size"}).value_or(-1), kPerChannel);
  const auto width = static_cast<int>(bits);
  if (strategy == "tensor") return {width, kAllChannels, kPerChannel};
  if (strategy == "channel") return {width, 1, kPerChannel};
  if (strategy == "group") return {width, 1, group};
  if (strategy == "tensor_group") return {width, 1, group, DType::F8E4M3};
  refuse_unless(strategy == "block", "strategy", strategy,
                "'tensor', 'channel', 'group', 'tensor_group' and 'block'");
  const io::Shape size = weights.integers({"block_structure"}).value_or(io::Shape());
  require(size.size() == 2 && std::ranges::min(size) >= 1,
          "its 'block_structure' must be two positive integers");
  return {width, size[0], size[1]};
}

void check_format(const Config& config) {
  const std::string format = config.word({"format"}).value_or(std::string(kFormats.front()));
  refuse_unless(std::ranges::count(kFormats, format) > 0, "format", format,
                fmt::to_string(fmt::join(kFormats, ", ")));
}

Schemes read_schemes(const Config& config) {
  check_format(config);
  const std::string sparsity =
      config.object({"sparsity_config"}).word({"format"}).value_or("dense");
  refuse_unless(sparsity == "dense", "sparsity format", sparsity, "'dense'");
  Schemes schemes;
  for (const Config& group : config.object({"config_groups"}).objects()) {
    const Config weights = group.object({"weights"});
    if (weights.empty()) continue;
    const std::string type = weights.word({"type"}).value_or("int");
    refuse_unless(type == "int" || type == "float", "type", type, "'int' and 'float'");
    if (type == "int") {
      schemes.integers.push_back(read_scheme(weights));
    } else {
      schemes.floats.push_back(read_float_scheme(weights));
    }
    check_format(group);
  }
  require(!schemes.integers.empty() || !schemes.floats.empty(),
          "none of its 'config_groups' has 'weights'");
  return schemes;
}

const io::StoredTensor& codes_of(const Module& module) {
  require(module.find("weight_packed") == nullptr || module.find("weight") == nullptr,
          "it has both 'weight' and 'weight_packed'");
  return module.matrix(module.find("weight_packed") != nullptr ? "weight_packed" : "weight");
}

// Up to version 0.13, no code straddled two words. That differs for 3, 5, 6 and 7 bits.
std::int64_t words_for(std::int64_t codes, std::int64_t bits, bool straddling) {
  return straddling ? ceil_div(codes * bits, 32) : ceil_div(codes, 32 / bits);
}

// Code `index` of the string whose words are `first`, `first + pitch` and so on.
std::uint8_t code_at(const io::Tensor& words, std::int64_t first, std::int64_t pitch,
                     std::int64_t index, int bits, bool straddling) {
  const std::int64_t bit =
      straddling ? index * bits : index / (32 / bits) * 32 + index % (32 / bits) * bits;
  std::uint64_t both = word_at(words.bytes(), first + bit / 32 * pitch);
  if (bit % 32 + bits > 32)
    both |= std::uint64_t{word_at(words.bytes(), first + (bit / 32 + 1) * pitch)} << 32;
  return both >> bit % 32 & ((1U << bits) - 1);
}

io::Shape packed_shape(const Module& module) {
  if (codes_of(module).dtype == "I8") return codes_of(module).shape;
  const io::Shape shape = module.at("weight_shape").read_integers(2);
  validate(WeightType{shape[0], shape[1]});
  return shape;
}

bool is_scalar(const io::StoredTensor& tensor) {
  return std::ranges::all_of(tensor.shape, [](std::int64_t extent) { return extent == 1; });
}

// The config assigns schemes by the layers' Python classes, which the files do not record. But the
// shapes tell the schemes apart.
Scheme scheme_of(const Module& module, std::int64_t k, std::span<const Scheme> schemes) {
  if (schemes.size() == 1) return schemes.front();
  const io::StoredTensor& codes = codes_of(module);
  const std::int64_t groups =
      is_scalar(module.at("weight_scale")) ? 1 : module.matrix("weight_scale").shape[1];
  std::optional<Scheme> found;
  for (Scheme scheme : schemes) {
    if (groups != (scheme.group > 0 ? ceil_div(k, scheme.group) : 1)) continue;
    if (codes.dtype == "I8") scheme.bits = 8;
    if (codes.dtype != "I8" && codes.shape[1] != words_for(k, scheme.bits, true) &&
        codes.shape[1] != words_for(k, scheme.bits, false))
      continue;
    if (found) {
      require(found->bits == scheme.bits && (groups == 1 || found->group == scheme.group),
              "its shapes fit more than one of the 'config_groups'");
      scheme.symmetric |= found->symmetric;
      scheme.ordered &= found->ordered;
    }
    found = scheme;
  }
  require(found.has_value(), "its shapes fit none of the 'config_groups'");
  return *found;
}

// A tensor of `[N, groups]`, or one value for the whole layer.
io::Tensor read_per_group(const io::StoredTensor& stored, const WeightType& type, DType dtype) {
  const io::Shape shape = {type.n, type.groups()};
  if (type.groups() > 1 || !is_scalar(stored)) return stored.read(dtype, shape);
  const io::Tensor value = stored.read(dtype, stored.shape);
  std::vector<std::byte> repeated;
  for (std::int64_t n = 0; n < type.n; ++n) {
    repeated.insert(repeated.end(), value.bytes().begin(), value.bytes().end());
  }
  return {dtype, shape, std::move(repeated)};
}

std::vector<std::uint8_t> read_packed_zeros(const io::StoredTensor& stored, const WeightType& type,
                                            bool straddling) {
  const int bits = type.format.bits;
  const std::int64_t groups = type.groups();
  std::vector<std::uint8_t> zeros(type.n * groups);
  if (stored.dtype == "I8") {  // Signed, and not packed.
    const io::Tensor values = read_per_group(stored, type, DType::I8);
    std::ranges::transform(values.bytes(), zeros.begin(), [&](std::byte value) {
      return std::to_integer<int>(value) + (1 << (bits - 1));
    });
    return zeros;
  }
  const io::Tensor words = stored.read(DType::I32, {words_for(type.n, bits, straddling), groups});
  for (std::int64_t n = 0; n < type.n; ++n) {
    for (std::int64_t group = 0; group < groups; ++group)
      zeros[n * groups + group] = code_at(words, group, groups, n, bits, straddling);
  }
  return zeros;
}

std::vector<std::int32_t> read_order(const Module& module, const WeightType& type, bool ordered) {
  if (!ordered && module.find("weight_g_idx") == nullptr) return {};
  const io::StoredTensor& g_idx = module.at("weight_g_idx");
  // -1 marks one that was never filled in.
  if (std::ranges::count(g_idx.read_integers(type.k), -1) > 0) return {};
  return order_of_groups(type, g_idx);
}

bool is_straddling(const io::StoredTensor& codes, const WeightType& type) {
  const int bits = type.format.bits;
  if (32 % bits == 0) return true;
  require(words_for(type.k, bits, true) != words_for(type.k, bits, false),
          "with K = {}, its shape does not tell which version packed its codes of {} bits", type.k,
          bits);
  return codes.shape[1] != words_for(type.k, bits, false);
}

std::vector<std::uint8_t> read_codes(const io::Tensor& codes, const WeightType& type,
                                     bool straddling, std::span<const std::int32_t> order) {
  if (codes.dtype() == DType::I32 && straddling) return repack_rows(type, codes.bytes(), order);
  auto rows = large_vector<std::uint8_t>(type.n * type.row_bytes());
  if (codes.dtype() == DType::I8) {
    std::ranges::transform(codes.bytes(), rows.begin(),
                           [](std::byte code) { return std::to_integer<int>(code) ^ 0x80; });
  } else {
    std::vector<std::uint8_t> row(type.k);
    for (std::int64_t n = 0; n < type.n; ++n) {
      for (std::int64_t k = 0; k < type.k; ++k)
        row[k] = code_at(codes, n * codes.shape()[1], 1, k, type.format.bits, false);
      squeeze_bits(row.data(), type.k, type.format.bits, &rows[n * type.row_bytes()]);
    }
  }
  reorder_rows(type, order, rows);
  return rows;
}

PendingWeights open_integers(const Module& module, std::span<const Scheme> schemes) {
  require(module.find("weight_global_scale") == nullptr,
          "it has integers, but a 'weight_global_scale'");
  const io::Shape shape = packed_shape(module);
  const io::StoredTensor& stored = codes_of(module);
  const Scheme scheme = scheme_of(module, shape[1], schemes);
  const bool bytes = stored.dtype == "I8";
  const int bits = bytes ? 8 : supported_bits(kName, scheme.bits);
  const DType dtype = module.float_dtype("weight_scale");
  const WeightType type = grouped_type(shape, bits, scheme.group, dtype);
  const bool straddling = is_straddling(stored, type);
  const io::Tensor codes =
      bytes ? stored.read()
            : stored.read(DType::I32, {type.n, words_for(type.k, bits, straddling)});
  const io::Tensor scales = read_per_group(module.at("weight_scale"), type, dtype);
  const bool has_zeros = !scheme.symmetric || module.find("weight_zero_point") != nullptr;
  return to_pending(
      {.type = type,
       .zeros = has_zeros ? read_packed_zeros(module.at("weight_zero_point"), type, straddling)
                          : std::vector<std::uint8_t>(),
       .order = read_order(module, type, scheme.ordered),
       .read_codes = [=](auto order) { return read_codes(codes, type, straddling, order); },
       .read_scales = [=] { return copy_of(scales); }});
}

bool holds_small_floats(const Module& module) {
  const std::string& dtype = codes_of(module).dtype;
  return dtype == "U8" || dtype.starts_with("F8_");
}

PendingWeights open_floats(const Module& module, std::span<const FloatScheme> schemes) {
  for (const std::string_view part : {"weight_zero_point", "weight_g_idx"}) {
    const io::StoredTensor* const tensor = module.find(part);
    const bool idle =
        tensor == nullptr ||
        (part == "weight_zero_point" &&
         std::ranges::all_of(tensor->location, [](std::byte each) { return each == std::byte{}; }));
    if (!idle)
      fail(ErrorCode::Unsupported, "it has floats and a {}, which Kiln does not apply to them",
           io::quote(part));
  }
  const io::StoredTensor& scales = module.at("weight_scale");
  std::optional<float> factor;
  // The file has the reciprocal.
  if (scales.dtype == "F8_E4M3" || module.find("weight_global_scale") != nullptr)
    factor = 1 / read_number(module.at("weight_global_scale"));
  return open_small_floats(codes_of(module), scales, schemes, factor);
}

}  // namespace

Method compressed_tensors(const Config& config) {
  const auto open = [schemes = read_schemes(config)](const Module& module) {
    return holds_small_floats(module) ? open_floats(module, schemes.floats)
                                      : open_integers(module, schemes.integers);
  };
  return {.format = std::string(kName),
          .marks = {"weight_packed", "weight"},
          .other_parts = {"weight_shape", "weight_scale", "weight_zero_point", "weight_g_idx",
                          "weight_global_scale"},
          .shape =
              [open](const Module& module) {
                if (!holds_small_floats(module)) return packed_shape(module);
                const WeightType type = open(module).type;
                return io::Shape{type.n, type.k};
              },
          .open = open,
          .claims =
              [](const Module& module) {
                return module.find("weight_packed") != nullptr || has_small_codes(module);
              }};
}

}  // namespace kiln::checkpoint
