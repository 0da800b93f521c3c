// Every later release must run what this one writes. A version fixes the text of each operation,
// the meaning of each parameter's name and the meaning of each layout.

#include <cstring>
#include <iterator>
#include <limits>
#include <sstream>

#include "lib/io/json_node.h"
#include "lib/schedule/families.h"
#include "lib/weights/type.h"
#include "runtime/bundle/contents.h"
#include "runtime/cache/cache.h"

namespace kiln::runtime {
namespace {

using io::Json;
using io::JsonNode;

constexpr std::array kMagic = {'K', 'I', 'L', 'N', 'B', 'N', 'D', 'L'};
constexpr std::uint64_t kVersion = 2;
constexpr std::string_view kSubject = "the bundle's manifest";
constexpr io::Names<CodeOrder, 2> kOrders = {
    {{"by-channel", CodeOrder::ByChannel}, {"fragments", CodeOrder::Fragments}}};

// The manifest follows, and then the code of each kernel, in the manifest's order.
struct Header {
  std::array<char, kMagic.size()> magic;
  std::uint64_t version;
  std::uint64_t checksum;  // Of all that follows it.
  std::uint64_t manifest_size;
};

std::uint64_t checksum_of(std::span<const std::byte> file) {
  return checksum(file.subspan(offsetof(Header, manifest_size)));
}

Json json_of(const WeightLayout& layout, const std::string& weights) {
  return {{"weights", weights},
          {"order", io::name_of(layout.order, kOrders)},
          {"tile_channels", layout.tile_channels},
          {"step", layout.step},
          {"load_words", layout.load_words},
          {"paired", layout.paired},
          {"band", layout.band}};
}

Json json_of(const ops::Program& program, const ops::SizeClass& owner) {
  const auto& [threads, blocks_x, rows_per_block, dynamic_shared_bytes] = program.geometry;
  Json workspace = Json::array();
  for (const auto& [name, bytes_per_row, extra_bytes] : owner.workspace)
    workspace.push_back(
        {{"name", name}, {"bytes_per_row", bytes_per_row}, {"extra_bytes", extra_bytes}});
  return {{"entry", program.entry},
          {"schedule", program.schedule},
          {"size_class", owner.size_class},
          {"stage", &program - owner.stages.data()},
          {"parameters", program.parameters},
          {"threads", threads},
          {"blocks_x", blocks_x},
          {"rows_per_block", rows_per_block},
          {"dynamic_shared_bytes", dynamic_shared_bytes},
          {"grid_repeats", program.grid.repeats},
          {"most_blocks_y", program.grid.most},
          {"extra_blocks_y", program.grid.extra},
          {"slice_rows", owner.slice_rows},
          {"workspace", workspace},
          {"bytes", program.bundled_code->size()}};
}

Json json_of(const BundledOperation& operation) {
  const ops::Program& first = operation.first();
  Json kernels = Json::array();
  for (const ops::SizeClass& each : operation.plan.classes) {
    for (const ops::Program& program : each.stages) kernels.push_back(json_of(program, each));
  }
  Json layouts = Json::array();
  for (const WeightLayout& layout : operation.plan.layouts)
    layouts.push_back(json_of(layout, operation.weights[layouts.size()]));
  return {{"operation", operation.plan.name},
          {"family", io::name_of(first.family, kFamilies)},
          {"overlap", operation.overlap},
          {"layouts", layouts},
          {"kernels", kernels}};
}

// Whether it suits the type of its weights is checked once that is known.
WeightLayout read_layout(const JsonNode& node) {
  return {.order = node["order"].one_of(kOrders),
          .tile_channels = node["tile_channels"].between(1, 256),
          .step = node["step"].between(1, 1024),
          .load_words = node["load_words"].between(1, 64),
          .paired = node["paired"].flag(),
          .band = node["band"].between<std::int64_t>(0, kMaxExtent)};
}

// Version 1 stored no names, since each kind of operation had these parameters.
std::vector<std::string> parameters_in_version_1(const JsonNode& operation) {
  const std::map<std::string, const char*> by_kind = {
      {"gemv",
       "x y x_stride y_stride rows alpha codes scales zeros offsets order x_scale bias residual "
       "residual_stride x_residual x_sum x_residual_stride x_sum_stride epsilon parameters"},
      {"activation",
       "x y x_stride y_stride rows multiplier min_bound max_bound max_amax max_scale min_scale "
       "scales scale_row_stride scale_group_stride dequant_scales bias shift smooth parameters"},
      {"dequantize", "codes scales zeros offsets order matrix matrix_stride"}};
  const auto found = by_kind.find(operation.text().substr(0, operation.text().find(' ')));
  operation.expect(found != by_kind.end(), "a gemv, an activation or a dequantize");
  std::istringstream names(found->second);
  return {std::istream_iterator<std::string>(names), {}};
}

std::vector<ops::Scratch> read_workspace(const JsonNode& node) {
  std::vector<ops::Scratch> arrays;
  for (const JsonNode& array : node.items()) {
    const auto bytes = [&](const char* key) {
      return array[key].between<std::int64_t>(0, std::int64_t{1} << 40);
    };
    arrays.push_back({array["name"].text(), bytes("bytes_per_row"), bytes("extra_bytes")});
  }
  return arrays;
}

// Takes the code of each kernel from the front of `rest`.
BundledOperation read_operation(const JsonNode& node, std::uint64_t version,
                                std::span<const std::byte>& rest) {
  constexpr int kMost = std::numeric_limits<int>::max();
  std::vector<ops::SizeClass> classes;
  for (const JsonNode& kernel : node["kernels"].items()) {
    const int stages = classes.empty() ? 0 : static_cast<int>(classes.back().stages.size());
    if (version == 1 || kernel["stage"].between(0, stages) == 0) {
      classes.push_back({kernel["size_class"].between(1, kMost), {}});
    }
    const std::int64_t size = kernel["bytes"].between<std::int64_t>(1, std::ssize(rest));
    ops::Program& program = classes.back().stages.emplace_back(ops::Program{
        .name = io::printable(node["operation"].text()),
        .entry = kernel["entry"].text(),
        .family = node["family"].one_of(kFamilies),
        .schedule = io::printable(kernel["schedule"].text()),
        .geometry = {kernel["threads"].between(1, 1 << 16), kernel["blocks_x"].between(1, kMost),
                     kernel["rows_per_block"].between(1, 1 << 15),
                     kernel["dynamic_shared_bytes"].between(0, 1 << 24)},
        .bundled_code = std::make_shared<Code>(rest.begin(), rest.begin() + size)});
    rest = rest.subspan(size);
    if (version == 1) {
      program.parameters = parameters_in_version_1(node["operation"]);
      continue;
    }
    for (const JsonNode& name : kernel["parameters"].items())
      program.parameters.push_back(name.text());
    program.grid = {kernel["grid_repeats"].between(1, kMost),
                    kernel["most_blocks_y"].between(1, kMost),
                    kernel["extra_blocks_y"].between(0, kMost)};
    classes.back().slice_rows = kernel["slice_rows"].between(1, kMost);
    classes.back().workspace = read_workspace(kernel["workspace"]);
  }
  node["kernels"].expect(!classes.empty(), "a list of at least one");

  BundledOperation operation{
      {classes, {}, classes.front().stages.front().name}, {}, node["overlap"].flag()};
  const auto add_layout = [&](const JsonNode& layout, const JsonNode& weights) {
    operation.plan.layouts.push_back(read_layout(layout));
    operation.weights.push_back(weights.text());
  };
  if (version > 1) {
    for (const JsonNode& layout : node["layouts"].items()) add_layout(layout, layout["weights"]);
  } else if (!node["layout"].value().is_null()) {
    add_layout(node["layout"], node["weights"]);
  }
  return operation;
}

Header read_header(std::span<const std::byte> bytes) {
  Header header{};
  if (bytes.size() >= sizeof header) std::memcpy(&header, bytes.data(), sizeof header);
  require(header.magic == kMagic, "this is not a bundle; 'kiln cache export' writes one");
  if (header.version > kVersion) {
    fail(ErrorCode::Unsupported,
         "the bundle has version {}, but this Kiln reads up to version {}; use a newer Kiln",
         header.version, kVersion);
  }
  require(header.version > 0 && header.checksum == checksum_of(bytes) &&
              header.manifest_size <= bytes.size() - sizeof header,
          "the bundle is damaged or cut short; copy or export it again");
  return header;
}

}  // namespace

std::vector<std::byte> encode_bundle(const BundleContents& contents) {
  Json operations = Json::array();
  for (const BundledOperation& each : contents.operations) operations.push_back(json_of(each));
  const std::string manifest = io::print_json(
      {{"target", Json::parse(contents.target.to_json())}, {"operations", operations}});

  std::vector<std::byte> bytes(sizeof(Header) + manifest.size());
  std::memcpy(&bytes[sizeof(Header)], manifest.data(), manifest.size());
  for (const BundledOperation& operation : contents.operations) {
    for (const ops::SizeClass& each : operation.plan.classes) {
      for (const ops::Program& program : each.stages) {
        bytes.insert(bytes.end(), program.bundled_code->begin(), program.bundled_code->end());
      }
    }
  }
  Header header{kMagic, kVersion, 0, manifest.size()};
  std::memcpy(bytes.data(), &header, sizeof header);
  header.checksum = checksum_of(bytes);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

BundleContents decode_bundle(std::span<const std::byte> bytes) {
  const Header header = read_header(bytes);
  const std::span<const std::byte> body = bytes.subspan(sizeof header);
  const Json json = io::parse_json_object(
      kSubject, {reinterpret_cast<const char*>(body.data()), header.manifest_size});
  const JsonNode manifest(json, kSubject);

  BundleContents contents{Target::from_json(io::print_json(manifest["target"].value())), {}};
  std::span<const std::byte> rest = body.subspan(header.manifest_size);
  for (const JsonNode& operation : manifest["operations"].items()) {
    contents.operations.push_back(read_operation(operation, header.version, rest));
  }
  require(rest.empty(), "the bundle has {} bytes that belong to no kernel", rest.size());
  return contents;
}

}  // namespace kiln::runtime
