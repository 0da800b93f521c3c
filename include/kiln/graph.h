#pragma once

#include <functional>
#include <memory>

#include "kiln/detail.h"
#include "kiln/device.h"
#include "kiln/export.h"

namespace kiln {

/// Launches that are recorded once, and run as often as is asked. A GPU runs them as a graph of its
/// driver, and a CPU wakes its threads once for all of them. Copies share the recording.
class KILN_API Graph {
 public:
  /// Calls `launches`, and records instead of running what it launches from this thread, in order
  /// and whatever the streams. All must be for `device`, and a copy or a fill is refused.
  ///
  /// The graph keeps the kernels and the values of their arguments. The memory behind those must
  /// outlive its runs.
  Graph(const Device& device, const std::function<void()>& launches);

  /// Runs all of them on `stream`. It neither allocates nor synchronises.
  void launch(StreamHandle stream = nullptr) const;

 private:
  struct State;
  detail::Shared<const State> state_;
};

}  // namespace kiln
