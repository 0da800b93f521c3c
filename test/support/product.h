#pragma once

// GEMVs in f32 on vectors of the host.

#include <cstdint>
#include <span>
#include <vector>

#include "kiln/kernel.h"

#include "test/support/floats.h"
#include "tools/conformance/random.h"

namespace kiln::test {

inline Weights random_weights(const WeightType& type, std::uint64_t seed = 1) {
  return conformance::Random(seed, "weights").weights(type);
}

inline Floats random_floats(std::int64_t count, std::uint64_t seed = 1) {
  const auto values = conformance::Random(seed, "floats").matrix(1, count, DType::F32).values;
  return {values.begin(), values.end()};
}

template <typename T>
Buffer upload(const Device& device, const std::vector<T>& values) {
  return {device, std::as_bytes(std::span(values))};
}

template <typename T = float>
std::vector<T> download(const Buffer& buffer) {
  std::vector<T> values(buffer.size() / sizeof(T));
  buffer.read(std::as_writable_bytes(std::span(values)));
  return values;
}

/// `bias` counts only if the kernel has one.
inline Floats multiply(const GemvKernel& kernel, const Weights& weights, const Floats& x,
                       const Floats& bias = {}) {
  const Gemv& op = kernel.op();
  const std::int64_t rows = std::ssize(x) / op.weights.k;
  const Buffer packed = kernel.upload(weights);
  const Buffer device_x = upload(kernel.device(), x);
  const Buffer device_bias = upload(kernel.device(), bias);
  const Buffer y(kernel.device(), rows * op.output_cols() * sizeof(float));
  kernel.launch(
      {rows, device_x.data(), packed.data(), op.bias ? device_bias.data() : nullptr, y.data()});
  return download(y);
}

}  // namespace kiln::test
