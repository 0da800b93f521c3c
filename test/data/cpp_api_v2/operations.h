#pragma once

// Launches of the operations that version 2 adds, against references in double.

#include <bit>

#include "test/data/cpp_api_v1/check.h"

namespace guard::v2 {

using Ids = std::vector<std::int32_t>;
constexpr int kManyRows = 70;  // Enough for a `Gemm` to take kernels of its own.

// Makes kernels and launches them, and lists the operations for a bundle.
struct Host {
  template <typename Kernel, typename Op>
  Kernel make(const Op& op, std::int64_t rows) {
    operations.emplace_back(op);
    CompileOptions bounded = options;
    bounded.max_rows = rows;
    return {device, op, bounded};
  }

  template <typename Op>
  void launch(const KernelFor<Op>& kernel, const typename Op::Args& args) const {
    const Buffer workspace(device, kernel.workspace_size(args.rows));
    kernel.launch(args, {.workspace = workspace.data(), .workspace_size = workspace.size()});
    device.synchronize();
  }

  // It lasts as long as the host.
  template <typename T>
  T* hold(const std::vector<T>& values) {
    return static_cast<T*>(held.emplace_back(to_device(device, values)).data());
  }

  template <typename T>
  std::vector<T> read(const T* data, int count) const {
    std::vector<T> values(count);
    device.copy(values.data(), data, count * sizeof(T), CopyKind::DeviceToHost);
    return values;
  }

