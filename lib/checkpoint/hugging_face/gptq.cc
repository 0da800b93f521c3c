// GPTQ, and AutoRound, which borrows its layouts. A layer has qweight [K * bits / 32, N], qzeros
// [groups, N * bits / 32], scales [groups, N] and g_idx [K].

#include <algorithm>
#include <numeric>
#include <set>

#include "lib/checkpoint/hugging_face/method.h"
#include "lib/checkpoint/repack.h"
#include "lib/io/diagnostics.h"
#include "lib/support/error.h"
#include "lib/support/math.h"
#include "lib/weights/bits.h"

namespace kiln::checkpoint {
namespace {

// Version 1 stores each zero point less 1, and its writers differ over a zero point of 0.
enum class Zeros {
  Plain,
  WordsLessOne,  // GPTQModel subtracts from whole words, so adding to them undoes every borrow.
  FieldsLessOne  // Others spoil the rest of the word.
};

struct Settings {
  std::int64_t bits;
  std::int64_t group;
  // `dynamic` changes these for layers whose names match a Python regular expression. Kiln has no
  // such matcher, and tells from a layer's tensors which settings it has.
  bool varies;
  std::set<std::int64_t> other_groups;
  bool needs_g_idx;
  Zeros zeros;
  int planar_from;  // Codes of this many bits or more are in planes, unless that is 4 or 8.
};

std::int64_t bits_of(const Module& module, const Settings& settings) {
  const std::int64_t bits =
      settings.varies ? module.matrix("qzeros").shape[1] * 32 / module.matrix("qweight").shape[1]
                      : settings.bits;
  require(bits >= 1, "its codes would have {} bits", bits);
  return bits;
}

io::Shape gptq_shape(const Module& module, const Settings& settings) {
  const io::Shape& words = module.matrix("qweight").shape;
  return {words[1], words[0] * 32 / bits_of(module, settings)};
}

std::int64_t group_of(const Module& module, const Settings& settings, std::int64_t k) {
  if (!settings.varies) return settings.group;
  const std::int64_t groups = module.matrix("scales").shape[0];
  if (groups == 1) return -1;
  if (const io::StoredTensor* const g_idx = module.find("g_idx")) {
    return std::ranges::count(g_idx->read_integers(k), 0);
  }
  std::set<std::int64_t> sizes = settings.other_groups;
  sizes.insert(settings.group);
  std::erase_if(sizes, [&](std::int64_t size) { return size <= 0 || ceil_div(k, size) != groups; });
  require(sizes.size() == 1, "it has no g_idx, and {} of the config's group sizes make {} groups",
          sizes.size(), groups);
  return *sizes.begin();
}

bool is_planar(int bits, const Settings& settings) {
  return bits >= settings.planar_from && bits % 4 != 0;
}

// Each 32 codes are split into planes of 4, 2 and 1 bits, those of the lowest bits first.
void join_planes(std::span<std::uint8_t> codes, int bits) {
  for (std::size_t first = 0; first < codes.size(); first += 4 * bits) {
    std::array<std::uint8_t, 32> joined{};
    for (int done = 0, width = 4; width > 0; done += bits & width, width /= 2) {
      const auto* const plane = reinterpret_cast<const std::byte*>(&codes[first]) + 4 * done;
      for (int i = 0; i < 32 && (bits & width) != 0; ++i)
        joined[i] |= read_bits(plane, i * width, width) << done;
    }
    squeeze_bits(joined.data(), 32, bits, &codes[first]);
  }
}

std::vector<std::uint8_t> read_gptq_zeros(const io::StoredTensor& qzeros, const WeightType& type,
                                          const Settings& settings) {
  const int bits = type.format.bits;
  const int whole_words = 32 / std::gcd(bits, 32);
  require(type.n % whole_words == 0 && type.k % whole_words == 0,
          "it is {} x {}, but both must be multiples of {}", type.n, type.k, whole_words);
  require(!is_planar(bits, settings) || (type.n % 32 == 0 && type.k % 32 == 0),
          "it is {} x {}, but planes need multiples of 32", type.n, type.k);
  const io::Tensor stored = qzeros.read(DType::I32, {type.groups(), type.n * bits / 32});
  std::vector<std::uint8_t> string(stored.bytes().size());
  const bool by_words = settings.zeros != Zeros::Plain && 32 % bits == 0;
  const std::uint32_t ones = by_words ? ~0U / ((1U << bits) - 1) : 0;  // A 1 in each field.
  for (std::size_t i = 0; i < string.size(); i += 4)
    simd::store(&string[i], word_at(stored.bytes(), static_cast<std::int64_t>(i / 4)) + ones);
  if (is_planar(bits, settings)) join_planes(string, bits);
  std::vector<std::uint8_t> fields(type.groups() * type.n);
  spread_bits(string.data(), std::ssize(fields), bits, 8, fields.data());
  const int increment = settings.zeros == Zeros::Plain || by_words ? 0 : 1;
  return by_channel<std::uint8_t>(type.n, type.groups(), [&](std::int64_t group, std::int64_t n) {
    const auto zero =
        static_cast<std::uint8_t>((fields[group * type.n + n] + increment) & ((1 << bits) - 1));
    if (zero == 0 && settings.zeros == Zeros::FieldsLessOne) {
      fail(ErrorCode::Unsupported,
           "group {} of channel {} has a zero point of 0 or {}, which GPTQ v1 does not tell apart; "
           "use a gptq_v2 checkpoint",
           group, n, 1 << bits);
    }
    return zero;
  });
}

PendingWeights open_gptq_layer(const Module& module, const Settings& settings) {
  const int bits = supported_bits("GPTQ", bits_of(module, settings));
  const io::Shape shape = gptq_shape(module, settings);
  const WeightType type =
      grouped_type(shape, bits, group_of(module, settings, shape[1]), module.float_dtype("scales"));
  const DType dtype = type.format.scale_dtype;
  const io::Tensor codes = module.at("qweight").read(DType::I32, {type.k * bits / 32, type.n});
  const io::Tensor scales = module.at("scales").read(dtype, {type.groups(), type.n});
  const bool has_order =
      module.find("g_idx") != nullptr || (settings.needs_g_idx && type.groups() > 1);
  return to_pending(
      {.type = type,
       .zeros = read_gptq_zeros(module.at("qzeros"), type, settings),
       .order = has_order ? order_of_groups(type, module.at("g_idx")) : std::vector<std::int32_t>(),
       .read_codes =
           [=, planar = is_planar(bits, settings)](auto order) {
             if (!planar) return repack_columns(type, codes.bytes(), order);
             std::vector<std::uint8_t> rows = repack_columns(type, codes.bytes(), {});
             join_planes(rows, bits);
             reorder_rows(type, order, rows);
             return rows;
           },
       .read_scales = [=] { return transpose_floats(type, dtype, scales.bytes()); }});
}

Zeros convention_of(const Config& config) {
  const std::string format = config.flag({"is_marlin_format"}).value_or(false)
                                 ? "marlin"
                                 : config.word({"format", "checkpoint_format"}).value_or("gptq");
  if (format == "gptq_v2" || format == "gptq_p") return Zeros::Plain;
  if (format != "gptq") {
    fail(ErrorCode::Unsupported,
         "it is GPTQ packed as {}, but Kiln reads 'gptq', 'gptq_v2' and 'gptq_p', not Marlin or "
         "other kernels' layouts",
         io::quote(format));
  }
  return config.object({"meta"}).mentions({"quantizer"}, "gptqmodel") ? Zeros::WordsLessOne
                                                                      : Zeros::FieldsLessOne;
}

Method method_with(std::string format, const Settings& settings) {
  return {.format = std::move(format),
          .marks = {"qweight", "qzeros"},
          .other_parts = {"scales", "g_idx"},
          .shape = [=](const Module& module) { return gptq_shape(module, settings); },
          .open = [=](const Module& module) { return open_gptq_layer(module, settings); }};
}

// Layers of 16 bits are not quantised, whatever their type.
void require_integers(const Config& settings) {
  const std::string type = settings.word({"data_type"}).value_or("int");
  if (type == "int" || settings.integer({"bits"}) >= 16) return;
  fail(ErrorCode::Unsupported, "it is AutoRound of the data type {}, but Kiln reads 'int'",
       io::quote(type));
}

}  // namespace

Method gptq(const Config& config) {
  const auto group_size = [](const Config& part) {
    return part.integer({"group_size", "q_group_size", "groupsize"});
  };
  const auto reorders = [](const Config& part) {
    return part.flag({"desc_act"}).value_or(false) && !part.flag({"static_groups"}).value_or(false);
  };
  const std::vector<Config> overrides = config.object({"dynamic"}).objects();
  // No tensor tells how zero points are stored, so all layers must agree on that.
  Config everything = config;
  std::set<std::int64_t> other_groups;
  for (const Config& each : overrides) {
    everything.merge(each);
    if (const auto group = group_size(each)) other_groups.insert(*group);
  }
  const Settings settings{
      .bits = config.integer({"bits", "w_bit", "wbits"}).value_or(4),
      .group = group_size(config).value_or(-1),
      .varies = !overrides.empty(),
      .other_groups = other_groups,
      .needs_g_idx = reorders(config) || std::ranges::any_of(overrides, reorders),
      .zeros = convention_of(everything),
      .planar_from = everything.word({"format", "checkpoint_format"}) == "gptq_p" ? 3 : 5};
  return method_with(settings.zeros == Zeros::Plain ? "GPTQ v2" : "GPTQ", settings);
}

Method auto_round(const Config& config) {
  constexpr int kNever = 9;
  require_integers(config);
  const std::vector<Config> overrides = config.object({"extra_config"}).objects();
  std::set<std::int64_t> other_groups;
  for (const Config& each : overrides) {
    require_integers(each);
    if (const auto group = each.integer({"group_size"})) other_groups.insert(*group);
  }
  const std::string packing = config.word({"packing_format", "backend"}).value_or("");
  if (packing == "auto_round:auto_awq") {
    Method method = awq(config);
    method.format = "AutoRound";
    return method;
  }
  const bool less_one = packing == "auto_round:auto_gptq";
  if (!less_one && packing != "auto_round" && packing != "auto_round:gptqmodel") {
    fail(ErrorCode::Unsupported,
         "it is AutoRound packed as {}, but Kiln reads 'auto_round', also with ':auto_gptq', "
         "':gptqmodel' or ':auto_awq'",
         io::quote(packing));
  }
  return method_with("AutoRound", {.bits = config.integer({"bits"}).value_or(4),
                                   .group = config.integer({"group_size"}).value_or(128),
                                   .varies = !overrides.empty(),
                                   .other_groups = other_groups,
                                   .needs_g_idx = false,
                                   .zeros = less_one ? Zeros::FieldsLessOne : Zeros::Plain,
                                   .planar_from = kNever});
}

}  // namespace kiln::checkpoint
