#include "runtime/gpu/gpu.h"

namespace kiln::runtime::gpu {
namespace {

std::shared_ptr<void> capture(Gpu& gpu, Handle stream,
                              const std::function<void(StreamHandle)>& enqueue) {
  const Calls& calls = gpu.calls();
  Handle graph = nullptr;
  gpu.check(calls.begin_capture(stream, kCaptureThreadLocal), "begin a capture");
  try {
    enqueue(stream);
  } catch (...) {
    if (calls.end_capture(stream, &graph) == 0) calls.destroy_graph(graph);
    throw;
  }
  gpu.check(calls.end_capture(stream, &graph), "end a capture");
  const auto owner = gpu.own(calls.destroy_graph, graph);
  Handle executable = nullptr;
  gpu.check(calls.instantiate(&executable, graph, 0), "instantiate a graph");
  return gpu.own(calls.destroy_executable, executable);
}

std::shared_ptr<void> create_event(Gpu& gpu) {
  Handle event = nullptr;
  gpu.check(gpu.calls().create_event(&event, 0), "create an event");
  return gpu.own(gpu.calls().destroy_event, event);
}

}  // namespace

std::function<void(StreamHandle)> make_graph(Gpu& gpu,
                                             const std::function<void(StreamHandle)>& enqueue) {
  const SetupScope scope(gpu);
  return [&gpu, graph = capture(gpu, create_stream(gpu).get(), enqueue)](StreamHandle stream) {
    const DeviceScope run_scope(gpu);
    gpu.check(gpu.calls().launch_executable(graph.get(), stream), "launch a graph");
  };
}

std::function<double()> record_graph(Gpu& gpu, const std::function<void(StreamHandle)>& enqueue) {
  const DeviceScope scope(gpu);
  const auto stream = create_stream(gpu);
  const auto graph = capture(gpu, stream.get(), enqueue);
  return [&gpu, stream, graph, start = create_event(gpu), end = create_event(gpu)] {
    const DeviceScope run_scope(gpu);
    const Calls& calls = gpu.calls();
    gpu.check(calls.record_event(start.get(), stream.get()), "record an event");
    gpu.check(calls.launch_executable(graph.get(), stream.get()), "launch a graph");
    gpu.check(calls.record_event(end.get(), stream.get()), "record an event");
    gpu.check(calls.synchronize_stream(stream.get()), "run a graph");
    float milliseconds = 0;
    gpu.check(calls.elapsed(&milliseconds, start.get(), end.get()), "time a graph");
    return 1000.0 * milliseconds;
  };
}

}  // namespace kiln::runtime::gpu
