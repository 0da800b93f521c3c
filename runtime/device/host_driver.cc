// A device whose memory and clock are the host's.

#include <chrono>
#include <cstdlib>
#include <cstring>

#include "lib/support/error.h"
#include "runtime/device/backend.h"

namespace kiln::runtime {

std::function<double()> timed_on_host(std::function<void()> work) {
  return [work = std::move(work)] {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    work();
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
}

void* HostDriver::allocate(std::size_t size) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 256, size) != 0) {
    fail(ErrorCode::Device, "{} is out of memory: cannot allocate {} bytes", name(), size);
  }
  return memory;
}

void HostDriver::release(void* memory) noexcept { std::free(memory); }

void HostDriver::write(void* destination, std::span<const std::byte> source) {
  std::memcpy(destination, source.data(), source.size());
}

void HostDriver::read(const void* source, std::span<std::byte> destination) {
  std::memcpy(destination.data(), source, destination.size());
}

std::function<double()> HostDriver::record(std::function<void(StreamHandle)> enqueue) {
  return timed_on_host([enqueue = std::move(enqueue)] { enqueue(nullptr); });
}

}  // namespace kiln::runtime
