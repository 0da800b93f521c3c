// Decodes three tokens, each of which attends to itself and to the earlier ones in the KV cache.

#include <cmath>
#include <iostream>
#include <span>
#include <vector>

#include "kiln/kiln.h"

int main() try {
  constexpr int kHeads = 4;
  constexpr int kHeadSize = 64;
  constexpr int kContext = 128;
  const kiln::Device device = kiln::Device::open("auto");
  const kiln::AttentionKernel attention(device, {.heads = kHeads,
                                                 .kv_heads = 1,
                                                 .head_size = kHeadSize,
                                                 .context = kContext,
                                                 .dtype = kiln::DType::F32});

  const auto filled = [&](int count, auto value) {
    const std::vector values(count, value);
    return kiln::Buffer(device, std::as_bytes(std::span(values)));
  };
  const kiln::Buffer keys(device, sizeof(float) * kContext * kHeadSize);
  const kiln::Buffer values(device, keys.size());
  const kiln::Buffer workspace(device, attention.workspace_size(1));
  const kiln::Buffer q = filled(kHeads * kHeadSize, 1.0F);
  const kiln::Buffer k = filled(kHeadSize, 1.0F);
  const kiln::Buffer y(device, q.size());

  float first = 0;
  for (int token = 0; token < 3; ++token) {
    const kiln::Buffer position = filled(1, token);
    const kiln::Buffer v = filled(kHeadSize, static_cast<float>(token));
    attention.launch({.x = q.data(),
                      .k = k.data(),
                      .v = v.data(),
                      .y = y.data(),
                      .position = static_cast<const std::int32_t*>(position.data()),
                      .keys = keys.data(),
                      .values = values.data()},
                     {.workspace = workspace.data(), .workspace_size = workspace.size()});
    y.read(std::as_writable_bytes(std::span(&first, 1)));
  }
  // All keys are equal, so the result is the mean of the values 0, 1 and 2.
  std::cout << device.name() << ": y[0] = " << first << ", expected 1\n";
  return std::abs(first - 1) <= 1e-5 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
