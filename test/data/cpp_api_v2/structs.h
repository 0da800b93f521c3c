#pragma once

// The fields that version 2 adds: their names, order, types and defaults.

#include "test/data/cpp_api_v1/structs.h"

namespace guard::v2 {

inline void check_new_structs() {
  using enum DType;
  Floats memory(32);
  float* const p = memory.data();
  std::array<std::int32_t, 32> integers{};
  std::int32_t* const ids = integers.data();
  const Formula relu = Formula::named("relu");
  const auto type = [](int n) { return WeightType{n, 3}; };
  FIELDS(Argmax, (cols, kBig + 0, 0), (dtype, BF16, F32), (maximum, true, false));
  FIELDS(ArgmaxArgs, (rows, kBig + 0, 1), (x, p + 1, nullptr), (ids, ids + 2, nullptr),
         (maximum, p + 3, nullptr), (x_stride, kBig + 4, 0), (ids_stride, kBig + 5, 0),
         (maximum_stride, kBig + 6, 0));
  FIELDS(Attention, (heads, kBig + 0, 0), (kv_heads, kBig + 1, 0), (head_size, kBig + 2, 0),
         (context, kBig + 3, 0), (dtype, BF16, F16), (cache_dtype, BF16, {}),
         (sequences, kBig + 6, 1), (pages, kBig + 7, {}), (page_size, kBig + 8, {}),
         (rotary, kBig + 9, {}), (interleaved, true, false), (qk_norm, true, false),
         (window, kBig + 12, {}), (sinks, true, false), (soft_cap, true, false));
  FIELDS(AttentionArgs, (rows, kBig + 0, 1), (x, p + 1, nullptr), (k, p + 2, nullptr),
         (v, p + 3, nullptr), (y, p + 4, nullptr), (position, ids + 5, nullptr),
         (keys, p + 6, nullptr), (values, p + 7, nullptr), (sequence, ids + 8, nullptr),
         (page_table, ids + 9, nullptr), (rotation, p + 10, nullptr), (q_norm, p + 11, nullptr),
         (k_norm, p + 12, nullptr), (sinks, p + 13, nullptr), (scale, 14.5F, {}), (cap, 15.5F, 50),
         (epsilon, 16.5F, 1e-6F), (key_scale, 17.5F, 1), (value_scale, 18.5F, 1),
         (x_stride, kBig + 19, 0), (k_stride, kBig + 20, 0), (v_stride, kBig + 21, 0),
         (y_stride, kBig + 22, 0), (position_stride, kBig + 23, 0),
         (sequence_stride, kBig + 24, 0));
  FIELDS(Embedding, (weights, type(1), {}), (dtype, BF16, F16));
  FIELDS(EmbeddingArgs, (rows, kBig + 0, 1), (x, ids + 1, nullptr), (weights, p + 2, nullptr),
         (y, p + 3, nullptr), (x_stride, kBig + 4, 0), (y_stride, kBig + 5, 0),
         (expert, kBig + 6, 0));
  FIELDS(Experts, (up, type(1), {}), (down, type(2), {}), (top_k, kBig + 2, 0), (dtype, BF16, F16),
         (activation, relu, Formula::named("swiglu")), (pairing, Pairing::Interleaved, {}),
         (gate, type(7), {}), (up_bias, true, false), (down_bias, true, false),
         (routing_on_input, true, false), (x_scale, true, false), (rms_norm, true, false),
         (residual, true, false), (global_experts, kBig + 13, {}), (output_dtype, BF16, {}),
         (int8_activations, true, false), (gemm, true, false));
  FIELDS(ExpertsArgs, (rows, kBig + 0, 1), (x, p + 1, nullptr), (ids, ids + 2, nullptr),
         (routing, p + 3, nullptr), (gate, p + 4, nullptr), (up, p + 5, nullptr),
         (down, p + 6, nullptr), (y, p + 7, nullptr), (gate_bias, p + 8, nullptr),
         (up_bias, p + 9, nullptr), (down_bias, p + 10, nullptr), (x_scale, p + 11, nullptr),
         (epsilon, 12.5F, 1e-6F), (residual, p + 13, nullptr), (expert_map, ids + 14, nullptr),
         (parameters, memory, {}), (x_stride, kBig + 16, 0), (ids_stride, kBig + 17, 0),
         (routing_stride, kBig + 18, 0), (y_stride, kBig + 19, 0), (residual_stride, kBig + 20, 0));
  FIELDS(ExpertGemv, (weights, type(1), {}), (top_k, kBig + 1, 0), (dtype, BF16, F16),
         (x_per_slot, true, false), (bias, true, false), (activation, relu, {}),
         (global_experts, kBig + 6, {}), (output_dtype, BF16, {}), (int8_activations, true, false));
  FIELDS(ExpertGemvArgs, (rows, kBig + 0, 1), (x, p + 1, nullptr), (ids, ids + 2, nullptr),
         (weights, p + 3, nullptr), (y, p + 4, nullptr), (bias, p + 5, nullptr),
         (expert_map, ids + 6, nullptr), (parameters, memory, {}), (x_stride, kBig + 8, 0),
         (ids_stride, kBig + 9, 0), (y_stride, kBig + 10, 0));
  FIELDS(Norm, (cols, kBig + 0, 0), (dtype, BF16, F16), (x_scale, true, false),
         (x_residual, true, false));
  FIELDS(NormArgs, (rows, kBig + 0, 1), (x, p + 1, nullptr), (y, p + 2, nullptr),
         (x_stride, kBig + 3, 0), (y_stride, kBig + 4, 0), (x_scale, p + 5, nullptr),
         (epsilon, 6.5F, 1e-6F), (x_residual, p + 7, nullptr), (x_residual_stride, kBig + 8, 0),
         (x_sum, p + 9, nullptr), (x_sum_stride, kBig + 10, 0));
  FIELDS(Route, (experts, kBig + 0, 0), (top_k, kBig + 1, 0), (dtype, BF16, F32),
         (score, Score::Sigmoid, Score::Softmax), (bias, true, false), (renormalize, true, false),
         (groups, kBig + 6, 1), (top_groups, kBig + 7, 1));
  FIELDS(RouteArgs, (rows, kBig + 0, 1), (x, p + 1, nullptr), (ids, ids + 2, nullptr),
         (routing, p + 3, nullptr), (bias, p + 4, nullptr), (scale, 5.5F, 1),
         (x_stride, kBig + 6, 0), (ids_stride, kBig + 7, 0), (routing_stride, kBig + 8, 0));
  FIELDS(ExpertShard, (split, ExpertSplit::ByWidth, ExpertSplit::ByExpert), (rank, 3, 0),
         (ranks, 4, 1));
  FIELDS(TensorArgument, (data, p + 0, nullptr), (stride, kBig + 1, 0),
         (column_stride, kBig + 2, 1));
}

inline void check_grown_structs() {
  using enum DType;
  const WeightFormat format{4,     32, false, I8,   Encoding::Linear, {},
                            false, {}, 1,     kBig, kBig + 1,         kBig + 2};
  EXPECT(format.zero == 1 && format.super_group == kBig && format.scale_channels == kBig + 1);
  EXPECT(format.factor_channels == kBig + 2 && !WeightFormat{}.factor_channels);
  EXPECT(WeightFormat{}.super_group == 0 && WeightFormat{}.scale_channels == 1 &&
         !WeightFormat{}.zero);
  EXPECT(WeightType{1, 2, {}, kBig}.experts == kBig && WeightType{}.experts == 1);
  const QuantizeOptions options{8, 32, false, F8E8M0, Encoding::F8E4M3, kBig, true};
  EXPECT(options.scale_channels == kBig && options.all_codes && !QuantizeOptions{}.all_codes);
  float memory = 0;
  const LaunchOptions launch{nullptr, false, &memory, 4};
  EXPECT(launch.workspace == &memory && launch.workspace_size == 4);
  EXPECT(GemvArgs{.x_sum_stride = 1, .expert = kBig}.expert == kBig && GemvArgs{}.expert == 0);
  EXPECT(DequantizeArgs{nullptr, nullptr, 0, kBig}.expert == kBig);
  EXPECT(Gemv{.int8_activations = false, .gather_once = true}.gather_once && !Gemv{}.gather_once);
  EXPECT(Gemm{Gemv{.bias = true}}.bias && Score::SqrtSoftplus != Score::Softmax);
  EXPECT(parse_dtype("f8e8m0") == F8E8M0 && size_of(F8E8M0) == 1);
}

}  // namespace guard::v2
