#include "kiln/graph.h"

#include <utility>

#include "lib/support/error.h"
#include "lib/support/inside.h"
#include "runtime/kernel/recording.h"

namespace kiln {
namespace {

struct Recording {
  // The graph's device, then each launch's. Those keep the modules' drivers alive, and may differ
  // from the first if the device was opened twice.
  std::vector<Device> owners;
  std::vector<runtime::RecordedLaunch> launches{};
};

thread_local Recording* current_recording = nullptr;

class RecordingScope {
 public:
  explicit RecordingScope(Recording& recording) { current_recording = &recording; }
  ~RecordingScope() { current_recording = nullptr; }
  RecordingScope(const RecordingScope&) = delete;
  RecordingScope& operator=(const RecordingScope&) = delete;
};

}  // namespace

void runtime::launch_or_record(const Device& device, const std::shared_ptr<const Module>& module,
                               const Launch& launch) {
  Recording* const recording = current_recording;
  if (recording == nullptr) return module->launch(launch);
  require(device.name() == recording->owners[0].name(),
          "a kernel of {} is launched, but the graph is for {}", device.name(),
          recording->owners[0].name());
  recording->owners.push_back(device);
  recording->launches.push_back({module,
                                 launch.blocks_x,
                                 launch.blocks_y,
                                 {launch.arguments.begin(), launch.arguments.end()},
                                 launch.overlap});
}

void runtime::refuse_while_recording(std::string_view work) {
  require(current_recording == nullptr, "a graph is being recorded, and cannot hold {}", work);
}

struct Graph::State {
  std::vector<Device> owners;
  std::vector<runtime::RecordedLaunch> launches;
  std::function<void(StreamHandle)> run{};
};

Graph::Graph(const Device& device, const std::function<void()>& launches) {
  require(launches != nullptr, "launches is empty");
  runtime::refuse_while_recording("another graph");
  Recording recording{{device}};
  {
    const RecordingScope scope(recording);
    launches();
  }
  const auto state =
      std::make_shared<State>(State{std::move(recording.owners), std::move(recording.launches)});
  state->run = Inside::driver(device).prepare(state->launches);
  state_ = state;
}

void Graph::launch(StreamHandle stream) const {
  runtime::refuse_while_recording("another graph");
  state_->run(stream);
}

}  // namespace kiln
