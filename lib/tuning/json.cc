// Every later release must read what this one writes. A new key or name needs a new version; a new
// choice does not.

#include "lib/ops/json.h"

#include <nlohmann/json.hpp>

#include "lib/schedule/families.h"
#include "lib/support/error.h"
#include "lib/target/target.h"
#include "lib/tuning/entry.h"

namespace kiln::tuning {
namespace {

using io::Json;
using io::name_of;
using Node = io::JsonNode;

constexpr std::string_view kFormat = "kiln-tuning";
constexpr int kVersion = 2;

// The defaults of a formula's parameters are no part of a key. Nor did the first tables have
// these switches where they are off.
Json key_json(const Operation& op) {
  Json json = ops::json_of(op);
  for (const char* name : {"int8_activations", "gather_once"}) {
    if (!json.value(name, true)) json.erase(name);
  }
  for (Json& field : json) {
    if (field.is_object()) field.erase("defaults");
  }
  return json;
}

Json json_of(const Entry& entry) {
  const Key& key = entry.key;
  return {{"device_name", key.device_name},
          {"operation", key_json(key.op)},
          {"family", name_of(key.family, kFamilies)},
          {"overlap", key.overlap},
          {"size_class", key.size_class},
          {"choices", entry.choices}};
}

// No device has any other kind of name, so the entry would silently never apply.
std::string read_device_name(const Node& node) {
  std::string name = node.text();
  node.expect(!name.empty() && name == sanitize_device_name(name),
              "a name as 'kiln target' prints it, of letters, digits, '_' and '.'");
  return name;
}

// A key that has gone missing would make the entry silently serve another operation.
void require_keys(const Node& node, const Json& whole) {
  if (!whole.is_object()) return;
  for (const auto& member : whole.items()) require_keys(node[member.key()], member.value());
}

Entry read_entry(const Node& node) {
  node.allow_only({"device_name", "operation", "family", "overlap", "size_class", "choices"});
  Entry entry{
      {read_device_name(node["device_name"]), ops::read_operation(node["operation"]),
       node["family"].one_of(kFamilies), node["overlap"].flag(), node["size_class"].count()},
      {}};
  const Json whole = key_json(entry.key.op);
  require_keys(node["operation"], whole);
  const Node choices = node["choices"];
  for (const std::string& name : choices.keys()) entry.choices[name] = choices[name].integer();
  return entry;
}

// It comes before all else, since a newer table may differ in anything else.
void check_format(const Node& table) {
  require(table.value().contains("format") && table["format"].value() == std::string(kFormat),
          R"(this is not a tuning table, which has "format": "{}"; 'kiln tune' writes one)",
          kFormat);
  if (const std::int64_t version = table["version"].count(); version > kVersion) {
    fail(ErrorCode::Unsupported,
         "the tuning table has version {}, but this Kiln reads up to version {}; use a newer Kiln",
         version, kVersion);
  }
}

}  // namespace

Entries from_json(std::string_view text) {
  io::check_json_size("the tuning table", text);
  const Json object = io::parse_json_object("the tuning table", text);
  const Node table(object, "the tuning table");
  check_format(table);
  table.allow_only({"format", "version", "entries"});
  Entries entries;
  for (const Node& entry : table["entries"].items()) entries.push_back(read_entry(entry));
  return entries;
}

std::string to_json(const Entries& entries) {
  Json list = Json::array();
  for (const Entry& entry : entries) list.push_back(json_of(entry));
  // The lowest that holds the entries, so that an older Kiln reads what it can.
  const bool old = std::ranges::all_of(entries, [](const Entry& entry) {
    const auto* const gemv = std::get_if<Gemv>(&entry.key.op);
    return gemv != nullptr ? is_in_version_1(gemv->weights)
                           : !std::holds_alternative<Gemm>(entry.key.op);
  });
  const Json table = {{"format", kFormat}, {"version", old ? 1 : kVersion}, {"entries", list}};
  std::string text = io::print_json(table, /*indent=*/2) + '\n';
  io::check_json_size("the new tuning table", text);  // It could not be read again.
  return text;
}

}  // namespace kiln::tuning
