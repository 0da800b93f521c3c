#include "kiln/device.h"

#include "kiln/plugin.h"

#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "runtime/device/backend.h"
#include "runtime/kernel/recording.h"
#include "runtime/os/log.h"

namespace kiln {
namespace {

constexpr int kMaxThreads = 4096;

// The first device that is present. Once one is found, its failures are reported, not passed over.
Device first_device(const DeviceOptions& options) {
  std::string reasons;
  const auto pass_over = [&](std::string_view name, std::string_view reason) {
    runtime::log(LogLevel::Info, fmt::format("auto passes over {}: {}", name, reason));
    reasons += fmt::format("; {}: {}", name, reason);
  };
  for (const runtime::Backend& backend : runtime::backends()) {
    if (backend.devices == nullptr) continue;
    std::vector<std::string> names;
    try {
      names = backend.devices();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unavailable) throw;
      pass_over(backend.name, error.what());
    }
    for (const std::string& name : names) {
      Device device = Device::open(name, options);
      // Kernels that are scheduled for a GPU are far slower there than those of the CPU backend.
      if (!device.target().has(KILN_FEATURE_HOST_PROCESSOR)) return device;
      pass_over(name, "it is the host's processor, and is opened only by its name");
    }
  }
  fail(ErrorCode::Unavailable, "there is no device{}", reasons);
}

void check_range(std::size_t offset, std::size_t count, std::size_t size) {
  require(offset <= size && count <= size - offset,
          "{} bytes at offset {} do not lie within a buffer of {} bytes", count, offset, size);
}

std::shared_ptr<void> own_memory(const Device& device, void* memory) {
  return {memory, [device](void* owned) { Inside::driver(device).release(owned); }};
}

}  // namespace

Device::Device(std::shared_ptr<runtime::Driver> driver) : driver_(std::move(driver)) {}

Device Device::open(std::string_view name, const DeviceOptions& options) {
  require(options.threads >= 0 && options.threads <= kMaxThreads,
          "threads is {}, but must be between 1 and {}, or 0 for one per core", options.threads,
          kMaxThreads);
  const std::string normal = runtime::normalize_name(name);
  if (normal == "auto") return first_device(options);

  const std::size_t colon = normal.find(':');
  const runtime::Backend* backend = runtime::find_backend(normal.substr(0, colon));
  if (backend == nullptr || backend->name == runtime::kCustomBackend) {
    return Device(runtime::find_backend(runtime::kCustomBackend)->open(normal, options));
  }
  return Device(backend->open(colon == std::string::npos ? "" : normal.substr(colon + 1), options));
}

Device Device::simulate(const Target& target) { return Device(runtime::simulate(target)); }

std::vector<DeviceInfo> Device::list() {
  std::vector<DeviceInfo> list;
  for (const runtime::Backend& backend : runtime::backends()) {
    if (backend.list != nullptr) {
      for (DeviceInfo& info : backend.list()) list.push_back(std::move(info));
      continue;
    }
    if (backend.devices == nullptr) continue;
    try {
      for (const std::string& name : backend.devices()) {
        list.push_back({name, true, open(name).target().device_name});
      }
    } catch (const Error& error) {
      list.push_back({std::string(backend.name), false, error.what()});
    }
  }
  return list;
}

const std::string& Device::name() const { return driver_->name(); }

const Target& Device::target() const { return driver_->target(); }

DeviceProperties Device::properties() const { return driver_->properties(); }

std::optional<int> Device::dnn_version() const { return driver_->dnn_version(); }

std::optional<std::string> Device::take_last_error() const { return driver_->take_last_error(); }

void Device::synchronize() const { driver_->synchronize(); }

void Device::synchronize(StreamHandle stream) const { driver_->synchronize_stream(stream); }

Stream::Stream(const Device& device)
    : device_(device), handle_(Inside::driver(device).create_stream()) {}

Buffer::Buffer(const Device& device, std::size_t size) : device_(device), size_(size) {
  if (size > 0) memory_ = own_memory(device, Inside::driver(device).allocate(size));
}

Buffer::Buffer(const Device& device, std::span<const std::byte> contents)
    : Buffer(device, contents.size()) {
  write(contents);
}

Buffer Buffer::managed(const Device& device, std::size_t size) {
  Buffer buffer(device, std::size_t{0});
  if (size == 0) return buffer;
  buffer.memory_ = own_memory(device, Inside::driver(device).allocate_managed(size));
  buffer.size_ = size;
  return buffer;
}

void Buffer::write(std::span<const std::byte> source, std::size_t offset) const {
  runtime::refuse_while_recording("a copy");
  check_range(offset, source.size(), size_);
  if (!source.empty())
    Inside::driver(device_).write(static_cast<std::byte*>(data()) + offset, source);
}

void Buffer::read(std::span<std::byte> destination, std::size_t offset) const {
  runtime::refuse_while_recording("a copy");
  check_range(offset, destination.size(), size_);
  if (destination.empty()) return;
  Inside::driver(device_).read(static_cast<const std::byte*>(data()) + offset, destination);
}

}  // namespace kiln
