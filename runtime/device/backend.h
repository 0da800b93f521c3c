#pragma once

// What a backend implements. Every method may be called from several threads at once.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/device.h"
#include "kiln/ops.h"
#include "kiln/platform.h"
#include "kiln/target.h"

#include "lib/ir/ir.h"
#include "runtime/cache/cache.h"

namespace kiln::runtime {

/// Turns IR into a binary, with no device.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Throws `Unsupported` if an edited target claims what its architecture cannot do.
  virtual void check(const Target& target) const = 0;

  /// For a kernel that `ir::lower` prepared for `target`. It needs no vendor library.
  virtual std::string source(const ir::Kernel& kernel, const Target& target) const = 0;
  /// The compiler's version and options, for the cache key.
  virtual std::string identity(const Target& target) const = 0;
  virtual Code compile(const std::string& source, const Target& target) const = 0;
  virtual std::string assembly(const std::string& source, const Target& target) const = 0;

  /// What `code` says of its registers, its stack and its own shared memory, if it says anything.
  virtual std::optional<Resources> resources(const Code& /*code*/, const std::string& /*entry*/,
                                             const Target& /*target*/) const {
    return std::nullopt;
  }
};

/// A kernel in the forms that a device can load. Each is produced when it is asked for.
struct Loadable {
  std::string entry;  ///< The name of its function.
  int threads = 1;
  int dynamic_bytes = 0;  ///< Of shared memory.
  std::function<ir::Kernel()> ir;
  std::function<std::shared_ptr<const Code>()> binary;
};

/// It has no default values, so that a launch need not clear a whole list of them.
struct Argument {
  std::uint64_t bits;    ///< A pointer, or a scalar in the low bytes.
  std::uint64_t extent;  ///< The bytes that the kernel may touch behind a pointer.
};

inline constexpr std::size_t kMaxArguments = ir::kMaxParameters;

struct Launch {
  std::int64_t blocks_x = 1;
  std::int64_t blocks_y = 1;
  std::span<const Argument> arguments;
  StreamHandle stream = nullptr;
  bool overlap = false;  ///< Only for a kernel that awaits its dependencies.
};

/// A loaded kernel.
class Module {
 public:
  virtual ~Module() = default;

  virtual void launch(const Launch& launch) const = 0;
};

struct RecordedLaunch {
  std::shared_ptr<const Module> module;
  std::int64_t blocks_x;
  std::int64_t blocks_y;
  std::vector<Argument> arguments;
  bool overlap;

  Launch on(StreamHandle stream) const { return {blocks_x, blocks_y, arguments, stream, overlap}; }
};

/// An open device. It outlives its modules and its memory.
class Driver {
 public:
  Driver(std::string name, Target target) : name_(std::move(name)), target_(std::move(target)) {}
  virtual ~Driver() = default;

  const std::string& name() const { return name_; }
  const Target& target() const { return target_; }
  /// The target to plan `op` for. A driver may have to ask the system for a feature that `op` uses,
  /// and leaves it out if the system refuses.
  virtual const Target& target_for(const Operation& /*op*/) const { return target_; }

  /// `size` is not 0.
  virtual void* allocate(std::size_t size) = 0;
  virtual void release(void* memory) noexcept = 0;
  virtual void write(void* destination, std::span<const std::byte> source) = 0;
  virtual void read(const void* source, std::span<std::byte> destination) = 0;
  virtual void synchronize() = 0;

  virtual std::unique_ptr<Module> load(const Loadable& kernel) = 0;
  /// Why it cannot load a binary that was compiled for `target`, which has the device's
  /// architecture, and the way out. Nothing if it can.
  virtual std::optional<std::string> objection_to(const Code& /*binary*/,
                                                  const Target& /*target*/) const {
    return std::nullopt;
  }
  /// Whether it runs IR rather than binaries.
  virtual bool interprets() const { return false; }

