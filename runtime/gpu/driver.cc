#include <mutex>

#include "lib/support/error.h"
#include "runtime/gpu/gpu.h"

namespace kiln::runtime::gpu {
namespace {

class GpuDriver final : public Driver {
 public:
  explicit GpuDriver(Gpu& gpu) : Driver(gpu.name(), query_target(gpu)), gpu_(gpu) {}

  DeviceProperties properties() override {
    const std::scoped_lock lock(mutex_);
    if (!properties_) properties_ = query_properties(gpu_, target());
    return *properties_;
  }

  std::optional<int> dnn_version() override { return gpu_.vendor().dnn_version(); }

  std::optional<std::string> take_last_error() override { return gpu_.take_last_error(); }

  int current_id() override {
    int ordinal = 0;
    gpu_.check(gpu_.vendor().current_ordinal(&ordinal), "ask for the current device");
    return ordinal;
  }

  void make_current() override {
    gpu_.check(gpu_.vendor().set_context(gpu_.context()), "become the current device");
  }

  void* allocate(std::size_t size) override {
    const SetupScope scope(gpu_);
    void* memory = nullptr;
    gpu_.check(gpu_.calls().allocate(&memory, size), fmt::format("allocate {} bytes", size));
    return memory;
  }

  void* allocate_managed(std::size_t size) override {
    if (!properties().managed_memory) return Driver::allocate_managed(size);
    const SetupScope scope(gpu_);
    void* memory = nullptr;
    gpu_.check(gpu_.calls().allocate_managed(&memory, size, kAttachGlobal),
               fmt::format("allocate {} bytes of managed memory", size));
    return memory;
  }

  void release(void* memory) noexcept override { gpu_.release(gpu_.calls().free, memory); }

  void write(void* destination, std::span<const std::byte> source) override {
    enqueue_copy(destination, source.data(), source.size(), nullptr);
    synchronize_stream(nullptr);
  }

  void read(const void* source, std::span<std::byte> destination) override {
    enqueue_copy(destination.data(), source, destination.size(), nullptr);
    synchronize_stream(nullptr);
  }

  void copy_async(void* destination, const void* source, std::size_t size, CopyKind /*kind*/,
                  StreamHandle stream) override {
    enqueue_copy(destination, source, size, stream);
  }

  void copy_from_async(Driver& peer, void* destination, const void* source, std::size_t size,
                       StreamHandle stream) override {
    const auto* other = dynamic_cast<const GpuDriver*>(&peer);
    if (other != nullptr && &other->gpu_.vendor() == &gpu_.vendor()) {
      enqueue_copy(destination, source, size, stream);
    } else {
      Driver::copy_from_async(peer, destination, source, size, stream);
    }
  }

  void fill_async(void* destination, std::byte value, std::size_t size,
                  StreamHandle stream) override {
    const SetupScope scope(gpu_);
    protect_capture(stream, Use::Enqueue);
    gpu_.check(gpu_.calls().fill(destination, std::to_integer<unsigned char>(value), size, stream),
               "fill memory");
  }

  std::shared_ptr<void> create_stream() override { return gpu::create_stream(gpu_); }

  void synchronize() override {
    const SetupScope scope(gpu_);
    gpu_.check(gpu_.calls().synchronize(), "finish its work");
  }

  void synchronize_stream(StreamHandle stream) override {
    const SetupScope scope(gpu_);
    protect_capture(stream, Use::Wait);
    gpu_.check(gpu_.calls().synchronize_stream(stream), "finish the work of a stream");
  }

  std::optional<std::string> objection_to(const Code& binary, const Target& target) const override {
    return gpu_.vendor().objection_to(binary, target, gpu_.ordinal());
  }

  std::unique_ptr<Module> load(const Loadable& kernel) override { return modules_.load(kernel); }

  std::function<double()> record(std::function<void(StreamHandle)> enqueue) override {
    return record_graph(gpu_, enqueue);
  }

  std::function<void(StreamHandle)> prepare(std::span<const RecordedLaunch> launches) override {
    return make_graph(gpu_, Driver::prepare(launches));
  }

 private:
  enum class Use { Enqueue, Wait };

  // Refuses what the driver would refuse too, but only after it had voided a capture.
  void protect_capture(StreamHandle stream, Use use) {
    int status = 0;
    const Result result = gpu_.calls().capture_status(stream, &status);
    require(
        result != kErrorCaptureImplicit,
        "the default stream of {} cannot be used while a blocking stream is captured; copy before "
        "the capture, or capture a non-blocking stream",
        name());
    gpu_.check(result, "query the stream");
    require(status == 0 || use == Use::Enqueue,
            "a stream of {} cannot be waited for while it is captured; end the capture first",
            name());
  }

  void enqueue_copy(void* destination, const void* source, std::size_t size, StreamHandle stream) {
    const SetupScope scope(gpu_);
    protect_capture(stream, Use::Enqueue);
    gpu_.check(gpu_.vendor().copy(destination, source, size, stream), "copy memory");
  }

  Gpu& gpu_;
  Modules modules_{gpu_, target()};
  std::mutex mutex_;
  std::optional<DeviceProperties> properties_;
};

}  // namespace

std::shared_ptr<Driver> make_driver(Gpu& gpu) { return std::make_shared<GpuDriver>(gpu); }

}  // namespace kiln::runtime::gpu
