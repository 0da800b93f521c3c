#include "targets/sim/background.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <fmt/core.h>

#include "lib/ir/evaluate.h"
#include "lib/support/vectors.h"

namespace kiln::sim {

using namespace ir;
using enum CheckedMemory::Hold;

void Background::prepare_signals(const Copy& copy) {
  for (std::int64_t i = 0; i < kernel_.memories[copy.signals].size; ++i) {
    Signal& signal = signals_[{copy.signals, i}];
    if (signal.copy) throw Fault(0, fmt::format("prepares signal {} during its copy", i));
    signal = {};
  }
}

void Background::start_copy(const Copy& copy, std::int64_t to, std::int64_t from,
                            std::int64_t count, std::int64_t signal) {
  constexpr int kPieceBytes = 16;
  const int piece = kPieceBytes / kernel_.memories[copy.to].element_bytes();
  Signal& own = signal_at(copy, signal);
  if (own.copy || own.needs_barrier)
    throw Fault(0, "uses a signal again before a wait and a barrier");
  if (count <= 0 || count % piece != 0 || to % piece != 0)
    throw Fault(0, fmt::format("copies {} elements to {}, which are not whole vectors", count, to));
  own.copy = hold({copy.to, to, count, Writing});
  for (std::int64_t i = 0; i < count; i += piece) {
    std::memcpy(memories_[copy.to].access_held(0, to + i),
                memories_[copy.from].read(0, from + i, kPieceBytes), kPieceBytes);
  }
}

void Background::await_copy(const Copy& copy, std::int64_t signal, std::int64_t round) {
  Signal& own = signal_at(copy, signal);
  if (!own.copy || round != own.rounds)
    throw Fault(0, fmt::format("waits for round {} of signal {}, which is not on", round, signal));
  release(*own.copy);
  own = {own.rounds + 1};
}

// Unwritten columns of B spoil only their own sums, so they count as NaN.
void Background::start_multiply(const Multiply& multiply, const Register& a, std::int64_t b,
                                std::int64_t sums) {
  const MatrixInstruction& matrix = instruction_of(multiply.matrix);
  const auto first_k = static_cast<int>(b % kSquareSize);
  if (first_k % matrix.k != 0 || first_k >= kSquareDepth)
    throw Fault(0, fmt::format("takes B from {}, which is not in a square's first column", b));
  std::vector<Held>& held = multiplies_.emplace_back();
  held.push_back(hold({multiply.sums, sums, matrix.c_lanes(), Writing}));

  std::vector<float> right;
  for (int k = 0; k < matrix.k; ++k) {
    for (int column = 0; column < matrix.n; ++column) {
      const std::int64_t at = b - first_k + place_in_shared(first_k + k, column, multiply.pitch);
      // Only each 8 elements along k are adjacent.
      if (k % 8 == 0) held.push_back(hold({multiply.b, at, 8, Reading}));
      const std::byte* const bits = memories_[multiply.b].access_held(0, at);
      right.push_back(bits ? as_float(a.type().scalar, simd::load<std::uint16_t>(bits)) : NAN);
    }
  }
  Register c({matrix.sums, matrix.c_lanes()}, kernel_.threads);
  const auto own_sums = [&](int thread) {
    return memories_[multiply.sums].access_held(thread, sums);
  };
  for (int thread = 0; thread < kernel_.threads; ++thread) c.from_bytes(thread, own_sums(thread));
  for (int first = 0; first < kernel_.threads; first += matrix.threads)
    multiply_matrices(matrix, a, right, c, c, first);
  for (int thread = 0; thread < kernel_.threads; ++thread) c.to_bytes(thread, own_sums(thread));
}

void Background::await_multiplies(int pending) {
  for (; std::ssize(multiplies_) > pending; multiplies_.pop_front()) {
    for (const Held& held : multiplies_.front()) release(held);
  }
}

void Background::pass_barrier() {
  for (auto& [place, signal] : signals_) signal.needs_barrier = false;
}

bool Background::is_idle() const {
  return multiplies_.empty() && std::ranges::none_of(signals_, [](const auto& each) {
           return each.second.copy.has_value();
         });
}

Background::Signal& Background::signal_at(const Copy& copy, std::int64_t index) {
  const auto found = signals_.find({copy.signals, index});
  if (found == signals_.end())
    throw Fault(0, fmt::format("uses signal {}, which is not prepared", index));
  return found->second;
}

Background::Held Background::hold(const Held& held) {
  memories_[held.memory].hold(held.index, held.count, held.how);
  return held;
}

void Background::release(const Held& held) {
  memories_[held.memory].release(held.index, held.count, held.how);
}

}  // namespace kiln::sim
