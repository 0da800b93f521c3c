// The residual stream is kept divided by the embedding's multiplier. The norms and the branches
// make up for that, so no step only scales.

#include "tools/decoder/network.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "kiln/shard.h"

#include "tools/decoder/refuse.h"

namespace kiln::decoder {
namespace {

Weights quantized(const Weights& weights, const std::optional<QuantizeOptions>& how) {
  const WeightType& type = weights.type();
  const std::map<Encoding, DType> floats = {
      {Encoding::F16, DType::F16}, {Encoding::BF16, DType::BF16}, {Encoding::F32, DType::F32}};
  const auto dtype = floats.find(type.format.encoding);
  if (!how || dtype == floats.end()) return weights;
  // As one matrix, all experts get the same type of scales.
  const Weights whole =
      Weights::quantize(weights.codes().data(), dtype->second, type.experts * type.n, type.k, *how);
  std::map<std::string_view, std::span<const std::byte>> arrays;
  for (const WeightArray& array : whole.type().arrays())
    arrays[array.name] = whole.array(array.name);
  return type.experts == 1
             ? whole
             : Weights::from_arrays({type.n, type.k, whole.type().format, type.experts}, arrays);
}

struct Linear {
  std::string name;
  Weights weights;
  std::vector<float> bias;  // Empty if there is none.
};

// Nothing unless the parts agree in their format, and in having a bias.
std::optional<Linear> concatenated(std::span<const Linear> parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<Weights> matrices;
  std::vector<float> bias;
  for (const Linear& part : parts) {
    if (part.bias.empty() != parts[0].bias.empty()) return std::nullopt;
    matrices.push_back(part.weights);
    bias.insert(bias.end(), part.bias.begin(), part.bias.end());
  }
  try {
    return Linear{parts[0].name, concat_outputs(matrices), bias};
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Matrices that take the same x become one where they can. The longest run is tried first, so that
// each matrix is copied at most once.
std::vector<Linear> joined(const std::vector<Linear>& parts) {
  std::vector<Linear> runs;
  for (std::size_t first = 0, end = parts.size(); first < parts.size();) {
    if (const std::optional<Linear> run = concatenated({&parts[first], end - first})) {
      runs.push_back(*run);
      first = std::exchange(end, parts.size());
    } else {
      --end;
    }
  }
  return runs;
}

class Network {
 public:
  Network(Model& model, const Options& options, DType dtype,
          const std::function<void(const Step&)>& take)
      : model_(model), options_(options), dtype_(dtype), take_(take) {}

  void describe() {
    const bool has_own_head = model_.has("output.weight") || !c_.tied_head;
    const std::string head_name = has_own_head ? "output" : "token_embd";
    const std::string table_name =
        model_.has("token_embd.weight") || !c_.tied_head ? "token_embd" : head_name;
    const auto eight_bits =
        options_.quantize ? std::optional(QuantizeOptions{.bits = 8, .group = 64}) : std::nullopt;
    const WeightType table = embed(linear(table_name, {}, c_.hidden, eight_bits));
    for (std::int64_t layer = 0; layer < c_.layers; ++layer) {
      block_ = fmt::format("blk.{}.", layer);
      attend(layer);
      model_.has(block_ + "ffn_gate_inp.weight") ? mix_experts(layer) : feed_forward();
    }
    block_.clear();
    const Slot logits{kLogits};
    Step head = head_name == table_name
                    ? product(table, {table_name}, stream_, logits)
                    : product(linear(head_name, table.n, c_.hidden, eight_bits), stream_, logits);
    std::get<Gemm>(head.op).output_dtype = DType::F32;
    head.operands["alpha"] = 1 / c_.logits_divisor;
    head.last_row_only = true;
    take_(normed(std::move(head), "output_norm"));
    take_({Argmax{.cols = table.n, .maximum = true},
           {{"x", logits}, {"ids", Slot{kChoice, 2}}, {"maximum", Slot{kChoice, 2, 1}}},
           /*last_row_only=*/true});
    model_.check_all_read();
  }

 private:
  WeightType embed(const Linear& table) {
    if (!table.bias.empty()) throw unsupported("'{}' is the embedding, but has a bias", table.name);
    take_({Embedding{table.weights.type(), dtype_},
           {{"x", Slot{kTokens, 2}},
            {"weights", Packed{table.name, table.weights}},
            {"y", stream_}}});
    return table.weights.type();
  }

  void attend(std::int64_t layer) {
    const std::int64_t q = c_.heads * c_.head_size;
    const std::int64_t kv = c_.kv_heads * c_.head_size;
    const auto qkv = [&](std::int64_t col) { return Slot{"qkv", q + 2 * kv, col}; };
    project(joined({linear("attn_q", q), linear("attn_k", kv), linear("attn_v", kv)}), "attn_norm",
            qkv(0));
    Step step{Attention{.heads = c_.heads,
                        .kv_heads = c_.kv_heads,
                        .head_size = c_.head_size,
                        .context = context_,
                        .dtype = dtype_,
                        .cache_dtype = options_.cache_dtype,
                        .rotary = c_.head_size,
                        .interleaved = c_.interleaved,
                        .qk_norm = c_.qk_norm,
                        .window = c_.windows[layer],
                        .sinks = c_.sinks},
              {{"x", qkv(0)},
               {"k", qkv(q)},
               {"v", qkv(q + kv)},
               {"y", Slot{"attended"}},
               {"position", Slot{kTokens, 2, 1}},
               {"keys", Slot{block_ + "keys"}},
               {"values", Slot{block_ + "values"}},
               {"rotation", Slot{.name = "rotation",
                                 .contents = layer == 0 ? rotation() : std::vector<float>{}}},
               {"epsilon", c_.epsilon}}};
    if (c_.attention_scale) step.operands["scale"] = *c_.attention_scale;
    if (c_.sinks) step.operands["sinks"] = constant("attn_sinks.weight", c_.heads);
    if (c_.qk_norm) {
      step.operands["q_norm"] = constant("attn_q_norm.weight", c_.head_size);
      step.operands["k_norm"] = constant("attn_k_norm.weight", c_.head_size);
    }
    take_(step);
    add_to_stream("attn_output", {"attended"}, q);
  }

  void feed_forward() {
    const Formula activation = Formula::named(c_.activation);
    const Linear gate = linear("ffn_gate", {});
    const std::int64_t width = gate.weights.type().n;
    const std::vector<Linear> parts = joined({gate, linear("ffn_up", width)});
    const Slot wide{fmt::format("wide{}", width)};
    if (parts.size() == 1) {
      Step step = product(parts[0], stream_, wide);
      std::get<Gemm>(step.op).activation = activation;
      take_(normed(std::move(step), "ffn_norm"));
    } else {
      const Slot both{wide.name + " and gate", 2 * width};
      project(parts, "ffn_norm", both);
      take_({Activation{activation, 2 * width, dtype_}, {{"x", both}, {"y", wide}}});
    }
    add_to_stream("ffn_down", wide, width);
  }

  void mix_experts(std::int64_t layer) {
    auto [op, weights] = model_.read_experts(layer);
    const Slot scores{fmt::format("scores{}", op.up.experts)};
    Step router =
        product(linear("ffn_gate_inp", op.up.experts, c_.hidden, std::nullopt), stream_, scores);
    std::get<Gemm>(router.op).output_dtype = DType::F32;
    std::get<Gemm>(router.op).int8_activations = false;
    take_(normed(std::move(router), "ffn_norm"));
    take_({Route{.experts = op.up.experts, .top_k = c_.top_k, .renormalize = c_.renormalize},
           {{"x", scores},
            {"ids", Slot{"ids"}},
            {"routing", Slot{"routing"}},
            {"scale", branch_scale_}}});

    if (op.up.k != c_.hidden || op.down.n != c_.hidden || !op.activation.gated())
      throw invalid("the experts of layer {} do not fit the model's config", layer);
    Step step{.op = {},
              .operands = {{"x", stream_},
                           {"ids", Slot{"ids"}},
                           {"routing", Slot{"routing"}},
                           {"residual", stream_},
                           {"y", stream_}}};
    const auto stack = [&](const char* name, const Weights& stored, const char* bias_name,
                           const std::vector<float>& bias) {
      const Weights own = quantized(stored, options_.quantize);
      step.operands[name] = Packed{block_ + name, own};
      if (!bias.empty())
        step.operands[bias_name] = Slot{.name = block_ + bias_name, .contents = bias};
      return own.type();
    };
    op.up = stack("up", weights.up, "up_bias", weights.up_bias);
    op.down = stack("down", weights.down, "down_bias", weights.down_bias);
    if (weights.gate) {
      op.gate = stack("gate", *weights.gate, "gate_bias", weights.gate_bias);
    } else {
      op.pairing = op.pairing.value_or(op.activation.pairing());
    }
    op.activation = Formula::named(c_.activation);
    op.top_k = c_.top_k;
    op.dtype = dtype_;
    op.x_scale = op.rms_norm = op.residual = op.gemm = true;
    op.int8_activations = options_.int8_activations;
    step.op = op;
    take_(normed(std::move(step), "ffn_norm"));
  }

  // Multiplies the normed stream by each part. The results lie side by side in `y`.
  void project(const std::vector<Linear>& parts, const std::string& norm, Slot y) {
    for (const Linear& part : parts) {
      take_(normed(product(part, stream_, y), norm));
      y.first_col += part.weights.type().n;
    }
  }

  void add_to_stream(const std::string& name, const Slot& x, std::int64_t width) {
    Linear layer = linear(name, c_.hidden, width, options_.quantize);
    for (float& each : layer.bias) each *= branch_scale_;
    Step step = product(layer, x, stream_);
    std::get<Gemm>(step.op).residual = true;
    step.operands.insert({{"residual", stream_}, {"alpha", branch_scale_}});
    take_(step);
  }

  Step product(const WeightType& type, const Packed& weights, const Slot& x, const Slot& y) const {
    return {Gemm{{.weights = type, .dtype = dtype_, .int8_activations = options_.int8_activations}},
            {{"x", x}, {"weights", weights}, {"y", y}}};
  }

  Step product(const Linear& layer, const Slot& x, const Slot& y) const {
    Step step = product(layer.weights.type(), {layer.name, layer.weights}, x, y);
    std::get<Gemm>(step.op).bias = !layer.bias.empty();
    if (!layer.bias.empty())
      step.operands["bias"] = Slot{.name = layer.name + ".bias", .contents = layer.bias};
    return step;
  }

  Step normed(Step step, const std::string& norm) {
    if (auto* const op = std::get_if<Gemm>(&step.op)) op->rms_norm = op->x_scale = true;
    step.operands["x_scale"] = constant(norm + ".weight", c_.hidden);
    step.operands["epsilon"] = c_.epsilon / (c_.embedding_multiplier * c_.embedding_multiplier);
    return step;
  }

  std::vector<float> rotation() {
    const auto pairs = std::ssize(c_.frequencies);
    const std::vector<float> divisors = model_.has("rope_freqs.weight")
                                            ? read("rope_freqs.weight", 1, pairs).dequantize()
                                            : std::vector<float>(pairs, 1);
    std::vector<float> table(context_ * 2 * pairs);
    for (std::int64_t position = 0; position < context_; ++position) {
      for (std::int64_t i = 0; i < pairs; ++i) {
        const double angle = static_cast<double>(position) * c_.frequencies[i] / divisors[i];
        table[position * 2 * pairs + i] = static_cast<float>(c_.amplitude * std::cos(angle));
        table[position * 2 * pairs + pairs + i] =
            static_cast<float>(c_.amplitude * std::sin(angle));
      }
    }
    return table;
  }

  Linear linear(const std::string& name, std::optional<std::int64_t> n) {
    return linear(name, n, c_.hidden, options_.quantize);
  }

  Linear linear(const std::string& name, std::optional<std::int64_t> n, std::int64_t k,
                const std::optional<QuantizeOptions>& how) {
    Linear layer{block_ + name, quantized(read(block_ + name + ".weight", n, k), how), {}};
    if (model_.has(layer.name + ".bias"))
      layer.bias = constant(name + ".bias", layer.weights.type().n).contents;
    return layer;
  }

  Slot constant(const std::string& name, std::int64_t size) {
    return {.name = block_ + name, .contents = read(block_ + name, 1, size).dequantize()};
  }

  Weights read(const std::string& name, std::optional<std::int64_t> n, std::int64_t k) {
    Weights weights = model_.read(name);
    const WeightType& type = weights.type();
    if (type.n != n.value_or(type.n) || type.k != k || type.experts != 1)
      throw invalid("'{}' is {} x {}, but the model's config makes it {} x {}", name, type.n,
                    type.k, n.value_or(type.n), k);
    return weights;
  }

  Model& model_;
  const Config& c_ = model_.config;
  const Options& options_;
  DType dtype_;
  const std::function<void(const Step&)>& take_;
  std::int64_t context_ =
      options_.context.value_or(std::min<std::int64_t>(c_.most_positions, 4096));
  float branch_scale_ = c_.residual_multiplier / c_.embedding_multiplier;
  Slot stream_{"stream"};
  std::string block_;  // Starts the names of the current layer.
};

}  // namespace

void describe(Model& model, const Options& options, const Target& target,
              const std::function<void(const Step&)>& take) {
  const Config& config = model.config;
  if (options.context && (*options.context < 1 || *options.context > config.most_positions))
    throw invalid("the context is {}, but must be from 1 to the model's {} positions",
                  *options.context, config.most_positions);
  const DType usual = target.is_cpu() ? DType::F32 : config.prefers_bf16 ? DType::BF16 : DType::F16;
  Network(model, options, options.dtype.value_or(usual), take).describe();
}

}  // namespace kiln::decoder
