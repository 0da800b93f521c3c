#include "kiln/timing.h"

#include <array>

#include "lib/ops/program.h"
#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "lib/support/math.h"
#include "runtime/jit/jit.h"
#include "runtime/kernel/arguments.h"
#include "runtime/kernel/recording.h"

namespace kiln {

Replay::Replay(const Device& device, std::function<void(const LaunchOptions&)> enqueue) {
  require(enqueue != nullptr, "enqueue is empty");
  run_ = Inside::driver(device).record(
      [enqueue = std::move(enqueue)](StreamHandle stream) { enqueue({.stream = stream}); });
}

struct ReadKernel::State {
  Device device;
  Buffer sink;
  std::int64_t words_per_block;
  std::shared_ptr<const runtime::Module> module;
};

ReadKernel::ReadKernel(const Device& device) {
  const auto [program, words_per_block] = ops::plan_read(device.target());
  state_ =
      std::make_shared<State>(State{device, Buffer(device, sizeof(std::uint32_t)), words_per_block,
                                    runtime::load(program, Inside::driver(device)).module});
}

void ReadKernel::launch(const void* data, std::size_t size, const LaunchOptions& options) const {
  const auto words = static_cast<std::int64_t>(size / 64 * 16);
  if (words == 0) return;
  runtime::check_pointer("data", data, 16);
  const std::array arguments = {runtime::pointer_argument(data, 0, words * 4),
                                runtime::pointer_argument(state_->sink.data(), 0, 4),
                                runtime::scalar_argument(words)};
  runtime::launch_or_record(
      state_->device, state_->module,
      {ceil_div(words, state_->words_per_block), 1, arguments, options.stream, options.overlap});
}

}  // namespace kiln
