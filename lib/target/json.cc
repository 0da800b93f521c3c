// A target as one flat JSON object, which people edit by hand.

#include "lib/io/json.h"

#include <algorithm>
#include <cstddef>
#include <ranges>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "lib/io/json_node.h"
#include "lib/support/error.h"
#include "lib/target/limits.h"
#include "lib/target/target.h"

namespace kiln {
namespace {

using io::Json;
using io::JsonNode;

constexpr int kVersion = 1;
constexpr std::size_t kMaxBytes = std::size_t{64} * 1024;

Json parse_object(std::string_view text) {
  require(text.size() <= kMaxBytes,
          "target JSON has {} bytes, but the most is {}; start from 'kiln target --json'",
          text.size(), kMaxBytes);
  return io::parse_json_object("target JSON", text);
}

void convert(const JsonNode& node, bool& field) { field = node.flag(); }
void convert(const JsonNode& node, std::string& field) { field = node.text(); }

template <std::signed_integral T>
void convert(const JsonNode& node, T& field) {
  field = node.integer<T>();
}

void convert(const JsonNode& node, std::optional<int>& field) {
  if (!node.value().is_null()) convert(node, field.emplace());
}

void convert(const JsonNode& node, std::array<std::int64_t, 3>& field) {
  const std::vector<JsonNode> items = node.items();
  node.expect(items.size() == field.size(), "a list of 3 integers");
  for (std::size_t i = 0; i < field.size(); ++i) convert(items[i], field[i]);
}

void convert(const JsonNode& node, std::vector<std::string>& field) {
  field.clear();
  for (const JsonNode& item : node.items()) field.push_back(item.text());
}

void convert(const JsonNode& node, Bits& field) {
  const Json& value = node.value();
  node.expect(value == 64 || value == 32 || value == 0, "64, 32, or 0 for unknown");
  field = value == 64 ? Bits::Bits64 : value == 32 ? Bits::Bits32 : Bits::Unknown;
}

template <typename T>
T choose(const JsonNode& node, std::initializer_list<T> choices, const auto& name_of) {
  const auto* const chosen = std::ranges::find_if(
      choices, [&](const T& choice) { return node.value() == std::string(name_of(choice)); });
  node.expect(chosen != choices.end(),
              fmt::format("one of {}", fmt::join(choices | std::views::transform(name_of), ", ")));
  return *chosen;
}

void convert(const JsonNode& node, OS& field) {
  field = choose(node, {OS::Linux, OS::Windows, OS::Unknown}, [](OS os) { return to_string(os); });
}

void convert(const JsonNode& node, Arch& field) {
  field = choose<Arch>(
      node, {X86Arch{}, ArmArch{}, CudaArch{}, HipArch{}, SyclArch{}, CustomArch{}, UnknownArch{}},
      arch_kind);
}

// Remembers the keys that it was asked for, so that any other can be refused.
class Reader {
 public:
  explicit Reader(std::string_view text) : object_(parse_object(text)) {}

  bool has(std::string_view key) const { return object_.contains(std::string(key)); }

  // Leaves `field` as it is if the key is absent.
  void read(std::string_view key, auto& field, bool required = false) {
    known_.push_back(key);
    if (has(key)) {
      convert({object_.at(std::string(key)), "target JSON", fmt::format("target {}", key)}, field);
    } else if (required) {
      missing_.push_back(key);
    }
  }

  // Unknown keys come first, since a misspelt key is also a missing one.
  void check_keys(std::string_view arch) const {
    for (const auto& [key, value] : object_.get_ref<const Json::object_t&>()) {
      if (std::ranges::find(known_, key) != known_.end()) continue;
      fail(ErrorCode::InvalidArgument,
           "target JSON has an unknown key '{:.100}' (set to {:.100}); the keys for {} are {}", key,
           io::print_json(value), arch, fmt::join(known_, ", "));
    }
    require(missing_.empty(), "target JSON lacks {}; 'kiln target --json' prints a whole target",
            fmt::join(missing_, ", "));
  }

 private:
  Json object_;
  std::vector<std::string_view> known_;
  std::vector<std::string_view> missing_;
};

// Calls `visit(key, field, required)` for each parameter of an architecture.
void for_each_parameter(MaybeConst<Arch> auto& arch, const auto& visit) {
  if (auto* cuda = std::get_if<CudaArch>(&arch)) {
    visit("compute_capability", cuda->compute_capability, true);
  } else if (auto* hip = std::get_if<HipArch>(&arch)) {
    visit("processor", hip->processor, true);
  } else if (auto* custom = std::get_if<CustomArch>(&arch)) {
    visit("device_type", custom->device_type, true);
    visit("device_id", custom->device_id, false);
  }
}

void check_version(Reader& reader) {
  std::int64_t version = 1;
  reader.read("version", version);
  require(version >= 1, "target version is {}, but versions start at 1", version);
  if (version > kVersion) {
    fail(ErrorCode::Unsupported,
         "target JSON has version {}, but this Kiln reads up to version {}; use a newer Kiln",
         version, kVersion);
  }
}

void read_limits(Reader& reader, Target& target) {
  target.limits = default_limits(target.arch);
  for_each_limit(target, [&](const LimitRule& rule, auto& field) {
    reader.read(rule.key, field, rule.required);
  });
  // Unless more is stated, there is as much shared memory as one block may use.
  if (auto* gpu = std::get_if<GpuLimits>(&target.limits)) {
    if (!reader.has("shared_memory_per_block_opt_in")) {
      gpu->shared_memory_per_block_opt_in = gpu->shared_memory_per_block;
    }
    if (!reader.has("shared_memory_per_multiprocessor")) {
      gpu->shared_memory_per_multiprocessor = gpu->shared_memory_per_block_opt_in;
    }
  }
}

Json to_value(const auto& field) { return field; }
Json to_value(const std::optional<int>& field) { return field ? Json(*field) : Json(nullptr); }

}  // namespace

Target Target::from_json(std::string_view json) {
  Reader reader(json);
  check_version(reader);
  require(reader.has("arch"), "target JSON lacks arch; 'kiln target --json' prints a whole target");

  Target target{.os = OS::Linux, .bits = Bits::Bits64};
  reader.read("device_name", target.device_name, /*required=*/true);
  reader.read("os", target.os);
  reader.read("arch", target.arch);
  for_each_parameter(target.arch, [&](std::string_view key, auto& field, bool required) {
    reader.read(key, field, required);
  });
  reader.read("bits", target.bits);
  std::vector<std::string> feature_names;
  reader.read("features", feature_names);
  target.features = {feature_names.begin(), feature_names.end()};
  reader.read("libraries", target.libraries);
  read_limits(reader, target);

  reader.check_keys(arch_kind(target.arch));
  validate(target);
  return target;
}

std::string Target::to_json() const {
  validate(*this);
  Json object;
  const auto write = [&](std::string_view key, const auto& field) {
    object[std::string(key)] = to_value(field);
  };
  write("version", kVersion);
  write("device_name", device_name);
  write("os", kiln::to_string(os));
  write("arch", arch_kind(arch));
  for_each_parameter(arch,
                     [&](std::string_view key, const auto& field, bool) { write(key, field); });
  write("bits", bit_count());
  write("features", features);
  write("libraries", libraries);
  for_each_limit(*this, [&](const LimitRule& rule, const auto& field) { write(rule.key, field); });
  return io::print_json(object, /*indent=*/2);
}

}  // namespace kiln
