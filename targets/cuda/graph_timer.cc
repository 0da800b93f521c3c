#include "targets/cuda/graph_timer.h"

namespace kiln::cuda {
namespace {

std::shared_ptr<GraphExecTag> capture(Context context, Stream stream,
                                      const std::function<void(StreamHandle)>& enqueue) {
  Graph graph = nullptr;
  check(api().begin_capture(stream, kCaptureThreadLocal), "begin a capture");
  try {
    enqueue(stream);
  } catch (...) {
    if (api().end_capture(stream, &graph) == 0) api().destroy_graph(graph);
    throw;
  }
  check(api().end_capture(stream, &graph), "end a capture");
  const auto owner = own(context, api().destroy_graph, graph);
  GraphExec executable = nullptr;
  check(api().instantiate(&executable, graph, 0), "instantiate a graph");
  return own(context, api().destroy_graph_exec, executable);
}

std::shared_ptr<EventTag> make_event(Context context) {
  Event event = nullptr;
  check(api().create_event(&event, 0), "create an event");
  return own(context, api().destroy_event, event);
}

}  // namespace

std::function<double()> record_graph(Context context,
                                     const std::function<void(StreamHandle)>& enqueue) {
  const ContextScope scope(context);
  Stream handle = nullptr;
  check(api().create_stream(&handle, kStreamNonBlocking), "create a stream");
  const auto stream = own(context, api().destroy_stream, handle);
  const auto graph = capture(context, handle, enqueue);
  return [=, start = make_event(context), end = make_event(context)] {
    const ContextScope run_scope(context);
    check(api().record_event(start.get(), stream.get()), "record an event");
    check(api().launch_graph(graph.get(), stream.get()), "launch a graph");
    check(api().record_event(end.get(), stream.get()), "record an event");
    check(api().synchronize_stream(stream.get()), "run a graph");
    float milliseconds = 0;
    check(api().elapsed(&milliseconds, start.get(), end.get()), "time a graph");
    return 1000.0 * milliseconds;
  };
}

}  // namespace kiln::cuda
