#include "lib/ops/parts/ranking.h"

namespace kiln::ops {

using namespace ir;

Value key_of(Value number) {
  const Value magnitude = reinterpret(abs(number), Scalar::I32);
  return select(not_equal(number, number), kHighestKey,
                select(number < 0, 0 - magnitude, magnitude));
}

Value number_of(Value key) {
  const Value magnitude = reinterpret(max(key, 0 - key), Scalar::F32);
  return select(key < 0, 0 - magnitude, magnitude);
}

Value Candidate::beats(const Candidate& other) const {
  return (key > other.key) | (equal(key, other.key) & (id < other.id));
}

Candidate better_of(const Candidate& a, const Candidate& b) {
  const Value second_wins = b.beats(a);
  return {select(second_wins, b.key, a.key), select(second_wins, b.id, a.id)};
}

Candidate best_of_threads(Candidate own, int threads) {
  for (int mask = threads / 2; mask > 0; mask /= 2)
    own = better_of(own, {shuffle_xor(own.key, mask), shuffle_xor(own.id, mask)});
  return own;
}

}  // namespace kiln::ops
