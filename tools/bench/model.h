#pragma once

// Whole models on the reference decoder, by the host's clock.

#include <cstdint>
#include <memory>
#include <optional>

#include "tools/decoder/decoder.h"

namespace kiln::benchmark {

enum class ModelShape { Llama3, Llama3Q4KM, Qwen3Moe };

/// Random weights in the shape of Llama-3-8B or Qwen3-30B-A3B: int4 with an int8 head, or the types
/// that a Q4_K_M file has.
std::unique_ptr<decoder::Model> random_model(ModelShape shape);

// Both leave the decoder at the length that it had, and give a median in milliseconds.

/// Of a prompt of so many tokens.
double time_prompt(decoder::Decoder& decoder, std::int64_t tokens);
/// Of one token, from its id to the next id, over so many in a row.
double time_token(decoder::Decoder& decoder, std::int64_t tokens);

/// Feeds so many arbitrary tokens.
void fill_context(decoder::Decoder& decoder, std::int64_t tokens);

}  // namespace kiln::benchmark