  Device device;
  CompileOptions options{};
  std::vector<Operation> operations{};
  std::vector<Buffer> held{};
};

inline double dot(const float* a, const float* b, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

// Matrices of plain floats, one after another.
inline Weights stack_of(const Floats& values, int experts, int n, int k) {
  std::vector<Weights> parts;
  parts.reserve(experts);
  for (int e = 0; e < experts; ++e)
    parts.push_back(Weights::dense(&values[e * n * k], DType::F32, n, k));
  return stack_experts(parts);
}

inline void check_gemm(Host& host) {
  const Layer layer;
  const auto kernel = host.make<GemmKernel>(Gemm{{layer.type, DType::F32}}, kManyRows);
  const Floats x = sample(kManyRows * kK, 1);
  float* const y = host.hold(Floats(kManyRows * kN));
  const Buffer packed = kernel.upload(layer.weights());
  host.launch(kernel, {kManyRows, host.hold(x), packed.data(), nullptr, y});
  EXPECT(near(host.read(y, kManyRows * kN), layer.times(x)));
}

// In bf16, which tensor cores take. Every weight and input is exact in it.
inline void check_narrow_gemm(Host& host) {
  const Floats matrix = tabulate(kN * kK, [](int i) { return i % kK == 0 ? 7 : i * i % 15 - 7; });
  const Weights weights = Weights::quantize(matrix.data(), DType::F32, kN, kK);
  const Gemv op{.weights = weights.type(), .dtype = DType::BF16, .output_dtype = DType::F32};
  const auto kernel = host.make<GemmKernel>(Gemm{op}, kManyRows);
  const Floats x = sample(kManyRows * kK, 2);
  std::vector<std::uint16_t> narrow;
  for (const float value : x) narrow.push_back(std::bit_cast<std::uint32_t>(value) >> 16);
  float* const y = host.hold(Floats(kManyRows * kN));
  const Buffer packed = kernel.upload(weights);
  host.launch(kernel, {kManyRows, host.hold(narrow), packed.data(), nullptr, y});
  EXPECT(near(host.read(y, kManyRows * kN), tabulate(kManyRows * kN, [&](int i) {
                return dot(&x[i / kN * kK], &matrix[i % kN * kK], kK);
              })));
}

inline void check_norm_in_a_graph(Host& host) {
  const auto kernel = host.make<NormKernel>(Norm{kK, DType::F32, true, true}, 1);
  const Floats x = sample(kK, 1);
  const Floats scale = sample(kK, 2);
  float* const y = host.hold(Floats(kK));
  float* const stream = host.hold(Floats(kK));
  const NormArgs args{.x = host.hold(x),
                      .y = y,
                      .x_scale = host.hold(scale),
                      .epsilon = 0.25,
                      .x_residual = stream,
                      .x_sum = stream};
  const Graph graph(host.device, [&] { kernel.launch(args); });
  graph.launch();
  graph.launch(nullptr);
  const double rms = std::sqrt(4 * dot(x.data(), x.data(), kK) / kK + 0.25);
  EXPECT(near(host.read(stream, kK), tabulate(kK, [&](int i) { return 2 * x[i]; })));
  EXPECT(near(host.read(y, kK), tabulate(kK, [&](int i) { return 2 * x[i] / rms * scale[i]; })));
}

inline void check_selections(Host& host) {
  const float* const x = host.hold(Floats{1, 3, 0, 2});
  std::int32_t* const ids = host.hold(Ids(2));
  float* const values = host.hold(Floats(2));
  host.launch(host.make<ArgmaxKernel>(Argmax{4, DType::F32, true}, 1), {1, x, ids, values});
  EXPECT(host.read(ids, 1) == Ids{1} && host.read(values, 1) == Floats{3});

  const auto route =
      host.make<RouteKernel>(Route{.experts = 4, .top_k = 2, .renormalize = true}, 1);
  host.launch(route, {.x = x, .ids = ids, .routing = values, .scale = 2});
  const float first = 2 / (1 + std::exp(-1.0F));
  EXPECT(host.read(ids, 2) == Ids{1, 3} && near(host.read(values, 2), {first, 2 - first}));

  const Layer layer;
  const auto embedding = host.make<EmbeddingKernel>(Embedding{layer.type, DType::F32}, 1);
  const Buffer packed = embedding.upload(layer.weights());
  float* const y = host.hold(Floats(kK));
  host.launch(embedding, {1, ids, packed.data(), y});
  EXPECT(near(host.read(y, kK), {&layer.matrix[kK], &layer.matrix[2 * kK]}));
}

inline void check_attention(Host& host) {
  constexpr int kSize = 16;
  const auto kernel = host.make<AttentionKernel>(
      Attention{.heads = 1, .kv_heads = 1, .head_size = kSize, .context = 4, .dtype = DType::F32},
      2);
  const Floats q = sample(2 * kSize, 1);
  const Floats k = sample(2 * kSize, 2);
  const Floats v = sample(2 * kSize, 3);
  float* const y = host.hold(Floats(2 * kSize));
  float* const keys = host.hold(Floats(4 * kSize));
  host.launch(kernel, {2, host.hold(q), host.hold(k), host.hold(v), y, host.hold(Ids{0, 1}), keys,
                       host.hold(Floats(4 * kSize))});
  const double lead = (dot(&q[kSize], &k[kSize], kSize) - dot(&q[kSize], k.data(), kSize)) / 4;
  const double second = 1 / (1 + std::exp(-lead));
  EXPECT(host.read(keys, 2 * kSize) == k);
  EXPECT(near(host.read(y, 2 * kSize), tabulate(2 * kSize, [&](int i) {
                return i < kSize ? v[i] : (1 - second) * v[i - kSize] + second * v[i];
              })));
}

inline void check_experts(Host& host, int rows, bool gemm) {
  constexpr int kExperts = 3;
  const auto small = [](int count, int seed) {
    return tabulate(count, [=](int i) { return (i * i % 37 + seed * i) % 17 / 64.0 - 0.125; });
  };
  const Floats up = small(kExperts * 2 * kN * kK, 1);
  const Floats down = small(kExperts * kK * kN, 2);
  const ExpertWeights weights{stack_of(up, kExperts, 2 * kN, kK), stack_of(down, kExperts, kK, kN)};
  const Floats x = sample(rows * kK, 3);
  const Floats routing = sample(rows * 2, 4);
  Ids ids(rows * 2);
  for (int slot = 0; slot < rows * 2; ++slot) ids[slot] = (slot * slot / 3 + slot) % kExperts;
  const Floats hidden = tabulate(rows * 2 * kN, [&](int i) {
    const float* const gate = &up[(ids[i / kN] * 2 * kN + i % kN) * kK];
    const float* const own = &x[i / kN / 2 * kK];
    return swish(dot(own, gate, kK)) * dot(own, gate + kN * kK, kK);
  });

  const Experts op{.up = weights.up.type(),
                   .down = weights.down.type(),
                   .top_k = 2,
                   .dtype = DType::F32,
                   .gemm = gemm};
  const auto kernel = host.make<ExpertsKernel>(op, rows);
  const Buffer packed_up = kernel.upload(weights.up);
  const Buffer packed_down = kernel.upload(weights.down);
  EXPECT(kernel.packed_size_of(op.up) == packed_up.size() && op.y_dtype() == DType::F32);
  float* const y = host.hold(Floats(rows * kK));
  host.launch(kernel, {rows, host.hold(x), host.hold(ids), host.hold(routing), nullptr,
                       packed_up.data(), packed_down.data(), y});
  EXPECT(near(host.read(y, rows * kK), tabulate(rows * kK, [&](int i) {
                double sum = 0;
                for (const int slot : {i / kK * 2, i / kK * 2 + 1})
                  sum += routing[slot] *
                         dot(&hidden[slot * kN], &down[(ids[slot] * kK + i % kK) * kN], kN);
                return sum;
              })));
  if (gemm) return;

  const auto projection = host.make<ExpertGemvKernel>(
      ExpertGemv{.weights = op.up, .top_k = 2, .dtype = DType::F32, .activation = op.activation},
      rows);
  const Buffer packed = projection.upload(weights.up);
  host.launch(projection, {rows, host.hold(x), host.hold(ids), packed.data(), y});
  EXPECT(near(host.read(y, rows * 2 * kN), hidden));

  const ExpertShard part{ExpertSplit::ByExpert, 2, 3};
  EXPECT(shard_experts(op, part).global_experts == kExperts);
  const ExpertWeights own = shard_experts(op, weights, part);
  EXPECT(own.expert_map == Ids{-1, -1, 0} && !own.gate && own.gate_bias.empty());
  EXPECT(own.up_bias.empty() && own.down_bias.empty());
  EXPECT(own.down.dequantize() ==
         select_experts(weights.down, std::array<std::int64_t, 1>{2}).dequantize());
}

inline void check_operations(Host& host) {
  check_gemm(host);
  check_narrow_gemm(host);
  check_norm_in_a_graph(host);
  check_selections(host);
  check_attention(host);
  check_experts(host, 3, false);
  check_experts(host, kManyRows, true);
}

}  // namespace guard::v2
