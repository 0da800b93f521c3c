// Kiln inside a host that has its own CUDA memory, stream and graph. The host captures a GEMV and
// an activation once, and then replays them for each new input.

#include <cmath>
#include <cstddef>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include <cuda_runtime_api.h>

#include "kiln/kiln.h"

namespace {

constexpr int kRows = 4;
constexpr int kK = 1024;
constexpr int kN = 512;
constexpr int kOutputs = kN / 2;  // swiglu multiplies one half of a row by the other.
constexpr int kExitSkipped = 77;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

using Memory = std::unique_ptr<void, decltype(&cudaFree)>;
using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
using Graph = std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)>;

Memory allocate(std::size_t size) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, size));
  return {memory, cudaFree};
}

Stream create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

/// `y = swiglu(x * transpose(weights))`, as a graph over the host's own memory.
class Layer {
 public:
  // The kernel objects end with this constructor. Code that was captured stays loaded.
  explicit Layer(const kiln::Weights& weights) {
    const kiln::Device device = kiln::Device::open("cuda:0");
    const kiln::GemvKernel gemv(device, {.weights = weights.type(), .dtype = kiln::DType::F32},
                                {.max_rows = kRows});
    const kiln::ActivationKernel swiglu(
        device, {.formula = kiln::Formula::named("swiglu"), .cols = kN, .dtype = kiln::DType::F32},
        {.max_rows = kRows});

    std::vector<std::byte> packed(gemv.packed_size());
    gemv.pack(weights, packed);
    weights_ = allocate(packed.size());
    copy(weights_.get(), packed.data(), packed.size());

    const kiln::LaunchOptions options{.stream = stream_.get()};
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeGlobal));
    gemv.launch({.rows = kRows, .x = x_.get(), .weights = weights_.get(), .y = sums_.get()},
                options);
    swiglu.launch({.rows = kRows, .x = sums_.get(), .y = y_.get()}, options);
    end_capture();
  }

  std::vector<float> operator()(const std::vector<float>& x) const {
    std::vector<float> y(kRows * kOutputs);
    copy(x_.get(), x.data(), x.size() * sizeof(float));
    check(cudaGraphLaunch(graph_.get(), stream_.get()));
    copy(y.data(), y_.get(), y.size() * sizeof(float));
    return y;
  }

 private:
  void copy(void* to, const void* from, std::size_t size) const {
    check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream_.get()));
    check(cudaStreamSynchronize(stream_.get()));
  }

  void end_capture() {
    cudaGraph_t captured = nullptr;
    check(cudaStreamEndCapture(stream_.get(), &captured));
    cudaGraphExec_t graph = nullptr;
    const cudaError_t status = cudaGraphInstantiateWithFlags(&graph, captured, 0);
    graph_.reset(graph);
    check(cudaGraphDestroy(captured));
    check(status);
  }

  Stream stream_ = create_stream();
  Memory x_ = allocate(kRows * kK * sizeof(float));
  Memory sums_ = allocate(kRows * kN * sizeof(float));
  Memory y_ = allocate(kRows * kOutputs * sizeof(float));
  Memory weights_{nullptr, cudaFree};
  Graph graph_{nullptr, cudaGraphExecDestroy};
};

std::vector<float> random_values(std::size_t count, float deviation, std::mt19937& engine) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(engine);
  return values;
}

/// The relative L2 error of `y` against the same layer in float64.
double error_of(const std::vector<float>& y, const std::vector<float>& x,
                const std::vector<float>& matrix) {
  const auto dot = [&](int row, int channel) {
    double sum = 0;
    for (int k = 0; k < kK; ++k) sum += double{x[row * kK + k]} * matrix[channel * kK + k];
    return sum;
  };
  double error = 0;
  double norm = 0;
  for (int row = 0; row < kRows; ++row) {
    for (int col = 0; col < kOutputs; ++col) {
      const double gate = dot(row, col);
      const double expected = gate / (1 + std::exp(-gate)) * dot(row, kOutputs + col);
      error += std::pow(y[row * kOutputs + col] - expected, 2);
      norm += std::pow(expected, 2);
    }
  }
  return std::sqrt(error / norm);
}

}  // namespace

int main() try {
  int devices = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&devices); status != cudaSuccess) {
    std::cout << "skipped: there is no usable GPU (" << cudaGetErrorString(status) << ")\n";
    return kExitSkipped;
  }

  std::mt19937 engine(1);
  const std::vector<float> matrix = random_values(kN * kK, 0.03F, engine);
  const auto weights = kiln::Weights::quantize(matrix.data(), kiln::DType::F32, kN, kK);
  const std::vector<float> quantized = weights.dequantize();
  const Layer layer(weights);

  bool accurate = true;
  for (int replay = 0; replay < 5; ++replay) {
    const std::vector<float> x = random_values(kRows * kK, 1, engine);
    const double error = error_of(layer(x), x, quantized);
    std::cout << "replay " << replay << ": relative L2 error " << error << '\n';
    accurate = accurate && error <= 1e-5;
  }
  return accurate ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