  /// Returns a function that runs what `enqueue` launches and gives its time in microseconds.
  virtual std::function<double()> record(std::function<void(StreamHandle)> enqueue) = 0;

  /// Returns a function that runs `launches`, which outlive it. By default it launches each.
  virtual std::function<void(StreamHandle)> prepare(std::span<const RecordedLaunch> launches);

  // The rest serves the methods of `Device` of the same names. The defaults suit a device with one
  // queue: they wait for it, and go through `read` and `write`. No `size` is 0.

  virtual DeviceProperties properties();
  virtual std::optional<int> dnn_version() { return std::nullopt; }
  virtual std::optional<std::string> take_last_error() { return std::nullopt; }
  /// The id of the calling thread's current device of this kind.
  virtual int current_id() { return 0; }
  virtual void make_current();

  /// The result owns the stream.
  virtual std::shared_ptr<void> create_stream() { return nullptr; }
  virtual void synchronize_stream(StreamHandle /*stream*/) { synchronize(); }

  /// `release` frees the result.
  virtual void* allocate_managed(std::size_t size);
  virtual void copy_async(void* destination, const void* source, std::size_t size, CopyKind kind,
                          StreamHandle stream);
  virtual void copy_from_async(Driver& peer, void* destination, const void* source,
                               std::size_t size, StreamHandle stream);
  virtual void fill_async(void* destination, std::byte value, std::size_t size,
                          StreamHandle stream);

 private:
  std::string name_;
  Target target_;
};

/// A backend's entry points. Any but `open` may be null.
struct Backend {
  /// Starts the names of its devices, and is the `device_kind()` of the targets it compiles for.
  std::string_view name;
  /// The target for a lower-case spec, or nothing if the spec is another backend's.
  std::optional<Target> (*describe)(std::string_view spec) = nullptr;
  const Compiler& (*compiler)() = nullptr;
  /// The names of the devices that are present. Throws `Unavailable` rather than return none.
  std::vector<std::string> (*devices)() = nullptr;
  /// `selector` is what follows the colon in a device's name.
  std::shared_ptr<Driver> (*open)(std::string_view selector,
                                  const DeviceOptions& options) = nullptr;
  /// Its part of `Device::list`, for a backend in which some devices fail while others work.
  std::vector<DeviceInfo> (*list)() = nullptr;
  /// What `Platform::attention_backend` gives where the host registered nothing.
  std::string (*attention_backend)(const Target& target, AttentionBackend backend) = nullptr;
};

/// The backend of every `CustomArch`. It also opens the names that no other backend claims.
inline constexpr std::string_view kCustomBackend = "custom";

// The targets folder defines these three.

/// In the order in which "auto" tries them.
std::span<const Backend> backends();
Target host_target();
std::shared_ptr<Driver> simulate(const Target& target);

/// Returns a function that runs `work`, and gives its time in microseconds by the host's clock.
std::function<double()> timed_on_host(std::function<void()> work);

/// A device whose memory is the host's, and whose launches are done when they return.
class HostDriver : public Driver {
 public:
  using Driver::Driver;

  void* allocate(std::size_t size) override;
  void release(void* memory) noexcept override;
  void write(void* destination, std::span<const std::byte> source) override;
  void read(const void* source, std::span<std::byte> destination) override;
  void synchronize() override {}
  std::function<double()> record(std::function<void(StreamHandle)> enqueue) override;
};

/// Null if there is none of that name.
const Backend* find_backend(std::string_view name);

/// The backend of `target`'s architecture, or null.
const Backend* find_backend(const Target& target);

/// Throws if no backend compiles for `target`.
const Compiler& compiler_for(const Target& target);

/// For `Compiler::check`: throws if `target` has the feature.
void refuse_feature(const Target& target, std::string_view name);

/// A device's name or a target's spec as backends take it: trimmed and in lower case.
std::string normalize_name(std::string_view name);

}  // namespace kiln::runtime
