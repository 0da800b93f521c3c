#include "targets/cuda/nvrtc.h"

#include <algorithm>
#include <map>
#include <mutex>

#include <fmt/format.h>

#include "lib/support/error.h"

namespace kiln::cuda {
namespace {

using runtime::SharedLibrary;

Version nvrtc_version(const SharedLibrary& nvrtc) {
  int (*const get_version)(int*, int*) = nvrtc["nvrtcVersion"];
  Version version;
  if (get_version(&version.major, &version.minor) != 0) {
    fail(ErrorCode::Unavailable, "NVRTC does not report its version; install it again");
  }
  return version;
}

std::vector<int> architectures_of(const SharedLibrary& nvrtc) {
  int (*const get_count)(int*) = nvrtc["nvrtcGetNumSupportedArchs"];
  int (*const get_list)(int*) = nvrtc["nvrtcGetSupportedArchs"];
  int count = 0;
  std::vector<int> architectures(get_count(&count) == 0 && count > 0 ? count : 0);
  if (architectures.empty() || get_list(architectures.data()) != 0) {
    fail(ErrorCode::Unavailable, "NVRTC does not report its architectures; install it again");
  }
  return architectures;
}

[[noreturn]] void refuse(const SharedLibrary& nvrtc, int architecture) {
  const Version version = nvrtc_version(nvrtc);
  const std::vector<int> known = architectures_of(nvrtc);
  if (const int newest = std::ranges::max(known); architecture > newest) {
    fail(ErrorCode::Unavailable,
         "sm_{} is newer than NVRTC {}, which ends at sm_{}; set KILN_NVRTC to a newer one",
         architecture, name_of(version), newest);
  }
  const bool dropped_by_13 = version.major >= 13 && architecture >= 50 && architecture < 75;
  fail(ErrorCode::Unavailable,
       "NVRTC {} cannot compile for sm_{}, only for sm_{}; set KILN_NVRTC to {}", name_of(version),
       architecture, fmt::join(known, ", sm_"),
       dropped_by_13 ? "the libnvrtc.so.12 of CUDA 12" : "one that can");
}

SharedLibrary choose(int architecture) {
  const SharedLibrary::Search search{
      "NVRTC", "KILN_NVRTC", {"libnvrtc.so.13", "libnvrtc.so.12"}, "CUDA_HOME", "/usr/local/cuda"};
  const std::optional<Version> driver = installed_driver();
  const auto compiles = [&](const SharedLibrary& nvrtc) {
    return std::ranges::count(architectures_of(nvrtc), architecture) > 0;
  };
  const auto runs_here = [&](const SharedLibrary& nvrtc) {
    return compiles(nvrtc) && (!driver || can_load(*driver, nvrtc_version(nvrtc)));
  };
  if (const auto nvrtc = SharedLibrary::find(search, runs_here)) return *nvrtc;
  if (const auto nvrtc = SharedLibrary::find(search, compiles)) return *nvrtc;
  refuse(SharedLibrary(search), architecture);
}

// NVRTC opens its builtins by their bare name, and some builds have no run path that leads to them.
// Once they are in the process, that name finds them. If they are elsewhere, it is up to NVRTC.
void load_builtins(const SharedLibrary& nvrtc, Version version) {
  const bool is_alt = nvrtc.file_of("nvrtcVersion").filename().string().starts_with("libnvrtc.alt");
  const std::string name =
      fmt::format("libnvrtc-builtins{}.so.{}", is_alt ? ".alt" : "", name_of(version));
  SharedLibrary::find({.what = "NVRTC's builtins", .names = nvrtc.beside("nvrtcVersion", {name})});
}

std::vector<std::string> options_for(Version version, int architecture) {
  // The IR fixes every rounding, so nothing may be contracted.
  std::vector<std::string> options = {fmt::format("-arch=sm_{}", architecture), "--fmad=false"};
  if (version >= Version{12, 4}) options.emplace_back("-minimal");
  // NVRTC's own cache would initialise the driver, after which a forked child cannot use it.
  if (version >= Version{12, 9}) options.emplace_back("--no-cache");
  return options;
}

}  // namespace

Nvrtc::Nvrtc(const SharedLibrary& library, int architecture)
    : rtc_(library, "nvrtc"),
      version_(nvrtc_version(library)),
      options_(options_for(version_, architecture)) {
  load_builtins(library, version_);
}

const Nvrtc& Nvrtc::of(const CudaArch& arch) {
  struct Choices {
    std::mutex mutex;
    std::map<int, Nvrtc> by_architecture;
  };
  // Never destroyed, since another thread may be compiling at exit.
  static auto* const choices = new Choices;
  const std::scoped_lock lock(choices->mutex);
  const int architecture = arch.compute_capability;
  if (!choices->by_architecture.contains(architecture)) {
    choices->by_architecture.emplace(architecture, Nvrtc(choose(architecture), architecture));
  }
  return choices->by_architecture.at(architecture);
}

std::string Nvrtc::identity() const {
  return fmt::format("nvrtc {} {}", name_of(version_), fmt::join(options_, " "));
}

runtime::Code Nvrtc::compile(const std::string& source, const std::string& output) const {
  std::vector<std::string> options = options_;
  // Only sm_90a has wgmma. Other kernels do without it, so that their PTX suits later devices.
  if (source.find("wgmma.") != std::string::npos) options.front() += 'a';
  return rtc_.compile(source, options, output);
}

}  // namespace kiln::cuda
