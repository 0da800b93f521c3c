#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "tools/conformance/ops/gemv/builders.h"
#include "tools/conformance/reference.h"

namespace kiln::conformance {
namespace {

void add_embeddings(CaseList& list) {
  add(list, Embedding{{40, 256, zero_point(4, 64, F16)}, F16},
      {{.rows = 1}, {.rows = 14, .layout = Strided}});
  add(list, Embedding{{37, 300, named("q6_k")}, BF16}, {{.rows = 5, .layout = Misaligned}});
  add(list, Embedding{{19, 131, ordered(symmetric(8, 32))}, F32}, {{.rows = 5}});
}

std::string spell_embedding(const Embedding& op, const Case& test) {
  return fmt::format("embedding/{}/{}/m{}_n{}_k{}", spell_format(op.weights.format),
                     to_string(op.dtype), test.rows, op.weights.n, op.weights.k);
}

// Every third id is outside the matrix.
Inputs embedding_inputs(const Embedding& op, const Case& test, Random& random) {
  const auto count = static_cast<double>(op.weights.n);
  const std::array<double, 4> outside = {count, -1, 0x1p31 - 1, -0x1p31};
  Matrix ids = random.matrix(test.rows, 1, F32, 1e5);
  for (std::int64_t row = 0; row < test.rows; ++row) {
    ids(row, 0) = row % 3 == 2 ? outside.at(row / 3 % outside.size())
                               : std::floor(std::fmod(std::abs(ids(row, 0)), count));
  }
  return {.tensors = {{"x", ids}}, .weights = {{"weights", random.weights(op.weights)}}};
}

Expectations embedding_reference(const Embedding& op, const Inputs& inputs, Path /*path*/) {
  Expected y = Expected::zeros(inputs.rows(), op.weights.k);
  for (std::int64_t row = 0; row < inputs.rows(); ++row) {
    const auto id = static_cast<std::int64_t>(inputs["x"](row, 0));
    if (id >= 0 && id < op.weights.n)
      std::ranges::copy(decode_channel(inputs.weights.at("weights"), id).values, &y.values(row, 0));
  }
  return {{"y", y}};
}

}  // namespace

Suite<Embedding> suite_of(const Embedding& /*op*/) {
  return {add_embeddings, spell_embedding, embedding_inputs, embedding_reference};
}

}  // namespace kiln::conformance
