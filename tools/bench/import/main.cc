// Measures how fast checkpoints load.

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <exception>
#include <functional>

#include <fmt/core.h>

#include "kiln/checkpoint.h"
#include "kiln/kernel.h"

#include "tools/bench/import/samples.h"

namespace kiln::benchmark {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage =
    "usage: kiln_import_benchmark PATH [DEVICE]         time each format, written to PATH in turn\n"
    "       kiln_import_benchmark PATH FORMAT LAYERS    only write a checkpoint, for kiln convert\n"
    "PATH must not exist. With a DEVICE, packing for it is timed too.\n";

// The processor's time, in the kernel too, since other work on the machine does not add to it.
double median_seconds(const std::function<void()>& work) {
  std::array<double, 5> seconds{};
  for (double& each : seconds) {
    const std::clock_t start = std::clock();
    work();
    each = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

void report(std::string_view format, std::size_t bytes, const std::function<Weights()>& import,
            const std::optional<Device>& device) {
  const double megabytes = static_cast<double>(bytes) / 1e6;
  fmt::print("{:28}import {:5.0f} MB/s", format, megabytes / median_seconds(import));
  if (device) {
    const GemvKernel kernel(*device, {.weights = import().type()}, {.max_rows = 1});
    std::vector<std::byte> packed(kernel.packed_size());
    const double seconds = median_seconds([&] { kernel.pack(import(), packed); });
    fmt::print(", with packing {:5.0f} MB/s", megabytes / seconds);
  }
  fmt::print("\n");
}

void time_files(const fs::path& path, const std::optional<Device>& device) {
  for (const std::string& format : sample_formats()) {
    write_sample(format, 1, path);
    const auto bytes = fs::file_size(fs::is_directory(path) ? path / "model.safetensors" : path);
    report(
        format, bytes, [&] { return Checkpoint(path, WeightForm::Native).weights("0"); }, device);
    fs::remove_all(path);
  }
}

void time_buffers(const std::optional<Device>& device) {
  using enum WeightOnlyLayout;
  const WeightType type{kSampleN, kSampleK};
  const std::vector<std::byte> codes(type.n * type.row_bytes());
  const std::vector<std::byte> scales(type.n * type.groups() * size_of(type.format.scale_dtype));
  for (const auto& named : {std::pair("sm70", Sm70), {"sm80", Sm80}, {"sm90", Sm90}}) {
    report(
        named.first, type.bytes(),
        [&] { return import_weight_only(type, named.second, codes, scales); }, device);
  }
}

int run(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.size() > 3 || arguments[0].starts_with('-') ||
      fs::exists(arguments[0])) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  if (arguments.size() == 3) {
    write_sample(arguments[1], std::stoi(arguments[2]), arguments[0]);
    return 0;
  }
  std::optional<Device> device;
  if (arguments.size() == 2) device = Device::open(arguments[1]);
  time_files(arguments[0], device);
  time_buffers(device);
  return 0;
}

}  // namespace
}  // namespace kiln::benchmark

int main(int argc, char** argv) {
  try {
    return kiln::benchmark::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
