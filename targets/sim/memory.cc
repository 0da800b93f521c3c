#include "targets/sim/memory.h"

#include <algorithm>

#include <fmt/core.h>

namespace kiln::sim {

CheckedMemory::CheckedMemory(const ir::Memory& declaration, const runtime::Argument& argument)
    : declaration_(declaration),
      element_size_(declaration.element_bytes()),
      length_(static_cast<std::int64_t>(argument.extent) / element_size_),
      address_(argument.bits) {}

CheckedMemory::CheckedMemory(const ir::Memory& declaration, int threads)
    : declaration_(declaration),
      element_size_(declaration.element_bytes()),
      length_(declaration.size),
      histories_(declaration.space == ir::Space::Private ? length_ * threads : length_) {
  contents_.resize(histories_.size() * element_size_);
}

void CheckedMemory::reset() { std::ranges::fill(histories_, History{}); }

const std::byte* CheckedMemory::read(int thread, std::int64_t index, int size) {
  const std::int64_t position = locate(thread, index, size);
  for (int i = 0; !declaration_.is_global() && i < size / element_size_; ++i) {
    History& history = histories_[position + i];
    if (history.is_held(Hold::Writing)) {
      throw Fault(thread, fmt::format("reads {}[{}] before what is on its way there has landed",
                                      declaration_.name, index + i));
    }
    if (history.write.phase == 0) {
      throw Fault(thread, fmt::format("reads {}[{}], which nothing has written", declaration_.name,
                                      index + i));
    }
    if (races(history.write, thread)) {
      throw Fault(thread, fmt::format("reads {}[{}], which thread {} wrote with no barrier between",
                                      declaration_.name, index + i, history.write.thread));
    }
    history.read = {phase_, races(history.read, thread) ? kSeveralThreads : thread};
  }
  return element(position);
}

std::byte* CheckedMemory::write(int thread, std::int64_t index, int size) {
  const std::int64_t position = locate(thread, index, size);
  for (int i = 0; !declaration_.is_global() && i < size / element_size_; ++i) {
    History& history = histories_[position + i];
    if (history.is_held(Hold::Reading) || history.is_held(Hold::Writing)) {
      throw Fault(thread, fmt::format("writes {}[{}], which is in use in the background",
                                      declaration_.name, index + i));
    }
    if (races(history.write, thread) || races(history.read, thread)) {
      throw Fault(thread,
                  fmt::format("writes {}[{}], which another thread {} with no barrier between",
                              declaration_.name, index + i,
                              races(history.write, thread) ? "wrote" : "read"));
    }
    history.write = {phase_, thread};
  }
  return element(position);
}

void CheckedMemory::hold(std::int64_t index, std::int64_t count, Hold how) {
  const bool shared = declaration_.space == ir::Space::Shared;
  const bool writes = how == Hold::Writing;
  for_each_held(index, count, [&](History& history, std::int64_t at) {
    const auto refuse = [&](std::string_view why) {
      throw Fault(0, fmt::format("starts to {} {}[{}], {}", writes ? "write" : "read",
                                 declaration_.name, at, why));
    };
    if (shared && history.is_held(Hold::Writing))
      refuse("before what is on its way there has landed");
    if (writes && history.is_held(Hold::Reading)) refuse("which is in use in the background");
    if (shared && (races(history.write, kAwaited) || (writes && history.read.phase == phase_)))
      refuse("which a thread touched with no barrier between");
    if (!shared && history.write.phase == 0) refuse("which nothing has written");
    if (shared && writes) history.write = {phase_, kAwaited};
    ++history.holds.at(static_cast<int>(how));
  });
}

// A thread knows that its own multiply has read B, but only a barrier tells it of the others'.
void CheckedMemory::release(std::int64_t index, std::int64_t count, Hold how) {
  for_each_held(index, count, [&](History& history, std::int64_t /*at*/) {
    --history.holds.at(static_cast<int>(how));
    if (how == Hold::Reading) history.read = {phase_, kSeveralThreads};
  });
}

std::byte* CheckedMemory::access_held(int thread, std::int64_t index) {
  const std::int64_t position = locate(thread, index, element_size_);
  return declaration_.is_global() || histories_[position].write.phase != 0 ? element(position)
                                                                           : nullptr;
}

void CheckedMemory::for_each_held(std::int64_t index, std::int64_t count,
                                  const std::function<void(History&, std::int64_t)>& visit) {
  for (int copy = 0; copy < std::ssize(histories_) / length_; ++copy) {
    for (std::int64_t at = index; at < index + count; ++at)
      visit(histories_[locate(copy, at, element_size_)], at);
  }
}

std::int64_t CheckedMemory::locate(int thread, std::int64_t index, int size) const {
  const int count = size / element_size_;
  if (index < 0 || index > length_ - count) {
    throw Fault(thread, fmt::format("goes out of bounds: {} elements at {}[{}], of {}", count,
                                    declaration_.name, index, length_));
  }
  if ((address_ + index * element_size_) % size != 0) {
    throw Fault(thread, fmt::format("makes a misaligned access of {} bytes at {}[{}]", size,
                                    declaration_.name, index));
  }
  return declaration_.space == ir::Space::Private ? thread * length_ + index : index;
}

std::byte* CheckedMemory::element(std::int64_t position) {
  std::byte* start =
      declaration_.is_global() ? reinterpret_cast<std::byte*>(address_) : contents_.data();
  return start + position * element_size_;
}

bool CheckedMemory::races(Touch touch, int thread) const {
  return touch.phase == phase_ && touch.thread != thread && touch.thread != kAwaited;
}

}  // namespace kiln::sim
