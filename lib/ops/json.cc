#include "lib/ops/json.h"

#include "lib/support/overloaded.h"
#include "lib/weights/codes/code.h"

namespace kiln {
namespace {

using io::Json;
using io::JsonNode;
using io::name_of;
using io::Names;
using ops::kPairings;
using ops::kScores;

constexpr Names<DType, 3> kDTypes = {
    {{"f32", DType::F32}, {"f16", DType::F16}, {"bf16", DType::BF16}}};
constexpr Names<DType, 4> kCacheDTypes = {
    {{"f32", DType::F32}, {"f16", DType::F16}, {"bf16", DType::BF16}, {"f8e4m3", DType::F8E4M3}}};
constexpr Names<DType, 7> kScaleDTypes = {{{"f32", DType::F32},
                                           {"f16", DType::F16},
                                           {"bf16", DType::BF16},
                                           {"f8e4m3", DType::F8E4M3},
                                           {"f8e8m0", DType::F8E8M0},
                                           {"i8", DType::I8},
                                           {"u8", DType::U8}}};
constexpr Names<DType, 2> kQuantizedDTypes = {{{"i8", DType::I8}, {"f8e4m3", DType::F8E4M3}}};
constexpr Names<Rounding, 2> kRoundings = {
    {{"once", Rounding::Once}, {"stepwise", Rounding::Stepwise}}};
constexpr Names<ScaleMode, 3> kScaleModes = {{{"static", ScaleMode::Static},
                                              {"per_row", ScaleMode::PerRow},
                                              {"per_group", ScaleMode::PerGroup}}};
constexpr Names<Ties, 2> kTies = {
    {{"to_even", Ties::ToEven}, {"away_from_zero", Ties::AwayFromZero}}};

// Writing.

// A built-in one goes by its name, which outlasts the way in which it is spelt out.
Json write_formula(const Formula& formula) {
  if (formula.name() != formula.text()) return formula.name();
  Json json = {{"expression", formula.text()},
               {"parameters", Json::array()},
               {"pairing", name_of(formula.pairing(), kPairings)}};
  for (const auto& [name, value] : formula.parameters()) {
    json["parameters"].push_back(name);
    json["defaults"].push_back(value);
  }
  return json;
}

Json write_quantization(const Quantization& how) {
  return {{"dtype", to_string(how.dtype)},
          {"mode", name_of(how.mode, kScaleModes)},
          {"group", how.group},
          {"ties", name_of(how.ties, kTies)},
          {"power_of_two", how.power_of_two}};
}

Json write_field(const ops::Field& field) {
  return std::visit(
      Overloaded{
          [](bool* set) { return Json(*set); }, [](std::int64_t* value) { return Json(*value); },
          [](DType* dtype) { return Json(to_string(*dtype)); },
          [](ops::OtherDType dtype) { return Json(to_string(dtype.get())); },
          [](Rounding* how) { return name_of(*how, kRoundings); },
          [](Formula* formula) { return write_formula(*formula); },
          [](std::optional<Formula>* formula) {
            return *formula ? write_formula(**formula) : Json();
          },
          [](std::optional<Quantization>* how) {
            return *how ? write_quantization(**how) : Json();
          },
          [](WeightType* type) { return ops::json_of(*type); },
          [](Gemv* gemv) { return ops::json_of(*gemv); },
          [](Score* score) { return name_of(*score, kScores); },
          [](std::optional<std::int64_t>* value) { return *value ? Json(**value) : Json(); },
          [](std::optional<Pairing>* how) { return *how ? name_of(**how, kPairings) : Json(); },
          [](std::optional<WeightType>* type) { return *type ? ops::json_of(**type) : Json(); }},
      field.value);
}

// Reading. What is left out or null keeps its default.

Formula read_formula(const JsonNode& node) {
  if (node.value().is_string())
    return node.naming_place([&] { return Formula::named(node.text()); });
  node.expect(node.value().is_object(), "a name or an object");
  node.allow_only({"expression", "parameters", "defaults", "pairing"});
  std::vector<FormulaParameter> parameters;
  if (const auto names = node.find("parameters")) {
    for (const JsonNode& name : names->items()) parameters.push_back({name.text()});
  }
  if (const auto defaults = node.find("defaults")) {
    const std::vector<JsonNode> values = defaults->items();
    defaults->expect(values.size() == parameters.size(), "a number for each parameter");
    for (std::size_t i = 0; i < values.size(); ++i) parameters[i].value = values[i].number();
  }
  const std::string expression = node["expression"].text();
  const auto pairing = node.find("pairing");
  const Pairing how = pairing ? pairing->one_of(kPairings) : Pairing::GateFirst;
  return node.naming_place([&] { return Formula::parse(expression, parameters, how); });
}

Quantization read_quantization(const JsonNode& node) {
  node.allow_only({"dtype", "mode", "group", "ties", "power_of_two"});
  Quantization how;
  if (const auto value = node.find("dtype")) how.dtype = value->one_of(kQuantizedDTypes);
  if (const auto value = node.find("mode")) how.mode = value->one_of(kScaleModes);
  if (const auto value = node.find("group")) how.group = value->integer();
  if (const auto value = node.find("ties")) how.ties = value->one_of(kTies);
  if (const auto value = node.find("power_of_two")) how.power_of_two = value->flag();
  return how;
}

// `word` stands for 0, which is `kPerChannel` or `kAllChannels`.
std::int64_t read_count(const JsonNode& node, const char* word) {
  if (node.value() == word) return 0;
  node.expect(node.value().is_number(), fmt::format(R"(an integer or "{}")", word));
  return node.count();
}

WeightType read_weight_type(const JsonNode& node) {
  node.allow_only({"n", "k", "bits", "encoding", "group", "zero_point", "scale_dtype",
                   "offset_dtype", "ordered", "table", "zero", "super_group", "scale_channels",
                   "factor_channels", "experts"});
  WeightFormat format;
  if (const auto value = node.find("bits")) format.bits = value->integer<int>();
  if (const auto value = node.find("encoding")) {
    const std::string name = value->text();
    format.encoding = value->naming_place([&] { return code_named(name).encoding; });
  }
  if (const auto value = node.find("group")) format.group = read_count(*value, "channel");
  if (const auto value = node.find("zero_point")) format.zero_point = value->flag();
  if (const auto value = node.find("scale_dtype")) format.scale_dtype = value->one_of(kScaleDTypes);
  if (const auto value = node.find("offset_dtype"))
    format.offset_dtype = value->one_of(kScaleDTypes);
  if (const auto value = node.find("ordered")) format.ordered = value->flag();
  if (const auto value = node.find("table")) {
    const std::vector<JsonNode> entries = value->items();
    value->expect(entries.size() == format.table.size(), "a list of 16 numbers");
    std::ranges::transform(entries, format.table.begin(), &JsonNode::number);
  }
  if (const auto value = node.find("zero")) format.zero = value->integer<int>();
  if (const auto value = node.find("super_group")) format.super_group = value->integer();
  if (const auto value = node.find("scale_channels"))
    format.scale_channels = read_count(*value, "all");
  if (const auto value = node.find("factor_channels"))
    format.factor_channels = read_count(*value, "all");
  const auto experts = node.find("experts");
  return {node["n"].count(), node["k"].count(), format, experts ? experts->count() : 1};
}

Operation read_kind(const JsonNode& node) {
  std::vector<std::string_view> kinds;
  for (Operation& op : ops::every_kind()) {
    if (kinds.emplace_back(ops::kind_of(op)) == node.text()) return std::move(op);
  }
  node.refuse(fmt::format("one of {}", fmt::join(kinds, ", ")));
}

}  // namespace

Json ops::json_of(const WeightType& type) {
  const auto& [n, k, format] = type;
  Json json = {
      {"n", n},
      {"k", k},
      {"bits", format.bits},
      {"encoding", code_of(format).name},
      {"group", format.group == kPerChannel ? Json("channel") : Json(format.group)},
      {"zero_point", format.zero_point},
      {"scale_dtype", name_of(format.scale_dtype, kScaleDTypes)},
      {"offset_dtype", format.offset_dtype ? name_of(*format.offset_dtype, kScaleDTypes) : Json()},
      {"ordered", format.ordered}};
  if (format.encoding == Encoding::Table) json["table"] = format.table;
  // Version 1 of tuning tables has none of these.
  const auto channels = [](std::int64_t count) {
    return count == kAllChannels ? Json("all") : Json(count);
  };
  if (format.zero) json["zero"] = *format.zero;
  if (format.super_group != 0) json["super_group"] = format.super_group;
  if (format.scale_channels != 1) json["scale_channels"] = channels(format.scale_channels);
  if (format.factor_channels) json["factor_channels"] = channels(*format.factor_channels);
  if (type.experts != 1) json["experts"] = type.experts;
  return json;
}

Json ops::json_of(const Operation& op) {
  Operation copy = op;
  Json json = {{"kind", kind_of(op)}};
  for (const Field& field : fields_of(copy)) json[std::string(field.name)] = write_field(field);
  return json;
}

void ops::read_field(const JsonNode& node, const ops::Field& field) {
  const auto read_gemv = [&](Gemv* gemv) {
    node["kind"].expect(node["kind"].value() == "gemv", R"("gemv")");
    *gemv = std::get<Gemv>(ops::read_operation(node));
  };
  std::visit(Overloaded{read_gemv, [&](bool* set) { *set = node.flag(); },
                        [&](std::int64_t* value) { *value = node.integer(); },
                        [&](DType* dtype) { *dtype = node.one_of(kDTypes); },
                        [&](ops::OtherDType dtype) {
                          *dtype.value =
                              dtype.may_be_fp8 ? node.one_of(kCacheDTypes) : node.one_of(kDTypes);
                        },
                        [&](Rounding* how) { *how = node.one_of(kRoundings); },
                        [&](Formula* formula) { *formula = read_formula(node); },
                        [&](std::optional<Formula>* formula) { *formula = read_formula(node); },
                        [&](std::optional<Quantization>* how) { *how = read_quantization(node); },
                        [&](WeightType* type) { *type = read_weight_type(node); },
                        [&](Score* score) { *score = node.one_of(kScores); },
                        [&](std::optional<std::int64_t>* value) { *value = node.integer(); },
                        [&](std::optional<Pairing>* how) { *how = node.one_of(kPairings); },
                        [&](std::optional<WeightType>* type) { *type = read_weight_type(node); }},
             field.value);
}

Operation ops::read_operation(const JsonNode& node) {
  Operation op = read_kind(node["kind"]);
  const std::vector<Field> fields = fields_of(op);
  std::vector<std::string_view> keys = {"kind"};
  std::ranges::transform(fields, std::back_inserter(keys), &Field::name);
  node.allow_only(keys);
  for (const Field& field : fields) {
    if (const auto value = node.find(std::string(field.name))) read_field(*value, field);
  }
  node.naming_place([&] { validate(op); });
  return op;
}

Operation operation_from_json(std::string_view json) {
  constexpr std::string_view kSubject = "the operation";
  io::check_json_size(kSubject, json);
  return ops::read_operation({io::parse_json_object(kSubject, json), kSubject});
}

std::string to_json(const Operation& op) {
  validate(op);
  return io::print_json(ops::json_of(op));
}

std::string to_json(const WeightType& type) {
  validate(type);
  return io::print_json(ops::json_of(type));
}

std::string to_json(const Formula& formula) { return io::print_json(write_formula(formula)); }

}  // namespace kiln
