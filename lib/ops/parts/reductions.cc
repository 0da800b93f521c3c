#include "lib/ops/parts/reductions.h"

#include "lib/ir/math.h"

namespace kiln::ops {

using namespace ir;

Value reduce_block(const std::string& name, Value value, int threads, int warp,
                   const std::function<Value(Value, Value)>& combine) {
  Builder& b = *value.builder;
  const int warps = threads / warp;
  value = reduce_threads(value, warp, combine);
  if (warps == 1) return value;
  const Array partial = b.shared_array(name, Scalar::F32, warps);
  b.when(equal(b.thread_index() % warp, 0), [&] { partial.store(b.thread_index() / warp, value); });
  b.barrier();
  const Var total = b.variable("total", partial.load(0));
  b.loop(1, warps, {.unroll = warps <= 16},
         [&](Value i) { total.set(combine(total.get(), partial.load(i))); });
  return total.get();
}

}  // namespace kiln::ops
