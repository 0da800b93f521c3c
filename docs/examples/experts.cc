// Routes one token through the first layer of experts of the checkpoint that the argument names.

#include <cmath>
#include <iostream>
#include <numeric>
#include <span>
#include <vector>

#include "kiln/kiln.h"

int main(int argc, char** argv) try {
  constexpr int kTopK = 2;
  if (argc != 2) throw std::invalid_argument("usage: experts CHECKPOINT");
  const char* const path = argv[1];
  const kiln::Device device = kiln::Device::open("auto");

  const kiln::Checkpoint model(path, kiln::WeightForm::Native);
  const std::string layer = model.expert_layers().at(0);
  kiln::Experts op = model.experts(layer);
  op.top_k = kTopK;
  op.dtype = kiln::DType::F32;
  const kiln::ExpertsKernel experts(device, op, {.max_rows = 1});
  const kiln::RouteKernel route(device, {.experts = op.up.experts, .top_k = kTopK});
  const kiln::ExpertWeights weights = model.expert_weights(layer);

  // A layer with biases or a separate gate would need those passed too.
  const kiln::Buffer up = experts.upload(weights.up);
  const kiln::Buffer down = experts.upload(weights.down);
  const kiln::Buffer workspace(device, experts.workspace_size(1));
  const auto ramp = [&](std::int64_t count) {
    std::vector<float> values(count);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 8) / 8;
    return kiln::Buffer(device, std::as_bytes(std::span(values)));
  };
  const kiln::Buffer x = ramp(op.up.k);
  const kiln::Buffer logits = ramp(op.up.experts);  // These stand for the router's product.
  const kiln::Buffer id_memory(device, kTopK * sizeof(std::int32_t));
  const kiln::Buffer routing_memory(device, kTopK * sizeof(float));
  auto* const ids = static_cast<std::int32_t*>(id_memory.data());
  auto* const routing = static_cast<float*>(routing_memory.data());
  const kiln::Buffer y(device, op.down.n * sizeof(float));

  route.launch({.x = logits.data(), .ids = ids, .routing = routing});
  experts.launch({.x = x.data(),
                  .ids = ids,
                  .routing = routing,
                  .up = up.data(),
                  .down = down.data(),
                  .y = y.data()},
                 {.workspace = workspace.data(), .workspace_size = workspace.size()});

  std::vector<float> result(op.down.n);
  y.read(std::as_writable_bytes(std::span(result)));
  const double squares = std::inner_product(result.begin(), result.end(), result.begin(), 0.0);
  std::cout << layer << ": |y| = " << std::sqrt(squares) << '\n';
  return std::isnormal(squares) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
