#include "tools/kiln/resolve.h"

#include <cerrno>
#include <system_error>

#include <unistd.h>

#include "lib/io/diagnostics.h"
#include "lib/io/file.h"
#include "lib/io/tensor_file.h"
#include "lib/support/error.h"
#include "lib/support/floats.h"
#include "lib/weights/file.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kSimPrefix = "sim:";

// Judged by the text alone, so that no file in the working directory can shadow a spec.
bool names_file(std::string_view text) {
  return text.ends_with(".json") || text.find('/') != std::string_view::npos;
}

// A device is numbered, as in "cuda:0", where a spec has an architecture, as in "cuda:sm_90".
bool names_device(std::string_view text) {
  if (text == "auto" || text == "cpu" || text.starts_with("cpu:") || text.starts_with(kSimPrefix))
    return true;
  const std::size_t last = text.find_last_not_of("0123456789");
  return last != std::string_view::npos && text[last] == ':' && last + 1 < text.size();
}

Target read_target(const std::filesystem::path& path) {
  const io::MappedFile file(path);
  return io::naming_file(path, [&] { return Target::from_json(file.text()); });
}

}  // namespace

std::optional<std::string> file_of_target(const std::string& text) {
  if (!names_file(text)) return std::nullopt;
  return text.substr(text.starts_with(kSimPrefix) ? kSimPrefix.size() : 0);
}

Device open_device(const DeviceFlags& flags) {
  if (flags.name.starts_with(kSimPrefix)) {
    if (const auto file = file_of_target(flags.name)) return Device::simulate(read_target(*file));
  }
  return Device::open(flags.name, {.threads = flags.threads});
}

Target resolve_target(const std::string& text) {
  if (names_device(text)) return open_device({.name = text}).target();
  return names_file(text) ? read_target(text) : Target::parse(text);
}

io::Tensor read_float_tensor(std::string_view role, const std::string& reference) {
  io::Tensor tensor = io::read_tensor(reference);
  require(is_float(tensor.dtype()), "{} '{}' is {}, but must be f32, f16 or bf16", role, reference,
          to_string(tensor.dtype()));
  return tensor;
}

void check_output(const std::filesystem::path& path) {
  require(path.has_filename(), "the output is '{}', but must name a file", path.string());
  const std::filesystem::path folder = path.parent_path() / ".";
  if (::access(folder.c_str(), W_OK) != 0) io::fail_to("write", path, errno);
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (!std::filesystem::status_known(status)) {
    fail(ErrorCode::Io, "cannot write '{}': {}", path.string(), error.message());
  }
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    fail(ErrorCode::Io, "cannot write '{}': it is not a regular file", path.string());
  }
}

void check_weights_output(const std::filesystem::path& path, const std::filesystem::path& source) {
  require(path.native().ends_with(".safetensors"),
          "the output is '{}', but the name of a weights file must end in .safetensors",
          path.string());
  std::error_code ignored;
  if (!std::filesystem::equivalent(path.parent_path() / ".", source, ignored)) return;
  const bool exists = std::filesystem::exists(path, ignored);
  require(
      exists ? is_weights_file(io::SafetensorsFile(path)) : path.filename() != "model.safetensors",
      "the output '{}' would {} the source; choose another name", path.string(),
      exists ? "replace a file of" : "hide the shards of");
}

}  // namespace kiln::cli
