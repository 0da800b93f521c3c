#include <cstdio>
#include <exception>
#include <new>

#include <fcntl.h>
#include <glog/logging.h>
#include <unistd.h>

#include "kiln/cache.h"
#include "kiln/glog.h"

#include "lib/support/error.h"
#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

void declare_commands(const Command& kiln) {
  declare_devices(kiln.add("devices", "List the devices, and say why a backend has none"));
  declare_target(kiln.add("target", "Describe a target"));
  declare_inspect(kiln.add("inspect", "List a checkpoint's layers, and whether Kiln reads them"));
  declare_convert(kiln.add("convert", "Write a quantised checkpoint as a weights file"));
  declare_quantize(kiln.add("quantize", "Quantise a matrix or a checkpoint to a weights file"));
  declare_dequantize(kiln.add("dequantize", "Write the f32 matrix that a layer stands for"));
  declare_run(kiln.add("run", "Run a kernel on tensors from files"));
  declare_offline(kiln);
  declare_cache(kiln.add("cache", "Manage compiled kernels, and bundles of them"));
  declare_test(kiln.add("test", "Check a device's kernels against float64"));
  declare_bench(kiln.add("bench", "Time kernels against a plain read of the same bytes"));
  declare_tune(kiln.add("tune", "Search for faster schedules of GEMVs or GEMMs, and save them"));
  declare_demo(kiln.add("demo", "Quantise, check and time a feed-forward block of Llama-3-8B"));
}

// Otherwise the next file to be opened would take a closed stream's number, and with it all that is
// printed. Writing to the stand-in fails, as it would have before.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void start_logging(int verbosity) {
  FLAGS_logtostderr = true;  // Otherwise glog leaves files in the temporary folder.
  FLAGS_minloglevel = verbosity > 0 ? google::GLOG_INFO : google::GLOG_WARNING;
  FLAGS_v = verbosity - 1;
  google::InitGoogleLogging("kiln");
  log_to_glog();
}

void log_cache_use() {
  const auto [memory_hits, disk_hits, compilations] = cache::statistics();
  LOG(INFO) << fmt::format("kernels: {} compiled, {} from disk, {} from memory", compilations,
                           disk_hits, memory_hits);
}

ExitStatus status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::Unsupported:
    case ErrorCode::Io: return ExitStatus::BadInput;
    case ErrorCode::Unavailable: return ExitStatus::Unavailable;
    default: return ExitStatus::Failed;
  }
}

ExitStatus report(const char* message, ExitStatus status) {
  std::fprintf(stderr, "kiln: error: %s\n", message);
  return status;
}

ExitStatus run_program(int argc, const char* const* argv) {
  occupy_closed_streams();
  try {
    const Invocation invocation = parse(declare_commands, argc, argv);
    start_logging(invocation.verbosity);
    invocation.files.check();
    const ExitStatus status = invocation.command();
    log_cache_use();
    const bool written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    return written ? status : report("cannot write to standard output", ExitStatus::Failed);
  } catch (const Error& error) {
    return report(error.what(), status_of(error.code()));
  } catch (const std::bad_alloc&) {
    return report("out of memory", ExitStatus::Failed);
  } catch (const std::exception& error) {
    return report(error.what(), ExitStatus::Failed);
  }
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) { return static_cast<int>(kiln::cli::run_program(argc, argv)); }
