#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/device/backend.h"
#include "runtime/gpu/vendor.h"

namespace kiln::runtime::gpu {

/// The way to call a vendor's library on behalf of one device. It lasts as long as the process,
/// since memory and modules may be released at any time during exit.
class Gpu {
 public:
  Gpu(const Vendor& vendor, int ordinal);

  const Vendor& vendor() const { return vendor_; }
  const Calls& calls() const { return vendor_.table().calls; }
  int ordinal() const { return ordinal_; }
  const std::string& name() const { return name_; }

  /// Throws a `Device` error unless `result` is success.
  void check(Result result, std::string_view action) {
    if (result != 0) throw_failure(result, action);
  }
  std::optional<std::string> take_last_error();

  /// A context takes device memory, so it is made on first use. It is never released: a graph may
  /// outlive Kiln's handles.
  Context context();

  /// Calls `destroy(handle)` on the device. A failure is only noted: at exit the driver may be
  /// gone.
  void release(Result (*destroy)(Handle), Handle handle) noexcept;
  /// A resource that is released when its last owner goes.
  std::shared_ptr<void> own(Result (*destroy)(Handle), Handle handle);

 private:
  [[noreturn]] void throw_failure(Result result, std::string_view action);

  const Vendor& vendor_;
  int ordinal_;
  std::string name_;
  std::atomic<Result> last_failure_ = 0;
  std::mutex mutex_;
  std::atomic<bool> has_context_ = false;  // Spares a launch the mutex.
  Context context_ = 0;
};

/// Makes a device current, and leaves the thread's own as it was.
class DeviceScope {
 public:
  explicit DeviceScope(Gpu& gpu);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  const Vendor& vendor_;
  Context previous_ = 0;
  bool switched_ = false;
};

/// Lets this thread allocate, load and wait during a graph capture, its own or another thread's.
/// Otherwise the driver refuses such calls, and also voids the capture.
class BesideCapture {
 public:
  explicit BesideCapture(const Gpu& gpu) noexcept;
  ~BesideCapture();
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  const Calls& calls_;
  int previous_ = kCaptureRelaxed;
  bool exchanged_;
};

/// Both scopes, for the calls that are not part of a launch.
struct SetupScope {
  explicit SetupScope(Gpu& gpu) : beside_capture(gpu), device(gpu) {}

  BesideCapture beside_capture;
  DeviceScope device;
};

std::shared_ptr<void> create_stream(Gpu& gpu);

// What a GPU says of itself. Neither query creates a context.

Target query_target(Gpu& gpu);
DeviceProperties query_properties(Gpu& gpu, const Target& target);

/// Captures what `enqueue` launches as a graph. The result replays it between two events, and
/// returns the microseconds between them.
std::function<double()> record_graph(Gpu& gpu, const std::function<void(StreamHandle)>& enqueue);
/// Captures what `enqueue` launches, and returns a function that launches the graph.
std::function<void(StreamHandle)> make_graph(Gpu& gpu,
                                             const std::function<void(StreamHandle)>& enqueue);

/// The driver of a CUDA or HIP device.
std::shared_ptr<Driver> make_driver(Gpu& gpu);

/// The devices that a vendor's library shows, counted once and each opened once. Which those are
/// is the library's affair: Kiln reads no list of visible devices. Never destroy one; see `Gpu`.
class Inventory {
 public:
  /// Starts the library. Throws `Unavailable` if that fails, or if there is no device.
  explicit Inventory(std::unique_ptr<const Vendor> vendor);

  std::vector<std::string> names() const;
  std::shared_ptr<Driver> open(int ordinal);

 private:
  std::unique_ptr<const Vendor> vendor_;
  std::deque<Gpu> gpus_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Driver>> drivers_;
};

/// The N of `<backend>:N`, where an empty `selector` means 0.
int parse_ordinal(std::string_view backend, std::string_view selector);

class LoadedFunction;

/// The kernels on one device. Handles to the same code share one copy, so that those which captures
/// keep loaded do not pile up.
class Modules {
 public:
  Modules(Gpu& gpu, const Target& target)
      : gpu_(gpu), can_overlap_(target.has(feature::kDependentLaunch)) {}

  std::unique_ptr<Module> load(const Loadable& kernel);

 private:
  Gpu& gpu_;
  bool can_overlap_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<LoadedFunction>> loaded_;
};

}  // namespace kiln::runtime::gpu
