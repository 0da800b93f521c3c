// What a driver can do with no more than `read`, `write` and `synchronize`.

#include <algorithm>
#include <vector>

#include "lib/support/error.h"
#include "runtime/device/backend.h"

namespace kiln::runtime {
namespace {

// Bounds the host memory that a copy or a fill takes.
constexpr std::size_t kStagingBytes = std::size_t{4} << 20;

}  // namespace

std::function<void(StreamHandle)> Driver::prepare(std::span<const RecordedLaunch> launches) {
  return [launches](StreamHandle stream) {
    for (const RecordedLaunch& each : launches) each.module->launch(each.on(stream));
  };
}

DeviceProperties Driver::properties() { return {.model = target().device_name}; }

void Driver::make_current() {
  fail(ErrorCode::Unsupported, "{} cannot be made current; only CUDA and HIP devices can", name());
}

void* Driver::allocate_managed(std::size_t /*size*/) {
  fail(ErrorCode::Unsupported, "{} has no managed memory; use a plain Buffer", name());
}

void Driver::copy_async(void* destination, const void* source, std::size_t size, CopyKind kind,
                        StreamHandle stream) {
  if (kind == CopyKind::DeviceToDevice) {
    Driver::copy_from_async(*this, destination, source, size, stream);
    return;
  }
  synchronize_stream(stream);
  if (kind == CopyKind::HostToDevice) {
    write(destination, {static_cast<const std::byte*>(source), size});
  } else {
    read(source, {static_cast<std::byte*>(destination), size});
  }
}

void Driver::copy_from_async(Driver& peer, void* destination, const void* source, std::size_t size,
                             StreamHandle stream) {
  synchronize_stream(stream);
  std::vector<std::byte> staging;
  for (std::size_t done = 0; done < size; done += staging.size()) {
    staging.resize(std::min(kStagingBytes, size - done));
    peer.read(static_cast<const std::byte*>(source) + done, staging);
    write(static_cast<std::byte*>(destination) + done, staging);
  }
}

void Driver::fill_async(void* destination, std::byte value, std::size_t size, StreamHandle stream) {
  synchronize_stream(stream);
  std::vector<std::byte> staging;
  for (std::size_t done = 0; done < size; done += staging.size()) {
    staging.resize(std::min(kStagingBytes, size - done), value);
    write(static_cast<std::byte*>(destination) + done, staging);
  }
}

}  // namespace kiln::runtime
