#pragma once

#include <functional>
#include <utility>

#include "lib/ir/builder.h"

namespace kiln::ir {

// A kernel under construction, with the parameters that most tests need.
struct Sketch {
  explicit Sketch(int threads = 32) : b("k", threads) {}

  Builder b;
  Array x = b.input("x", Scalar::F32);
  Array y = b.output("y", Scalar::F32);
  Value n = b.scalar("n", Scalar::I32);
  Value f = b.scalar("f", Scalar::F32);
};

using Body = std::function<void(Sketch&)>;

inline Kernel build(const Body& body, int threads = 32) {
  Sketch sketch(threads);
  body(sketch);
  return std::move(sketch.b).finish();
}

}  // namespace kiln::ir
