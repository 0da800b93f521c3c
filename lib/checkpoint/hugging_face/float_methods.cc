// fp8 as Transformers and vLLM read it, ModelOpt's exports, and gpt-oss.

#include <algorithm>

#include <fmt/format.h>

#include "lib/checkpoint/hugging_face/method.h"
#include "lib/checkpoint/names.h"

namespace kiln::checkpoint {
namespace {

constexpr FloatScheme kFp8ByTensor{8, kAllChannels, kPerChannel};
constexpr FloatScheme kFp8ByChannel{8, 1, kPerChannel};
constexpr FloatScheme kMxfp8{8, 1, 32};
constexpr FloatScheme kMxfp4{4, 1, 32};

constexpr std::array<std::string_view, 4> kScaleParts = {"weight_scale_inv", "weight_scale",
                                                         "qscale_weight", "scale"};

const io::StoredTensor& only_scales_of(const Module& module) {
  const io::StoredTensor* scales = nullptr;
  for (const std::string_view part : kScaleParts) {
    const io::StoredTensor* const found = module.find(part);
    if (found == nullptr) continue;
    require(scales == nullptr, "it has two tensors of scales, of which one is {}",
            io::quote(found->name));
    scales = found;
  }
  require(scales != nullptr, "it has codes, but none of the scales {}",
          fmt::join(kScaleParts, ", "));
  return *scales;
}

FloatScheme scheme_of_algorithm(const Config& settings) {
  const std::string name = settings.word({"quant_algo"}).value_or("");
  const std::optional<std::int64_t> group = settings.integer({"group_size"});
  if (name == "fp8") return kFp8ByTensor;
  if (name == "fp8_per_channel_per_token") return kFp8ByChannel;
  if (name == "fp8_pb_wo") return {8, group.value_or(128), group.value_or(128)};
  if (name == "mxfp8") return kMxfp8;
  if (name == "nvfp4" || name == "w4a16_nvfp4") return {4, 1, group.value_or(16), DType::F8E4M3};
  fail(ErrorCode::Unsupported,
       "it is quantised by ModelOpt as {}, but Kiln reads FP8, FP8_PER_CHANNEL_PER_TOKEN, "
       "FP8_PB_WO, MXFP8, NVFP4 and W4A16_NVFP4",
       io::quote(name));
}

PendingWeights open_model_opt_layer(const Module& module, const FloatScheme& scheme) {
  std::optional<float> factor;
  if (scheme.bits == 4 || module.find("weight_scale_2") != nullptr)
    factor = read_number(module.at("weight_scale_2"));
  return open_small_floats(module.matrix("weight"), module.at("weight_scale"), {&scheme, 1},
                           factor);
}

}  // namespace

Method fp8(const Config& config) {
  std::vector schemes = {kMxfp4};  // DeepSeek's experts.
  if (const auto size = config.integers({"weight_block_size"})) {
    require(size->size() == 2 && std::ranges::min(*size) >= 1,
            "its 'weight_block_size' must be two positive integers");
    schemes.push_back({8, size->front(), size->back()});
  } else if (config.word({"quant_method"}) == "mxfp8") {
    schemes.push_back(kMxfp8);
  } else {
    schemes.insert(schemes.end(), {kFp8ByTensor, kFp8ByChannel});
  }
  return {.format = "fp8",
          .marks = {"weight"},
          .other_parts = {kScaleParts.begin(), kScaleParts.end()},
          .shape = {},
          .open =
              [=](const Module& module) {
                return open_small_floats(module.matrix("weight"), only_scales_of(module), schemes);
              },
          .claims = has_small_codes,
          .stack_axes = 3};
}

Method model_opt(const Config& config) {
  Method method{.format = "ModelOpt",
                .marks = {"weight"},
                .other_parts = {"weight_scale", "weight_scale_2"},
                .shape = {},
                .open = {},
                .claims = has_small_codes,
                .stack_axes = 3};
  if (config.word({"quant_algo"}) != "mixed_precision") {
    method.open = [config](const Module& module) {
      return open_model_opt_layer(module, scheme_of_algorithm(config));
    };
    return method;
  }
  method.open = [layers =
                     config.object({"quantized_layers"}).objects_by_key()](const Module& module) {
    // The experts of a block may have one entry together.
    for (std::string_view name = module.name; !name.empty(); name = parent_of(name)) {
      const auto found = layers.find(name);
      if (found != layers.end())
        return open_model_opt_layer(module, scheme_of_algorithm(found->second));
    }
    fail(ErrorCode::InvalidArgument, "it has codes, but the config's 'quantized_layers' lack it");
  };
  return method;
}

// The blocks are [experts, N, K / 32, 16].
Method gpt_oss(const Config& /*config*/) {
  return {.format = "MXFP4",
          .marks = {"blocks"},
          .other_parts = {"scales"},
          .shape = {},
          .open =
              [](const Module& module) {
                const io::StoredTensor& blocks = module.at("blocks");
                require(blocks.shape.size() == 3 && blocks.shape[2] == 16,
                        "tensor {} has matrices of {}, but they must be [N, K / 32, 16]",
                        io::quote(blocks.name), io::format_shape(blocks.shape));
                return open_small_floats(blocks, module.at("scales"), {&kMxfp4, 1});
              },
          .stack_axes = 4,
          .separator = '_'};
}

}  // namespace kiln::checkpoint
