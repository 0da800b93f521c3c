// Runs the first half of a Llama feed-forward block as one operation, and replays it as a graph.

#include <cmath>
#include <iostream>
#include <span>
#include <vector>

#include "kiln/kiln.h"

int main() try {
  constexpr int kRows = 20;
  constexpr int kHidden = 256;
  constexpr int kWidth = 512;
  const std::vector<float> matrix(2 * kWidth * kHidden, 7.0F / 1024);
  const std::vector<float> input(kRows * kHidden, 3);
  const auto gate_up =
      kiln::Weights::quantize(matrix.data(), kiln::DType::F32, 2 * kWidth, kHidden);

  const kiln::Device device = kiln::Device::open("auto");
  const kiln::Buffer x(device, std::as_bytes(std::span(input)));
  const kiln::Buffer y(device, sizeof(float) * kRows * kWidth);

  const kiln::Gemv op{.weights = gate_up.type(),
                      .dtype = kiln::DType::F32,
                      .activation = kiln::Formula::named("swiglu"),
                      .rms_norm = true};
  const kiln::GemmKernel kernel(device, kiln::Gemm{op}, {.max_rows = kRows});
  const kiln::Buffer packed = kernel.upload(gate_up);
  const kiln::Buffer workspace(device, kernel.workspace_size(kRows));
  const auto launch = [&] {
    kernel.launch({.rows = kRows, .x = x.data(), .weights = packed.data(), .y = y.data()},
                  {.workspace = workspace.data(), .workspace_size = workspace.size()});
  };

  const kiln::Graph step(device, launch);
  step.launch();

  float first = 0;
  y.read(std::as_writable_bytes(std::span(&first, 1)));
  const double sum = kHidden * matrix[0];  // The norm turns every input into 1.
  const double expected = sum / (1 + std::exp(-sum)) * sum;
  std::cout << device.name() << ": y[0] = " << first << ", expected " << expected << '\n';
  return std::abs(first - expected) <= 1e-4 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
