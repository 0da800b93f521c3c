#include "tools/decoder/decoder.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <malloc.h>

#include "tools/decoder/refuse.h"

namespace kiln::decoder {
namespace {

// Both round to nearest. Not every compiler has these types.

std::uint16_t f16_bits(float value) {
  const float magnitude = std::fmin(std::abs(value), 0x1p16F);
  const int exponent = std::max(std::ilogb(magnitude), -14);
  const auto significand = std::lrint(std::ldexp(magnitude, 10 - exponent));
  return (value < 0 ? 0x8000 : 0) + ((exponent + 14) << 10) + significand;
}

std::uint16_t bf16_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

Buffer upload_floats(const Device& device, std::span<const float> values, DType dtype) {
  if (dtype == DType::F32) return {device, std::as_bytes(values)};
  std::vector<std::uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(), dtype == DType::F16 ? f16_bits : bf16_bits);
  return {device, std::as_bytes(std::span(halves))};
}

}  // namespace

CompileOptions options_for(const Step& step, CompileOptions options) {
  options.max_rows = step.last_row_only ? 1 : kPromptRows;
  options.overlap = true;
  return options;
}

Decoder::Decoder(const Device& device, Model& model, const Options& options,
                 const CompileOptions& compile)
    : device_(device) {
  describe(model, options, device.target(), [&](const Step& step) {
    malloc_trim(0);  // What loading has freed lies between the weights, and would stay resident.
    bind(step, compile);
  });
  std::size_t size = 1;
  for (const BoundStep& step : steps_)
    size = std::max(size, step.kernel.workspace_size(step.last_row_only ? 1 : kPromptRows));
  workspace_.emplace(device, size);
  one_token_.emplace(device, [&] { launch(1); });
  device.synchronize();
}

void Decoder::bind(const Step& step, const CompileOptions& compile) {
  const CompileOptions options = options_for(step, compile);
  const std::string key = fmt::format("{} {}", options.max_rows, to_json(step.op));
  BoundStep bound{kernels_.try_emplace(key, device_, step.op, options).first->second,
                  {},
                  step.last_row_only,
                  0};
  for (const auto& [name, value] : step.operands) {
    const OperandInfo& operand =
        *std::ranges::find(bound.kernel.operands(), name, &OperandInfo::name);
    if (const auto* const slot = std::get_if<Slot>(&value)) {
      bound.arguments.push_back({name, place(*slot, operand, options.max_rows)});
      if (name == "x" && slot->name != kLogits)
        bound.x_row_bytes = operand.cols * size_of(operand.dtype);
    } else if (const auto* const packed = std::get_if<Packed>(&value)) {
      if (packed->weights) buffers_.emplace(packed->name, bound.kernel.upload(*packed->weights));
      bound.arguments.push_back({name, TensorArgument{buffers_.at(packed->name).data()}});
    } else {
      bound.arguments.push_back({name, std::get<float>(value)});
    }
  }
  if (const auto* const attention = std::get_if<Attention>(&step.op)) context_ = attention->context;
  if (const auto* const argmax = std::get_if<Argmax>(&step.op)) vocabulary_ = argmax->cols;
  steps_.push_back(std::move(bound));
}

TensorArgument Decoder::place(const Slot& slot, const OperandInfo& operand, std::int64_t rows) {
  const std::size_t element = size_of(operand.dtype);
  if (!buffers_.contains(slot.name)) {
    const std::int64_t count =
        (operand.rows == kEachRow ? rows : operand.rows) * std::max(slot.stride, operand.cols);
    buffers_.emplace(slot.name, slot.contents.empty()
                                    ? Buffer(device_, count * element)
                                    : upload_floats(device_, slot.contents, operand.dtype));
  }
  return {static_cast<std::byte*>(buffers_.at(slot.name).data()) + slot.first_col * element,
          slot.stride};
}

void Decoder::launch(std::int64_t rows) const {
  const LaunchOptions options{stream_.handle(), /*overlap=*/true, workspace_->data(),
                              workspace_->size()};
  for (BoundStep step : steps_) {
    if (step.last_row_only) {
      auto& x = std::get<TensorArgument>(
          std::ranges::find(step.arguments, "x", &NamedArgument::name)->value);
      x.data = static_cast<const std::byte*>(x.data) + (rows - 1) * step.x_row_bytes;
    }
    step.kernel.launch(step.last_row_only ? 1 : rows, step.arguments, {}, options);
  }
}

std::int32_t Decoder::feed(std::span<const std::int32_t> tokens) {
  if (tokens.empty()) throw invalid("there are no tokens to feed");
  if (std::ssize(tokens) > context_ - length_)
    throw invalid("{} tokens after {} overflow the context of {}", tokens.size(), length_,
                  context_);
  std::vector<std::array<std::int32_t, 2>> rows;
  for (const std::int32_t id : tokens) {
    if (id < 0 || id >= vocabulary_)
      throw invalid("a token is {}, but must be from 0 to {}", id, vocabulary_ - 1);
    rows.push_back({id, static_cast<std::int32_t>(length_ + rows.size())});
  }
  has_logits_ = false;
  for (std::int64_t first = 0; first < std::ssize(rows); first += kPromptRows) {
    const std::int64_t count = std::min(std::ssize(rows) - first, kPromptRows);
    device_.copy_async(buffers_.at(kTokens).data(), &rows[first], count * sizeof rows[0],
                       CopyKind::HostToDevice, stream_.handle());
    count == 1 ? one_token_->launch(stream_.handle()) : launch(count);
  }
  struct {
    std::int32_t id;
    float logit;
  } choice{};
  device_.copy_async(&choice, buffers_.at(kChoice).data(), sizeof choice, CopyKind::DeviceToHost,
                     stream_.handle());
  stream_.synchronize();
  if (!std::isfinite(choice.logit))
    throw invalid("the logit of token {} is {}; if the dtype is f16, the model needs bf16 or f32",
                  choice.id, choice.logit);
  length_ += std::ssize(tokens);
  has_logits_ = true;
  return choice.id;
}

std::vector<float> Decoder::logits() const {
  if (!has_logits_) throw invalid("there are no logits until tokens are fed");
  std::vector<float> values(vocabulary_);
  buffers_.at(kLogits).read(std::as_writable_bytes(std::span(values)));
  return values;
}

void Decoder::rewind(std::int64_t length) {
  if (length < 0 || length > length_)
    throw invalid("the length is {}, but must be from 0 to {}", length, length_);
  has_logits_ = has_logits_ && length == length_;
  length_ = length;
}

}  // namespace kiln::decoder
