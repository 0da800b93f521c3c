#pragma once

// The copies and the multiplies that a block has started and not yet awaited. Each is done at once,
// and its memory is then held until the wait, so that any access in between is a fault.

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "targets/sim/memory.h"
#include "targets/sim/registers.h"

namespace kiln::sim {

class Background {
 public:
  Background(const ir::Kernel& kernel, std::span<CheckedMemory> memories)
      : kernel_(kernel), memories_(memories) {}

  void prepare_signals(const ir::Copy& copy);
  void start_copy(const ir::Copy& copy, std::int64_t to, std::int64_t from, std::int64_t count,
                  std::int64_t signal);
  void await_copy(const ir::Copy& copy, std::int64_t signal, std::int64_t round);
  void start_multiply(const ir::Multiply& multiply, const Register& a, std::int64_t b,
                      std::int64_t sums);
  void await_multiplies(int pending);

  void pass_barrier();
  bool is_idle() const;

 private:
  struct Held {
    int memory;
    std::int64_t index;
    std::int64_t count;
    CheckedMemory::Hold how;
  };
  struct Signal {
    std::int64_t rounds = 0;
    std::optional<Held> copy{};
    bool needs_barrier = true;  // A slow thread may not have seen its last change.
  };

  Signal& signal_at(const ir::Copy& copy, std::int64_t index);
  Held hold(const Held& held);
  void release(const Held& held);

  const ir::Kernel& kernel_;
  std::span<CheckedMemory> memories_;
  std::map<std::pair<int, std::int64_t>, Signal> signals_;
  std::deque<std::vector<Held>> multiplies_;
};

}  // namespace kiln::sim
