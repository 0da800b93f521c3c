#include "tools/bench/peers/cpu/suites.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "kiln/kernel.h"
#include "kiln/timing.h"

#include "tools/bench/method.h"
#include "tools/bench/routing.h"
#include "tools/conformance/conformance.h"
#include "tools/conformance/random.h"
#include "tools/conformance/reference.h"

namespace kiln::peers {
namespace {

using Floats = std::vector<float>;

constexpr std::int64_t kInputs = 4096;
constexpr std::int64_t kDistinctRows = 61;

Floats random_floats(std::int64_t count) {
  conformance::Random random(conformance::kDefaultSeed, "x");
  const auto block = random.matrix(1, conformance::kRandomPeriod, DType::F32).values;
  return conformance::repeat(Floats(block.begin(), block.end()), count);
}

std::string on_threads(std::string_view name, int threads) {
  return fmt::format("{}, {} thread{}", name, threads, threads == 1 ? "" : "s");
}

std::string in_capitals(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  return text;
}

// The first row of the product, in float64.
std::vector<double> first_row(const Weights& weights, const Floats& x) {
  std::vector<double> y(weights.type().n);
  for (std::int64_t n = 0; n < std::ssize(y); ++n) {
    const std::vector<double> channel = conformance::decode_channel(weights, n).values;
    y[n] = std::inner_product(channel.begin(), channel.end(), x.begin(), 0.0);
  }
  return y;
}

// Many rows are bound by arithmetic, wherever the weights come from.
std::int64_t passes_for(std::int64_t rows, std::int64_t copies) { return rows > 64 ? 1 : copies; }

void time_weights(const Plan& plan, const Ggml& ggml, const std::string& format, std::int64_t n,
                  const Report& report) {
  const std::int64_t k = kInputs;
  const Ggml::Quantized matrix = ggml.quantize(format, random_floats(kDistinctRows * k), n, k);
  const Weights& weights = matrix.weights;
  Gemm exact;
  exact.weights = weights.type();
  exact.dtype = DType::F32;
  Gemm rounded = exact;
  rounded.int8_activations = true;

  const Device host = Device::open(plan.device);
  const GemvKernel packer(host, exact, {.max_rows = 1});
  std::vector<std::byte> packed(packer.packed_size());
  packer.pack(weights, packed);
  const std::int64_t count = benchmark::copies_to_defeat_caches(host, std::ssize(packed));
  const benchmark::Copies copies(host, packed.size(), count);
  copies.fill(packed);
  const Ggml::Products products = ggml.load(matrix, count);
  const std::size_t source_bytes = std::min(matrix.blocks.size(), copies.size());
  const std::vector<double> expected = first_row(weights, random_floats(k));

  for (const int threads : plan.threads) {
    const Device device = Device::open(plan.device, {.threads = threads});
    const ReadKernel read(device);
    ggml.set_threads(threads);
    for (const std::int64_t rows : plan.rows) {
      const Floats x = random_floats(rows * k);
      Floats y(rows * n);
      const auto kiln = [&](const Gemm& op) -> Contender {
        const GemmKernel kernel(device, op, {.max_rows = rows});
        const Buffer workspace(device, kernel.workspace_size(rows));
        const auto run = [&, kernel, workspace](std::int64_t pass) {
          kernel.launch(
              {.rows = rows, .x = x.data(), .weights = copies.for_pass(pass), .y = y.data()},
              {.workspace = workspace.data(), .workspace_size = workspace.size()});
        };
        return {"Kiln", Role::Kiln, run, [&] { return y; }, op.int8_activations};
      };
      std::vector<Contender> contenders = {
          kiln(exact), kiln(rounded), {"read", Role::Limit, [&](std::int64_t pass) {
                                         read.launch(copies.for_pass(pass), source_bytes);
                                       }}};
      for (const Contender& peer : products(x)) contenders.push_back(peer);
      report({"cpu-gemv", on_threads(fmt::format("{} {}x{}", in_capitals(format), n, k), threads),
              rows, hold_contest(device, contenders, passes_for(rows, count), expected)});
    }
  }
}

// A layer of Qwen3-30B-A3B. One copy is larger than most caches, and each pass has other experts.
void time_mixture(const Plan& plan, const Ggml& ggml, const std::string& format,
                  const Report& report) {
  constexpr std::int64_t kHidden = 2048;
  constexpr std::int64_t kWidth = 768;
  constexpr std::int64_t kExperts = 128;
  constexpr std::int64_t kTopK = 8;
  constexpr std::int64_t kTokensInReplay = 32;
  const auto stack = [&](std::int64_t n, std::int64_t k) {
    return ggml.quantize(format, random_floats(kDistinctRows * k), n, k, kExperts);
  };
  const Ggml::Quantized up = stack(2 * kWidth, kHidden);
  const Ggml::Quantized down = stack(kHidden, kWidth);
  const std::int64_t tokens = std::max(kTokensInReplay, std::ranges::max(plan.rows));
  const std::vector<std::int32_t> ids = benchmark::random_routing(tokens, kExperts, kTopK);
  const Floats routing = random_floats(tokens * kTopK);
  const Ggml::Products products = ggml.load_experts(up, down, kTopK, ids, routing);

  Experts op{up.weights.type(), down.weights.type(), kTopK, DType::F32};
  const ExpertsKernel packer(Device::open(plan.device), op, {.max_rows = 1});
  const Buffer packed_up = packer.upload(up.weights);
  const Buffer packed_down = packer.upload(down.weights);
  const auto first = [](const auto& values, std::int64_t count) {
    return conformance::Matrix{1, count, {values.begin(), values.begin() + count}};
  };
  const conformance::Inputs first_token{.tensors = {{"x", first(random_floats(kHidden), kHidden)},
                                                    {"ids", first(ids, kTopK)},
                                                    {"routing", first(routing, kTopK)}},
                                        .weights = {{"up", up.weights}, {"down", down.weights}}};
  const std::vector<double> expected =
      conformance::reference(op, first_token).at("y").values.values;

  for (const int threads : plan.threads) {
    const Device device = Device::open(plan.device, {.threads = threads});
    ggml.set_threads(threads);
    for (const std::int64_t rows : plan.rows) {
      const Floats x = random_floats(rows * kHidden);
      Floats y(x.size());
      std::vector<Contender> contenders;
      for (const bool int8 : {false, true}) {
        op.int8_activations = int8;
        const ExpertsKernel kernel(device, op, {.max_rows = rows});
        const auto workspace = std::make_shared<Buffer>(device, kernel.workspace_size(rows));
        const auto run = [&, kernel, workspace](std::int64_t pass) {
          kernel.launch({.rows = rows,
                         .x = x.data(),
                         .ids = &ids[pass * rows * kTopK],
                         .routing = routing.data(),
                         .up = packed_up.data(),
                         .down = packed_down.data(),
                         .y = y.data()},
                        {.workspace = workspace->data(), .workspace_size = workspace->size()});
        };
        contenders.push_back({"Kiln", Role::Kiln, run, [&] { return y; }, int8});
      }
      for (const Contender& peer : products(x)) contenders.push_back(peer);
      report({"cpu-experts", on_threads("Qwen3-30B-A3B " + in_capitals(format), threads), rows,
              hold_contest(device, contenders, tokens / rows, expected)});
    }
  }
}

}  // namespace

void time_experts(const Plan& plan, const Ggml& ggml, const Report& report) {
  for (const std::string& format : plan.formats) time_mixture(plan, ggml, format, report);
}

void time_gemvs(const Plan& plan, const Ggml& ggml, const Report& report) {
  for (const std::string& format : plan.formats) {
    for (const std::int64_t n : plan.channels) time_weights(plan, ggml, format, n, report);
  }
}

void time_swiglu(const Plan& plan, const Ggml& ggml, const Report& report) {
  constexpr std::int64_t kRows = 4096;
  constexpr std::int64_t kWidth = 14336;
  const Floats x = random_floats(kRows * 2 * kWidth);
  std::vector<double> expected(kWidth);
  for (std::int64_t i = 0; i < kWidth; ++i) {
    expected[i] = x[i] / (1 + std::exp(-double{x[i]})) * x[kWidth + i];
  }
  const Contender peer = ggml.swiglu(x, 2 * kWidth);

  Floats y(kRows * kWidth);
  for (const int threads : plan.threads) {
    const Device device = Device::open(plan.device, {.threads = threads});
    ggml.set_threads(threads);
    const auto kiln = [&](const Formula& formula) {
      const ActivationKernel kernel(device, {formula, 2 * kWidth, DType::F32});
      return [&, kernel](std::int64_t /*pass*/) {
        kernel.launch({.rows = kRows, .x = x.data(), .y = y.data()});
      };
    };
    // One addition for each output moves the same bytes, and costs nothing beside that.
    const std::vector<Contender> contenders = {
        {"Kiln", Role::Kiln, kiln(Formula::named("swiglu")), [&] { return y; }},
        {"copy", Role::Limit, kiln(Formula::parse("gate + up"))},
        peer};
    report({"cpu-swiglu", on_threads("f32", threads), kRows,
            hold_contest(device, contenders, 1, expected)});
  }
}

}  // namespace kiln::peers
