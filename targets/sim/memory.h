#pragma once

// The memory that simulated threads see. Every access is checked.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

#include "lib/ir/ir.h"
#include "runtime/device/backend.h"

namespace kiln::sim {

/// Something that a thread did and a real GPU might get away with.
struct Fault : std::runtime_error {
  Fault(int culprit, const std::string& what) : std::runtime_error(what), thread(culprit) {}

  int thread;
};

class CheckedMemory {
 public:
  /// Global memory: `argument.extent` bytes of the host's.
  CheckedMemory(const ir::Memory& declaration, const runtime::Argument& argument);
  /// Shared or private memory for a block of `threads`.
  CheckedMemory(const ir::Memory& declaration, int threads);

  std::uint64_t address() const { return address_; }

  /// Forgets all contents, as at the start of a block.
  void reset();
  void pass_barrier() { ++phase_; }

  /// The `size` bytes at element `index`, for `thread` to read or to write.
  const std::byte* read(int thread, std::int64_t index, int size);
  std::byte* write(int thread, std::int64_t index, int size);

  /// What is being done to some elements in the background.
  enum class Hold { Reading, Writing };
  /// Until `release`, no thread may write these elements, and for `Writing` none may read them. In
  /// private memory a hold covers every thread's elements, and several may overlap.
  void hold(std::int64_t index, std::int64_t count, Hold how);
  void release(std::int64_t index, std::int64_t count, Hold how);
  /// An element for the work that holds it, with no check for races. Null if it is unwritten.
  std::byte* access_held(int thread, std::int64_t index);

 private:
  static constexpr int kSeveralThreads = -1;
  static constexpr int kAwaited = -2;  // A copy, which each thread waits for itself.

  // Who last touched an element, and between which barriers. Phase 0 is never.
  struct Touch {
    std::int64_t phase = 0;
    int thread = 0;
  };
  struct History {
    Touch write;
    Touch read;
    std::array<int, 2> holds{};  // By `Hold`.

    bool is_held(Hold how) const { return holds.at(static_cast<int>(how)) > 0; }
  };

  /// The index of the first element accessed, counted over all threads' private copies.
  std::int64_t locate(int thread, std::int64_t index, int size) const;
  void for_each_held(std::int64_t index, std::int64_t count,
                     const std::function<void(History&, std::int64_t index)>& visit);
  std::byte* element(std::int64_t position);
  bool races(Touch touch, int thread) const;

  const ir::Memory& declaration_;
  int element_size_;
  std::int64_t length_;
  std::uint64_t address_ = 0;
  std::vector<std::byte> contents_;
  std::vector<History> histories_;
  std::int64_t phase_ = 1;
};

}  // namespace kiln::sim
