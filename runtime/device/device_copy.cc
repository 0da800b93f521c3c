// Copies and fills of memory that the caller owns.

#include "kiln/device.h"

#include "lib/support/error.h"
#include "runtime/device/backend.h"
#include "runtime/kernel/recording.h"

namespace kiln {
namespace {

void require_memory(std::string_view name, const void* pointer, std::size_t size) {
  require(pointer != nullptr, "{} is null, but size is {}", name, size);
}

}  // namespace

void Device::copy(void* destination, const void* source, std::size_t size, CopyKind kind) const {
  copy_async(destination, source, size, kind, nullptr);
  synchronize(nullptr);
}

void Device::copy_async(void* destination, const void* source, std::size_t size, CopyKind kind,
                        StreamHandle stream) const {
  if (size == 0) return;
  require_memory("destination", destination, size);
  require_memory("source", source, size);
  require_known("CopyKind", kind, CopyKind::DeviceToDevice);
  runtime::refuse_while_recording("a copy");
  driver_->copy_async(destination, source, size, kind, stream);
}

void Device::copy_from(const Device& peer, void* destination, const void* source,
                       std::size_t size) const {
  copy_from_async(peer, destination, source, size, nullptr);
  synchronize(nullptr);
}

void Device::copy_from_async(const Device& peer, void* destination, const void* source,
                             std::size_t size, StreamHandle stream) const {
  if (size == 0) return;
  require_memory("destination", destination, size);
  require_memory("source", source, size);
  runtime::refuse_while_recording("a copy");
  driver_->copy_from_async(*peer.driver_, destination, source, size, stream);
}

void Device::fill_async(void* destination, std::byte value, std::size_t size,
                        StreamHandle stream) const {
  if (size == 0) return;
  require_memory("destination", destination, size);
  runtime::refuse_while_recording("a fill");
  driver_->fill_async(destination, value, size, stream);
}

}  // namespace kiln
